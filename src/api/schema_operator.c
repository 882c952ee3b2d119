/* The kinds of Knative's operator. */
#include "api/schema_tables.h"

static const struct field common_spec_fields[] = {
    MAP("config", 0, OPAQUE,
        .description = "The data of the ConfigMaps, by name, with or without config-."),
    FIELD("version", 0, STRING),
    FIELD("high-availability", 0, OPAQUE),
    FIELD("registry", 0, OPAQUE),
    FIELD("namespace", 0, OPAQUE),
    FIELD("workloads", 0, OPAQUE, .flags = FIELD_LIST),
    FIELD("deployments", 0, OPAQUE, .flags = FIELD_LIST),
    FIELD("services", 0, OPAQUE, .flags = FIELD_LIST),
    FIELD("resources", 0, OPAQUE, .flags = FIELD_LIST),
    FIELD("podDisruptionBudgets", 0, OPAQUE, .flags = FIELD_LIST),
    FIELD("manifests", 0, OPAQUE, .flags = FIELD_LIST),
    FIELD("additionalManifests", 0, OPAQUE, .flags = FIELD_LIST),
    {0},
};

static const struct field status_fields[] = {
    INLINE(0, duck_status_fields),
    FIELD("version", 0, STRING),
    STRINGS("manifests", 0),
    {0},
};

static const struct field serving_spec_fields[] = {
    INLINE(0, common_spec_fields),
    FIELD("ingress", 0, OPAQUE),
    FIELD("controller-custom-certs", 0, OPAQUE),
    FIELD("security", 0, OPAQUE),
    {0},
};

const struct field knative_serving_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, serving_spec_fields),
    OBJECT("status", 0, status_fields),
    {0},
};

static const struct field eventing_spec_fields[] = {
    INLINE(0, common_spec_fields),
    FIELD("defaultBrokerClass", 0, STRING),
    FIELD("sinkBindingSelectionMode", 0, STRING),
    FIELD("source", 0, OPAQUE),
    {0},
};

const struct field knative_eventing_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, eventing_spec_fields),
    OBJECT("status", 0, status_fields),
    {0},
};
