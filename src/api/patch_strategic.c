/* Strategic merge patch: a merge patch in which a list with a merge key is merged item by item,
 * with the directives $patch, $retainKeys, $setElementOrder and $deleteFromPrimitiveList. */
#include "api/patch.h"

#include "api/schema.h"
#include "base/json.h"
#include "base/text.h"

#define SET_ORDER "$setElementOrder/"
#define DELETE_FROM "$deleteFromPrimitiveList/"

/* Items are found by scanning. */
enum {
    MERGED_LIST_MAX = 2048
};

static bool has_directive(const json_t *patch, const char *directive)
{
    return text_eq(json_string_value(json_object_get(patch, "$patch")), directive);
}

/* What tells items apart: the merge key's value, or a scalar itself. */
static const json_t *identity(const json_t *item, const char *merge_key)
{
    return merge_key ? json_object_get(item, merge_key) : item;
}

/* SIZE_MAX if absent. */
static size_t find(const json_t *list, const json_t *like, const char *merge_key)
{
    obj_each(item, list)
        if (json_equal(identity(item, merge_key), identity(like, merge_key)))
            return item_index;
    return SIZE_MAX;
}

static bool check_list(const json_t *list, const char *name, struct err *err)
{
    return (json_is_array(list) && json_array_size(list) <= MERGED_LIST_MAX) ||
           err_set(err, ERR_MALFORMED, "%s must be a list of at most %d items", name,
                   MERGED_LIST_MAX);
}

/* Items that `order` names come in that order. Each other one stays ahead of the named ones that
 * it was ahead of in `original`. */
static json_t *reorder(const json_t *list, const json_t *order, const json_t *original,
                       const char *merge_key)
{
    json_auto_t *rest = json_copy((json_t *)list), *named = json_array();
    obj_each(wanted, order) {
        size_t at = find(rest, wanted, merge_key);
        if (at != SIZE_MAX) {
            json_array_append(named, json_array_get(rest, at));
            json_array_remove(rest, at);
        }
    }
    json_t *result = json_array();
    size_t next = 0;
    obj_each(item, named) {
        size_t was = find(original, item, merge_key);
        while (was != SIZE_MAX && next < json_array_size(rest) &&
               find(original, json_array_get(rest, next), merge_key) < was)
            json_array_append(result, json_array_get(rest, next++));
        json_array_append(result, item);
    }
    for (; next < json_array_size(rest); next++)
        json_array_append(result, json_array_get(rest, next));
    return result;
}

static json_t *merge_object(const struct field *fields, const json_t *target, const json_t *patch,
                            struct err *err);

static bool merge_item(const struct field *field, json_t *list, const json_t *change,
                       struct err *err)
{
    const json_t *id = identity(change, field->merge_key);
    if (field->merge_key && !json_is_string(id) && !json_is_number(id))
        return err_set(err, ERR_MALFORMED, "each item of %s needs its merge key, %s", field->name,
                       field->merge_key);
    size_t at = find(list, change, field->merge_key);
    if (has_directive(change, "delete")) {
        for (; at != SIZE_MAX; at = find(list, change, field->merge_key))
            json_array_remove(list, at);
        return true;
    }
    json_t *item = field->merge_key
                       ? merge_object(field->fields, json_array_get(list, at), change, err)
                       : json_deep_copy(change);
    if (at == SIZE_MAX)
        return json_array_append_new(list, item) == 0;
    return json_array_set_new(list, at, item) == 0;
}

static json_t *merge_list(const struct field *field, const json_t *target, const json_t *patch,
                          struct err *err)
{
    if (!json_is_array(target) || obj_find(patch, "$patch", "replace"))
        target = NULL;
    if (!check_list(patch, field->name, err) || (target && !check_list(target, field->name, err)))
        return NULL;
    json_auto_t *list = json_copy((json_t *)target) ?: json_array();
    obj_each(change, patch) {
        bool marker =
            has_directive(change, "replace") && !json_object_get(change, field->merge_key);
        if (!marker && !merge_item(field, list, change, err))
            return NULL;
    }
    return reorder(list, patch, target, field->merge_key);
}

static json_t *merge_value(const struct field *field, const json_t *target, const json_t *patch,
                           struct err *err)
{
    if (json_is_object(patch))
        return merge_object(field && !(field->flags & FIELD_MAP) ? field->fields : NULL, target,
                            patch, err);
    if (json_is_array(patch) && field && (field->merge_key || field->flags & FIELD_MERGE))
        return merge_list(field, target, patch, err);
    return json_deep_copy(patch);
}

static void retain_keys(json_t *object, const json_t *names)
{
    json_auto_t *kept = json_object();
    obj_each(name, names) {
        json_t *value = json_object_get(object, json_string_value(name));
        if (value)
            json_object_set(kept, json_string_value(name), value);
    }
    json_object_clear(object);
    json_object_update(object, kept);
}

/* The directives that act on the result. */
static bool apply_directive(const struct field *fields, json_t *result, const json_t *target,
                            const char *key, const json_t *argument, struct err *err)
{
    if (!check_list(argument, key, err))
        return false;
    if (text_eq(key, "$retainKeys")) {
        retain_keys(result, argument);
        return true;
    }
    const char *name = strchr(key, '/') + 1;
    const struct field *field = schema_find(fields, name);
    json_t *list = json_object_get(result, name);
    if (!field || !json_is_array(list))
        return true;
    if (!check_list(list, name, err))
        return false;
    if (text_has_prefix(key, SET_ORDER)) {
        json_object_set_new(
            result, name, reorder(list, argument, json_object_get(target, name), field->merge_key));
        return true;
    }
    json_t *kept = json_array();
    obj_each(item, list)
        if (find(argument, item, NULL) == SIZE_MAX)
            json_array_append(kept, item);
    json_object_set_new(result, name, kept);
    return true;
}

static bool is_list_directive(const char *key)
{
    return text_eq(key, "$retainKeys") || text_has_prefix(key, SET_ORDER) ||
           text_has_prefix(key, DELETE_FROM);
}

/* The result shares unchanged values with `target`. */
static json_t *merge_object(const struct field *fields, const json_t *target, const json_t *patch,
                            struct err *err)
{
    if (has_directive(patch, "delete"))
        return json_object();
    bool replace = has_directive(patch, "replace");
    if (json_object_get(patch, "$patch") && !replace && !has_directive(patch, "merge")) {
        err_set(err, ERR_MALFORMED, "$patch must be merge, replace or delete");
        return NULL;
    }
    if (replace || !json_is_object(target))
        target = NULL;

    json_auto_t *result = json_copy((json_t *)target) ?: json_object();
    obj_each_key(key, patch) {
        const json_t *change = json_object_get(patch, key);
        if (text_eq(key, "$patch") || is_list_directive(key))
            continue;
        if (json_is_null(change) || has_directive(change, "delete"))
            json_object_del(result, key);
        else if (json_object_set_new(result, key,
                                     merge_value(schema_find(fields, key),
                                                 json_object_get(target, key), change, err)) != 0)
            return NULL;
    }
    obj_each_key(key, patch)
        if (is_list_directive(key) &&
            !apply_directive(fields, result, target, key, json_object_get(patch, key), err))
            return NULL;
    return take(result);
}

json_t *patch_strategic(const struct kind *kind, const json_t *target, const json_t *patch,
                        struct err *err)
{
    if (!json_is_object(patch)) {
        err_set(err, ERR_MALFORMED, "a strategic merge patch must be an object");
        return NULL;
    }
    json_auto_t *merged = merge_object(kind->schema, target, patch, err);
    return json_deep_copy(merged);
}
