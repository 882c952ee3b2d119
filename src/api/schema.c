#include "api/schema.h"

#include "base/json.h"
#include "base/text.h"

const struct field *schema_find(const struct field *fields, const char *name)
{
    for (const struct field *field = fields; field && field->name; field++) {
        if (field->flags & FIELD_INLINE) {
            const struct field *inner = schema_find(field->fields, name);
            if (inner)
                return inner;
        } else if (field->name[0] == name[0] && strcmp(field->name, name) == 0) {
            return field;
        }
    }
    return NULL;
}

bool schema_is_zero(const json_t *value)
{
    return !json_is_true(value) && json_integer_value(value) == 0 &&
           json_string_length(value) == 0 && json_array_size(value) == 0 &&
           json_object_size(value) == 0;
}

static json_t *describe_field(const struct field *field, bool in_revision);

static void add_properties(json_t *properties, const struct field *fields, bool in_revision)
{
    for (const struct field *field = fields; field->name; field++) {
        bool below = in_revision || field->flags & FIELD_REVISION;
        if (field->flags & FIELD_INLINE)
            add_properties(properties, field->fields, below);
        else if (!(in_revision && field->flags & FIELD_CORE_ONLY))
            json_object_set_new(properties, field->name, describe_field(field, below));
    }
}

static json_t *describe_object(const struct field *fields, bool in_revision)
{
    json_t *properties = json_object();
    add_properties(properties, fields, in_revision);
    return json_pack("{s:s, s:o}", "type", "object", "properties", properties);
}

static json_t *describe_type(const struct field *field, bool in_revision)
{
    static const struct {
        const char *type, *format, *extension;
    } types[] = {
        [FIELD_STRING] = {.type = "string"},
        [FIELD_BOOL] = {.type = "boolean"},
        [FIELD_INT32] = {.type = "integer", .format = "int32"},
        [FIELD_INT64] = {.type = "integer", .format = "int64"},
        [FIELD_INT_OR_STRING] = {.extension = "x-kubernetes-int-or-string"},
        [FIELD_QUANTITY] = {.extension = "x-kubernetes-int-or-string"},
        [FIELD_TIME] = {.type = "string", .format = "date-time"},
        [FIELD_BYTES] = {.type = "string", .format = "byte"},
        [FIELD_OPAQUE] = {.type = "object", .extension = "x-kubernetes-preserve-unknown-fields"},
    };
    if (field->type == FIELD_OBJECT)
        return describe_object(field->fields, in_revision);
    json_t *schema = json_pack("{s:s*, s:s*}", "type", types[field->type].type, "format",
                               types[field->type].format);
    if (types[field->type].extension)
        json_object_set_new(schema, types[field->type].extension, json_true());
    return schema;
}

static json_t *description_of(const struct field *field, bool in_revision)
{
    if (!field->description || !field->gate || !in_revision)
        return obj_text(field->description);
    return json_sprintf("%s The feature flag is %s.", field->description, feature_key(field->gate));
}

static json_t *describe_field(const struct field *field, bool in_revision)
{
    json_t *schema = describe_type(field, in_revision);
    if (field->flags & FIELD_LIST)
        schema = json_pack("{s:s, s:o}", "type", "array", "items", schema);
    if (field->flags & FIELD_MAP)
        schema = json_pack("{s:s, s:o}", "type", "object", "additionalProperties", schema);
    /* Custom kinds have no strategic merge. */
    if ((field->merge_key || field->flags & FIELD_MERGE) && !in_revision) {
        obj_set_str(schema, "x-kubernetes-patch-strategy", "merge");
        obj_set_str(schema, "x-kubernetes-patch-merge-key", field->merge_key);
    }
    obj_set(schema, "description", description_of(field, in_revision));
    return schema;
}

json_t *schema_openapi(const struct field *fields)
{
    return describe_object(fields, false);
}
