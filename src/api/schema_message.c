/* Bodies that ask for something and are never stored. Only protobuf needs to know their shape. */
#include "api/schema_tables.h"
#include "base/text.h"

#define WITH_SPEC(...)                                                 \
    ((const struct field[]){                                           \
        INLINE(0, object_head_fields),                                 \
        OBJECT("spec", 2, ((const struct field[]){__VA_ARGS__, {0}})), \
        {0},                                                           \
    })

static const struct field resource_attribute_fields[] = {
    FIELD("namespace", 1, STRING), FIELD("verb", 2, STRING),
    FIELD("group", 3, STRING),     FIELD("version", 4, STRING),
    FIELD("resource", 5, STRING),  FIELD("subresource", 6, STRING),
    FIELD("name", 7, STRING),      {0},
};

static const struct field path_attribute_fields[] = {
    FIELD("path", 1, STRING),
    FIELD("verb", 2, STRING),
    {0},
};

static const struct field access_fields[] = {
    OBJECT("resourceAttributes", 1, resource_attribute_fields, .flags = FIELD_NULLABLE),
    OBJECT("nonResourceAttributes", 2, path_attribute_fields, .flags = FIELD_NULLABLE),
    {0},
};

static const struct field bound_object_fields[] = {
    FIELD("kind", 1, STRING),
    FIELD("apiVersion", 2, STRING),
    FIELD("name", 3, STRING),
    FIELD("uid", 4, STRING),
    {0},
};

static const struct {
    const char *kind;
    const struct field *schema;
} messages[] = {
    {"DeleteOptions", delete_options_schema},
    {"Scale", WITH_SPEC(FIELD("replicas", 1, INT32))},
    {"SelfSubjectAccessReview", WITH_SPEC(INLINE(0, access_fields))},
    {"SelfSubjectReview", object_head_fields},
    {"SelfSubjectRulesReview", WITH_SPEC(FIELD("namespace", 1, STRING))},
    {"SubjectAccessReview",
     WITH_SPEC(INLINE(0, access_fields), FIELD("user", 3, STRING), STRINGS("groups", 4))},
    {"TokenRequest",
     WITH_SPEC(STRINGS("audiences", 1), OBJECT("boundObjectRef", 3, bound_object_fields),
               NULLABLE("expirationSeconds", 4, INT64))},
    {"TokenReview", WITH_SPEC(FIELD("token", 1, STRING), STRINGS("audiences", 2))},
};

const struct field *message_schema(const char *kind)
{
    for (size_t i = 0; i < countof(messages); i++)
        if (text_eq(messages[i].kind, kind))
            return messages[i].schema;
    return NULL;
}
