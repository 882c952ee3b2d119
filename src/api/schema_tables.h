/* schema_tables.h: the field tables that several files share. Private to api.
 *
 * Tags are those of Kubernetes' generated.proto files. A status has none. */
#pragma once

#include "api/schema.h"

#define FIELD(name_, tag_, type_, ...)                                     \
    {                                                                      \
        .name = (name_), .tag = (tag_), .type = FIELD_##type_, __VA_ARGS__ \
    }
#define OBJECT(name_, tag_, table, ...) FIELD(name_, tag_, OBJECT, .fields = (table), __VA_ARGS__)
#define OBJECTS(name_, tag_, table, ...) \
    OBJECT(name_, tag_, table, .flags = FIELD_LIST, __VA_ARGS__)
#define STRINGS(name_, tag_, ...) FIELD(name_, tag_, STRING, .flags = FIELD_LIST, __VA_ARGS__)
#define MAP(name_, tag_, type_, ...) FIELD(name_, tag_, type_, .flags = FIELD_MAP, __VA_ARGS__)
#define NULLABLE(name_, tag_, type_, ...) \
    FIELD(name_, tag_, type_, .flags = FIELD_NULLABLE, __VA_ARGS__)
#define INLINE(tag_, table) OBJECT("", tag_, table, .flags = FIELD_INLINE)
#define CORE_ONLY(name_, tag_, type_, flags_, ...) \
    FIELD(name_, tag_, type_, .flags = FIELD_CORE_ONLY | (flags_), __VA_ARGS__)

/* schema_meta.c */
extern const struct field object_head_fields[], metadata_fields[], label_selector_fields[],
    selector_requirement_fields[], name_reference_fields[], object_reference_fields[],
    condition_fields[], delete_options_schema[];

/* schema_message.c: of a kind that is not in the kind table, or NULL. */
const struct field *message_schema(const char *kind);

/* schema_volume.c */
extern const struct field volume_fields[], host_path_fields[], nfs_fields[], claim_spec_fields[],
    field_selector_fields[], resource_selector_fields[];

/* schema_container.c */
extern const struct field container_fields[], name_value_fields[], selinux_fields[],
    profile_fields[];

/* schema_pod.c */
extern const struct field pod_spec_fields[], node_selector_fields[];

/* schema_core.c */
extern const struct field pod_template_fields[], namespace_schema[], node_schema[], pod_schema[],
    core_service_schema[], endpoints_schema[], config_map_schema[], secret_schema[],
    service_account_schema[], claim_schema[], volume_schema[], event_schema[], deployment_schema[],
    hpa_schema[];

/* schema_rbac.c */
extern const struct field role_schema[], cluster_role_schema[], binding_schema[];

/* schema_stored.c */
extern const struct field any_spec_schema[], any_spec_and_status_schema[], quota_schema[],
    replica_set_schema[], daemon_set_schema[], stateful_set_schema[], job_schema[],
    cron_job_schema[], disruption_budget_schema[], core_ingress_schema[], priority_class_schema[],
    storage_class_schema[], runtime_class_schema[], webhooks_schema[];

/* schema_serving.c */
extern const struct field revision_spec_fields[], service_schema[], configuration_schema[],
    revision_schema[], route_schema[], domain_mapping_schema[], pod_autoscaler_schema[],
    metric_schema[], ingress_schema[], serverless_service_schema[], certificate_schema[],
    domain_claim_schema[], image_schema[];

/* schema_duck.c: the shapes that Knative's kinds share. The last three are for INLINE in a status:
 * generation and conditions; address and addresses; the resolved dead-letter sink. */
extern const struct field kreference_fields[], destination_fields[], delivery_fields[],
    filter_fields[], duck_address_fields[], duck_status_fields[], address_status_fields[],
    delivery_status_fields[];

/* schema_eventing.c */
extern const struct field broker_schema[], trigger_schema[], event_type_schema[],
    event_type_v1beta3_schema[];

/* schema_messaging.c */
extern const struct field channel_schema[], in_memory_channel_schema[], subscription_schema[],
    sequence_schema[], parallel_schema[];

/* schema_sources.c */
extern const struct field ping_source_schema[], api_server_source_schema[], sink_binding_schema[],
    container_source_schema[], kafka_source_schema[], kafka_sink_schema[];

/* schema_operator.c */
extern const struct field knative_serving_schema[], knative_eventing_schema[];
