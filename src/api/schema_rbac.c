/* Roles and their bindings. */
#include "api/schema_tables.h"

static const struct field rule_fields[] = {
    STRINGS("verbs", 1),         STRINGS("apiGroups", 2),       STRINGS("resources", 3),
    STRINGS("resourceNames", 4), STRINGS("nonResourceURLs", 5), {0},
};

const struct field role_schema[] = {
    INLINE(0, object_head_fields),
    OBJECTS("rules", 2, rule_fields),
    {0},
};

static const struct field aggregation_fields[] = {
    OBJECTS("clusterRoleSelectors", 1, label_selector_fields),
    {0},
};

const struct field cluster_role_schema[] = {
    INLINE(0, role_schema),
    OBJECT("aggregationRule", 3, aggregation_fields),
    {0},
};

static const struct field subject_fields[] = {
    FIELD("kind", 1, STRING),
    FIELD("apiGroup", 2, STRING),
    FIELD("name", 3, STRING),
    FIELD("namespace", 4, STRING),
    {0},
};

static const struct field role_reference_fields[] = {
    FIELD("apiGroup", 1, STRING),
    FIELD("kind", 2, STRING),
    FIELD("name", 3, STRING),
    {0},
};

const struct field binding_schema[] = {
    INLINE(0, object_head_fields),
    OBJECTS("subjects", 2, subject_fields),
    OBJECT("roleRef", 3, role_reference_fields),
    {0},
};
