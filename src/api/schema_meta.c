/* What the objects of all kinds share. */
#include "api/schema_tables.h"

static const struct field owner_reference_fields[] = {
    FIELD("apiVersion", 5, STRING),
    FIELD("kind", 1, STRING),
    FIELD("name", 3, STRING),
    FIELD("uid", 4, STRING),
    NULLABLE("controller", 6, BOOL),
    NULLABLE("blockOwnerDeletion", 7, BOOL),
    {0},
};

const struct field metadata_fields[] = {
    FIELD("name", 1, STRING,
          .description = "Unique among the objects of its kind in its namespace."),
    FIELD("generateName", 2, STRING, .description = "A prefix from which the server makes a name."),
    FIELD("namespace", 3, STRING),
    FIELD("selfLink", 4, STRING),
    FIELD("uid", 5, STRING),
    FIELD("resourceVersion", 6, STRING),
    FIELD("generation", 7, INT64),
    FIELD("creationTimestamp", 8, TIME),
    FIELD("deletionTimestamp", 9, TIME),
    NULLABLE("deletionGracePeriodSeconds", 10, INT64),
    MAP("labels", 11, STRING),
    MAP("annotations", 12, STRING),
    OBJECTS("ownerReferences", 13, owner_reference_fields, .merge_key = "uid"),
    FIELD("finalizers", 14, STRING, .flags = FIELD_LIST | FIELD_MERGE),
    FIELD("managedFields", 0, OPAQUE, .flags = FIELD_LIST),
    {0},
};

const struct field object_head_fields[] = {
    FIELD("apiVersion", 0, STRING),
    FIELD("kind", 0, STRING),
    NULLABLE("metadata", 1, OBJECT, .fields = metadata_fields),
    {0},
};

const struct field selector_requirement_fields[] = {
    FIELD("key", 1, STRING),
    FIELD("operator", 2, STRING),
    STRINGS("values", 3),
    {0},
};

const struct field label_selector_fields[] = {
    MAP("matchLabels", 1, STRING),
    OBJECTS("matchExpressions", 2, selector_requirement_fields),
    {0},
};

const struct field name_reference_fields[] = {
    FIELD("name", 1, STRING),
    {0},
};

const struct field object_reference_fields[] = {
    FIELD("kind", 1, STRING),       FIELD("namespace", 2, STRING),
    FIELD("name", 3, STRING),       FIELD("uid", 4, STRING),
    FIELD("apiVersion", 5, STRING), FIELD("resourceVersion", 6, STRING),
    FIELD("fieldPath", 7, STRING),  {0},
};

/* The members of every sort of condition. */
const struct field condition_fields[] = {
    FIELD("type", 0, STRING),
    FIELD("status", 0, STRING, .description = "True, False or Unknown."),
    FIELD("reason", 0, STRING),
    FIELD("message", 0, STRING),
    FIELD("severity", 0, STRING),
    FIELD("observedGeneration", 0, INT64),
    FIELD("lastTransitionTime", 0, TIME),
    FIELD("lastUpdateTime", 0, TIME),
    FIELD("lastProbeTime", 0, TIME),
    FIELD("lastHeartbeatTime", 0, TIME),
    {0},
};

static const struct field precondition_fields[] = {
    FIELD("uid", 1, STRING),
    FIELD("resourceVersion", 2, STRING),
    {0},
};

const struct field delete_options_schema[] = {
    NULLABLE("gracePeriodSeconds", 1, INT64),
    OBJECT("preconditions", 2, precondition_fields),
    NULLABLE("orphanDependents", 3, BOOL),
    FIELD("propagationPolicy", 4, STRING),
    STRINGS("dryRun", 5),
    {0},
};
