/* columns.h: the printer columns of each kind. Private to api. */
#pragma once

#include "api/table.h"

extern const struct column age_columns[], namespace_columns[], node_columns[], pod_columns[],
    core_service_columns[], endpoints_columns[], config_map_columns[], secret_columns[],
    service_account_columns[], claim_columns[], volume_columns[], event_columns[],
    deployment_columns[], hpa_columns[], created_columns[], binding_columns[];

extern const struct column ready_columns[], url_columns[], service_columns[],
    configuration_columns[], revision_columns[], pod_autoscaler_columns[],
    serverless_service_columns[], image_columns[], knative_serving_columns[], replica_set_columns[],
    subscription_columns[], service_version_columns[];

/* A new string: how long ago the RFC 3339 time was. */
json_t *table_age(const char *time, int64_t now_ms);
