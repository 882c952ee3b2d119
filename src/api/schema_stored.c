/* The kinds that knap stores without acting on them. A part that needs neither protobuf nor a
 * merge key is opaque, and comes back as it was sent. */
#include "api/schema_tables.h"

#define ANY(name_) NULLABLE(name_, 0, OPAQUE)
#define ANY_LIST(name_, ...) FIELD(name_, 0, OPAQUE, .flags = FIELD_LIST, __VA_ARGS__)
#define SPEC_AND_STATUS(spec_fields)                                                               \
    {                                                                                              \
        INLINE(0, object_head_fields), OBJECT("spec", 2, spec_fields), FIELD("status", 0, OPAQUE), \
            {0},                                                                                   \
    }

const struct field any_spec_schema[] = {INLINE(0, object_head_fields), ANY("spec"), {0}};

const struct field any_spec_and_status_schema[] = {
    INLINE(0, any_spec_schema),
    FIELD("status", 0, OPAQUE),
    {0},
};

static const struct field quota_fields[] = {
    MAP("hard", 1, QUANTITY),
    STRINGS("scopes", 2),
    ANY("scopeSelector"),
    {0},
};

const struct field quota_schema[] = SPEC_AND_STATUS(quota_fields);

/* The members of a ReplicaSet, a StatefulSet and a DaemonSet. */
static const struct field workload_fields[] = {
    OBJECT("selector", 0, label_selector_fields),
    OBJECT("template", 0, pod_template_fields),
    FIELD("minReadySeconds", 0, INT32),
    {0},
};

static const struct field replica_set_fields[] = {
    INLINE(0, workload_fields),
    NULLABLE("replicas", 0, INT32),
    {0},
};

const struct field replica_set_schema[] = SPEC_AND_STATUS(replica_set_fields);

static const struct field daemon_set_fields[] = {
    INLINE(0, workload_fields),
    ANY("updateStrategy"),
    NULLABLE("revisionHistoryLimit", 0, INT32),
    {0},
};

const struct field daemon_set_schema[] = SPEC_AND_STATUS(daemon_set_fields);

static const struct field stateful_set_fields[] = {
    INLINE(0, daemon_set_fields),
    NULLABLE("replicas", 0, INT32),
    FIELD("serviceName", 0, STRING),
    FIELD("podManagementPolicy", 0, STRING),
    ANY_LIST("volumeClaimTemplates"),
    ANY("persistentVolumeClaimRetentionPolicy"),
    ANY("ordinals"),
    {0},
};

const struct field stateful_set_schema[] = SPEC_AND_STATUS(stateful_set_fields);

static const struct field job_fields[] = {
    NULLABLE("parallelism", 1, INT32),
    NULLABLE("completions", 2, INT32),
    NULLABLE("activeDeadlineSeconds", 3, INT64),
    OBJECT("selector", 4, label_selector_fields),
    NULLABLE("manualSelector", 5, BOOL),
    OBJECT("template", 6, pod_template_fields),
    NULLABLE("backoffLimit", 7, INT32),
    NULLABLE("ttlSecondsAfterFinished", 8, INT32),
    FIELD("completionMode", 9, STRING),
    NULLABLE("suspend", 10, BOOL),
    ANY("podFailurePolicy"),
    NULLABLE("backoffLimitPerIndex", 12, INT32),
    NULLABLE("maxFailedIndexes", 13, INT32),
    FIELD("podReplacementPolicy", 14, STRING),
    FIELD("managedBy", 15, STRING),
    ANY("successPolicy"),
    {0},
};

const struct field job_schema[] = SPEC_AND_STATUS(job_fields);

static const struct field job_template_fields[] = {
    OBJECT("metadata", 1, metadata_fields),
    OBJECT("spec", 2, job_fields),
    {0},
};

