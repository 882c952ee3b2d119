#include "api/shape.h"

#include "api/schema.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

/* The objects that Kubernetes marks as atomic: half of a selector or of a reference means
 * something else. For a list, this is about its items. */
static const char *const atomic_fields[] = {
    "claimRef",        "configMapKeyRef",
    "fieldRef",        "imagePullSecrets",
    "labelSelector",   "nodeSelector",
    "ownerReferences", "resourceFieldRef",
    "roleRef",         "namespaceSelector",
    "secretKeyRef",    "secrets",
    "selector",        NULL,
};

/* Lists whose items need more than the merge key to tell them apart. */
static const struct {
    const char *first, *second, *fallback;
} second_keys[] = {
    {"containerPort", "protocol", "TCP"},
    {"port", "protocol", "TCP"},
    {"topologyKey", "whenUnsatisfiable", NULL},
};

struct shape shape_of_kind(const struct kind *kind)
{
    return (struct shape){.form = SHAPE_STRUCT, .fields = kind->schema, .custom = kind->custom};
}

static bool is_atomic(const struct shape *shape)
{
    return !shape->custom && text_in(shape->field->name, atomic_fields);
}

/* Of one value of the field's type. */
static enum shape_form single_form(const struct shape *shape)
{
    if (is_atomic(shape))
        return SHAPE_ATOM;
    if (shape->field->type == FIELD_OPAQUE)
        return SHAPE_FREE;
    return shape->field->type == FIELD_OBJECT ? SHAPE_STRUCT : SHAPE_ATOM;
}

static enum shape_form field_form(const struct shape *shape)
{
    const struct field *field = shape->field;
    if (!field)
        return SHAPE_UNKNOWN;
    if (field->flags & FIELD_LIST)
        return !shape->custom && (field->merge_key || field->flags & FIELD_MERGE) ? SHAPE_LIST
                                                                                  : SHAPE_ATOM;
    if (field->flags & FIELD_MAP)
        return is_atomic(shape) ? SHAPE_ATOM : SHAPE_MAP;
    return single_form(shape);
}

struct shape shape_of_part(struct shape shape, const char *name)
{
    struct shape part = {.custom = shape.custom, .depth = shape.depth + 1};
    if (shape.depth == 0 && text_eq(name, "f:metadata"))
        part.custom = false;
    if (shape.form == SHAPE_STRUCT) {
        part.field = schema_find(shape.fields, name + strlen("f:"));
        part.form = field_form(&part);
    } else if (shape.form == SHAPE_FREE) {
        part.form = part.depth < SHAPE_DEPTH_MAX ? SHAPE_FREE : SHAPE_ATOM;
    } else {
        part.field = shape.field;
        part.form = single_form(&part);
    }
    part.fields = part.field ? part.field->fields : NULL;
    return part;
}

/* NULL if the item lacks its key. */
static char *item_name(const char *merge_key, const json_t *item)
{
    json_auto_t *keys = NULL;
    if (merge_key) {
        keys = json_pack("{s:O}", merge_key, obj_get(item, merge_key));
        if (!keys)
            return NULL;
    }
    for (size_t i = 0; keys && i < countof(second_keys); i++) {
        const char *given = obj_str(item, second_keys[i].second);
        if (text_eq(merge_key, second_keys[i].first))
            obj_set_str(keys, second_keys[i].second,
                        text_empty(given) ? second_keys[i].fallback : given);
    }
    scoped(free_drop) char *text = obj_dump(keys ?: item);
    return xasprintf("%s:%s", keys ? "k" : "v", text);
}

static json_t *split_list(const char *merge_key, const json_t *list)
{
    json_auto_t *parts = json_object();
    obj_each(item, list) {
        scoped(free_drop) char *name = item_name(merge_key, item);
        if (!name || json_object_get(parts, name))
            return NULL;
        json_object_set(parts, name, item);
    }
    return take(parts);
}

json_t *shape_split(struct shape shape, const json_t *value)
{
    if (shape.form == SHAPE_LIST)
        return json_is_array(value) ? split_list(shape.field->merge_key, value) : NULL;
    if (shape.form == SHAPE_ATOM || shape.form == SHAPE_UNKNOWN || !json_is_object(value))
        return NULL;
    json_t *parts = json_object();
    obj_each_key(key, value) {
        scoped(free_drop) char *name = xasprintf("f:%s", key);
        json_object_set(parts, name, json_object_get(value, key));
    }
    return parts;
}

json_t *shape_join(struct shape shape, const json_t *parts)
{
    json_t *value = shape.form == SHAPE_LIST ? json_array() : json_object();
    obj_each_key(name, parts) {
        if (shape.form == SHAPE_LIST)
            json_array_append(value, json_object_get(parts, name));
        else
            json_object_set(value, name + strlen("f:"), json_object_get(parts, name));
    }
    return value;
}
