/* What the objects of all kinds share. */
#include "api/schema_tables.h"

static const struct field owner_reference_fields[] = {
    FIELD("apiVersion", 5, STRING, .description = "The owner's API version."),
    FIELD("kind", 1, STRING, .description = "The owner's kind."),
    FIELD("name", 3, STRING, .description = "The owner's name, in the same namespace."),
    FIELD("uid", 4, STRING, .description = "The owner's UID."),
    NULLABLE("controller", 6, BOOL,
             .description = "Whether this owner manages the object. Only one can."),
    NULLABLE("blockOwnerDeletion", 7, BOOL,
             .description = "Whether a foreground deletion of the owner waits for this object."),
    {0},
};

const struct field metadata_fields[] = {
    FIELD("name", 1, STRING,
          .description = "Unique among the objects of its kind in its namespace."),
    FIELD("generateName", 2, STRING, .description = "A prefix from which the server makes a name."),
    FIELD("namespace", 3, STRING, .description = "Where it lives. Empty for a cluster-wide kind."),
    FIELD("selfLink", 4, STRING, .description = "Unused."),
    FIELD("uid", 5, STRING,
          .description = "Set by the server. Tells it from an earlier object of the same name."),
    FIELD("resourceVersion", 6, STRING,
          .description = "Changes with each write. An update that names a stale one is refused."),
    FIELD("generation", 7, INT64, .description = "Grows when the spec changes."),
    FIELD("creationTimestamp", 8, TIME, .description = "When it was created."),
    FIELD("deletionTimestamp", 9, TIME,
          .description = "When it was deleted. It stays until its finalizers are gone."),
    NULLABLE("deletionGracePeriodSeconds", 10, INT64,
             .description = "How long it had to end after its deletion."),
    MAP("labels", 11, STRING, .description = "Short values by which selectors find it."),
    MAP("annotations", 12, STRING,
        .description =
            "Settings and notes, such as autoscaling.knative.dev/min-scale on a template."),
    OBJECTS("ownerReferences", 13, owner_reference_fields, .merge_key = "uid",
            .description = "It is deleted when all of these are gone."),
    FIELD("finalizers", 14, STRING, .flags = FIELD_LIST | FIELD_MERGE,
          .description = "Each names clean-up that must finish before it is removed."),
    FIELD("managedFields", 0, OPAQUE, .flags = FIELD_LIST,
          .description = "Which client set which fields, for server-side apply."),
    {0},
};

const struct field object_head_fields[] = {
    FIELD("apiVersion", 0, STRING, .description = "The API group and version of its kind."),
    FIELD("kind", 0, STRING, .description = "What sort of object it is."),
    NULLABLE("metadata", 1, OBJECT, .fields = metadata_fields,
             .description = "Its name, labels, annotations and life cycle."),
    {0},
};

const struct field selector_requirement_fields[] = {
    FIELD("key", 1, STRING, .description = "The label to test."),
    FIELD("operator", 2, STRING,
          .description = "In, NotIn, Exists or DoesNotExist; for a node also Gt and Lt."),
    STRINGS("values", 3, .description = "What the operator compares the label with."),
    {0},
};

const struct field label_selector_fields[] = {
    MAP("matchLabels", 1, STRING,
        .description = "Labels that must all be there, with these values."),
    OBJECTS("matchExpressions", 2, selector_requirement_fields,
            .description = "Tests that must all pass."),
    {0},
};

const struct field name_reference_fields[] = {
    FIELD("name", 1, STRING, .description = "The name of what is meant."),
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
    FIELD("type", 0, STRING,
          .description = "What the condition is about. Ready sums up the others."),
    FIELD("status", 0, STRING, .description = "True, False or Unknown."),
    FIELD("reason", 0, STRING, .description = "The cause, in one word."),
    FIELD("message", 0, STRING, .description = "The cause, for people."),
    FIELD("severity", 0, STRING, .description = "Info if it has no bearing on Ready."),
    FIELD("observedGeneration", 0, INT64, .description = "The generation that it describes."),
    FIELD("lastTransitionTime", 0, TIME, .description = "When it last changed."),
    FIELD("lastUpdateTime", 0, TIME, .description = "When it was last written."),
    FIELD("lastProbeTime", 0, TIME, .description = "When it was last probed."),
    FIELD("lastHeartbeatTime", 0, TIME, .description = "When it was last confirmed."),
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
