/* columns.h: the printer columns of each kind. Private to api. */
#pragma once

#include "api/condition.h"
#include "api/table.h"

#define TEXT(name_, path_, ...)                                         \
    {                                                                   \
        .name = (name_), .type = "string", .path = (path_), __VA_ARGS__ \
    }
#define NUMBER(name_, path_, ...)                                        \
    {                                                                    \
        .name = (name_), .type = "integer", .path = (path_), __VA_ARGS__ \
    }
#define COMPUTED(name_, cell_, ...) TEXT(name_, NULL, .cell = (cell_), __VA_ARGS__)
#define AGE                                                                 \
    {                                                                       \
        .name = "Age", .type = "date", .path = "metadata.creationTimestamp" \
    }
#define READY TEXT("Ready", "status", .condition = CONDITION_READY)
#define REASON TEXT("Reason", "reason", .condition = CONDITION_READY)

/* Defines a cell function; few need the time. */
#define CELL(name) static json_t *name(const json_t *object, __attribute__((unused)) int64_t now_ms)

extern const struct column age_columns[], namespace_columns[], node_columns[], pod_columns[],
    core_service_columns[], endpoints_columns[], config_map_columns[], secret_columns[],
    service_account_columns[], claim_columns[], volume_columns[], event_columns[],
    deployment_columns[], hpa_columns[], created_columns[], binding_columns[];

extern const struct column ready_columns[], url_columns[], service_columns[],
    configuration_columns[], revision_columns[], pod_autoscaler_columns[],
    serverless_service_columns[], image_columns[], operator_columns[], replica_set_columns[],
    olm_subscription_columns[], service_version_columns[];

/* columns_eventing.c */
extern const struct column broker_columns[], trigger_columns[], addressable_columns[],
    subscription_columns[], source_columns[], ping_source_columns[], kafka_source_columns[],
    event_type_columns[], event_type_v1beta3_columns[];

/* A new string: how long ago the RFC 3339 time was. */
json_t *table_age(const char *time, int64_t now_ms);