static const struct field cron_job_fields[] = {
    FIELD("schedule", 1, STRING),
    NULLABLE("startingDeadlineSeconds", 2, INT64),
    FIELD("concurrencyPolicy", 3, STRING),
    NULLABLE("suspend", 4, BOOL),
    OBJECT("jobTemplate", 5, job_template_fields),
    NULLABLE("successfulJobsHistoryLimit", 6, INT32),
    NULLABLE("failedJobsHistoryLimit", 7, INT32),
    FIELD("timeZone", 8, STRING),
    {0},
};

const struct field cron_job_schema[] = SPEC_AND_STATUS(cron_job_fields);

static const struct field disruption_budget_fields[] = {
    NULLABLE("minAvailable", 1, INT_OR_STRING),
    NULLABLE("selector", 2, OBJECT, .fields = label_selector_fields),
    NULLABLE("maxUnavailable", 3, INT_OR_STRING),
    FIELD("unhealthyPodEvictionPolicy", 4, STRING),
    {0},
};

const struct field disruption_budget_schema[] = SPEC_AND_STATUS(disruption_budget_fields);

static const struct field backend_port_fields[] = {
    FIELD("name", 1, STRING),
    FIELD("number", 2, INT32),
    {0},
};

static const struct field backend_service_fields[] = {
    FIELD("name", 1, STRING),
    OBJECT("port", 2, backend_port_fields),
    {0},
};

static const struct field backend_fields[] = {
    ANY("resource"),
    OBJECT("service", 4, backend_service_fields),
    {0},
};

static const struct field path_fields[] = {
    FIELD("path", 1, STRING),
    OBJECT("backend", 2, backend_fields),
    FIELD("pathType", 3, STRING),
    {0},
};

static const struct field http_fields[] = {OBJECTS("paths", 1, path_fields), {0}};
static const struct field rule_value_fields[] = {OBJECT("http", 1, http_fields), {0}};

static const struct field rule_fields[] = {
    FIELD("host", 1, STRING),
    INLINE(2, rule_value_fields),
    {0},
};

static const struct field tls_fields[] = {STRINGS("hosts", 1), FIELD("secretName", 2, STRING), {0}};

static const struct field core_ingress_fields[] = {
    OBJECT("defaultBackend", 1, backend_fields),
    OBJECTS("tls", 2, tls_fields),
    OBJECTS("rules", 3, rule_fields),
    FIELD("ingressClassName", 4, STRING),
    {0},
};

const struct field core_ingress_schema[] = SPEC_AND_STATUS(core_ingress_fields);

const struct field priority_class_schema[] = {
    INLINE(0, object_head_fields),        NULLABLE("value", 2, INT32),
    FIELD("globalDefault", 3, BOOL),      FIELD("description", 4, STRING),
    FIELD("preemptionPolicy", 5, STRING), {0},
};

const struct field storage_class_schema[] = {
    INLINE(0, object_head_fields),
    FIELD("provisioner", 0, STRING),
    MAP("parameters", 0, STRING),
    FIELD("reclaimPolicy", 0, STRING),
    STRINGS("mountOptions", 0),
    NULLABLE("allowVolumeExpansion", 0, BOOL),
    FIELD("volumeBindingMode", 0, STRING),
    ANY_LIST("allowedTopologies"),
    {0},
};

const struct field runtime_class_schema[] = {
    INLINE(0, object_head_fields),
    FIELD("handler", 0, STRING),
    ANY("overhead"),
    ANY("scheduling"),
    {0},
};

static const struct field webhook_fields[] = {
    FIELD("name", 0, STRING),
    ANY("clientConfig"),
    ANY_LIST("rules"),
    FIELD("failurePolicy", 0, STRING),
    FIELD("matchPolicy", 0, STRING),
    ANY("namespaceSelector"),
    ANY("objectSelector"),
    FIELD("sideEffects", 0, STRING),
    FIELD("timeoutSeconds", 0, INT32),
    STRINGS("admissionReviewVersions", 0),
    FIELD("reinvocationPolicy", 0, STRING),
    ANY_LIST("matchConditions", .merge_key = "name"),
    {0},
};

const struct field webhooks_schema[] = {
    INLINE(0, object_head_fields),
    OBJECTS("webhooks", 0, webhook_fields, .merge_key = "name"),
    {0},
};
