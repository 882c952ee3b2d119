/* JSON merge patch and JSON patch. */
#include "api/patch.h"

#include "base/json.h"
#include "base/text.h"

/* Takes `target`, which may be NULL. */
static json_t *merge_into(json_t *target, const json_t *patch)
{
    if (!json_is_object(patch) || !json_is_object(target)) {
        json_decref(target);
        if (!json_is_object(patch))
            return json_deep_copy(patch);
        target = json_object();
    }
    obj_each_key(key, patch) {
        const json_t *change = json_object_get(patch, key);
        if (json_is_null(change))
            json_object_del(target, key);
        else
            json_object_set_new(target, key,
                                merge_into(json_incref(json_object_get(target, key)), change));
    }
    return target;
}

json_t *patch_merge(const json_t *target, const json_t *patch)
{
    return merge_into(json_deep_copy(target), patch);
}

/* `copy` can double a document with each operation, and any can deepen it. */
enum {
    OPERATIONS_MAX = 10000,
    HANDLED_BYTES_MAX = 8 * 1024 * 1024,
    DEPTH_MAX = 256,
    VALUE_BYTES = 16,
};

struct editor {
    json_t *holder; /* the document under the key "", so that it has a parent too */
    size_t handled_bytes;
    struct err *err;
};

/* Where a JSON pointer leads. The value itself need not exist. */
struct place {
    json_t *parent;
    struct buf key;
    size_t depth;
};

static void place_fini(struct place *place)
{
    buf_fini(&place->key);
}

/* SIZE_MAX if the key is no index. "-" is one past the end. */
static size_t place_index(const struct place *place)
{
    struct slice key = buf_slice(&place->key);
    uint64_t index;
    if (slice_eq(key, SLICE("-")))
        return json_array_size(place->parent);
    bool padded = key.len > 1 && key.data[0] == '0';
    return !padded && slice_to_u64(key, INT32_MAX, &index) ? index : SIZE_MAX;
}

static json_t *place_get(const struct place *place)
{
    if (json_is_array(place->parent))
        return json_array_get(place->parent, place_index(place));
    return json_object_get(place->parent, buf_slice(&place->key).data);
}

static bool locate(struct editor *e, const char *pointer, struct place *place)
{
    if (!pointer || (*pointer && *pointer != '/'))
        return err_set(e->err, ERR_MALFORMED, "a path must be empty or start with '/'");
    place->parent = e->holder;
    for (const char *c = pointer; *c; c++) {
        if (*c == '/') {
            place->parent = place_get(place);
            place->depth++;
            buf_truncate(&place->key, 0);
        } else if (*c != '~') {
            buf_add_char(&place->key, *c);
        } else if (c[1] == '0' || c[1] == '1') {
            buf_add_char(&place->key, *++c == '0' ? '~' : '/');
        } else {
            return err_set(e->err, ERR_MALFORMED, "in a path, '~' must be written ~0");
        }
    }
    return json_is_object(place->parent) || json_is_array(place->parent) ||
           err_set(e->err, ERR_INVALID, "the parent of %s does not exist", pointer);
}

static bool within_bounds(struct editor *e, const json_t *value, size_t depth)
{
    e->handled_bytes += VALUE_BYTES + json_string_length(value);
    if (depth > DEPTH_MAX || e->handled_bytes > HANDLED_BYTES_MAX)
        return err_set(e->err, ERR_TOO_LARGE, "the result is too large or too deeply nested");
    obj_each(item, value)
        if (!within_bounds(e, item, depth + 1))
            return false;
    obj_each_key(key, value) {
        e->handled_bytes += strlen(key);
        if (!within_bounds(e, json_object_get(value, key), depth + 1))
            return false;
    }
    return true;
}

static bool put(struct editor *e, const char *pointer, const json_t *value, bool replace)
{
    scoped(place_fini) struct place place = {0};
    if (!locate(e, pointer, &place) || !within_bounds(e, value, place.depth))
        return false;
    json_t *copy = json_deep_copy(value);
    int failed;
    if (json_is_object(place.parent))
        failed = json_object_set_new(place.parent, buf_slice(&place.key).data, copy);
    else if (replace)
        failed = json_array_set_new(place.parent, place_index(&place), copy);
    else
        failed = json_array_insert_new(place.parent, place_index(&place), copy);
    return !failed || err_set(e->err, ERR_INVALID, "%s is not an index of that list", pointer);
}

/* A new reference to the value, or NULL. */
static json_t *fetch(struct editor *e, const char *pointer, bool remove)
{
    scoped(place_fini) struct place place = {0};
    if (!locate(e, pointer, &place))
        return NULL;
    json_t *value = json_incref(place_get(&place));
    if (!value)
        err_set(e->err, ERR_INVALID, "%s does not exist", pointer);
    else if (remove && json_is_array(place.parent))
        json_array_remove(place.parent, place_index(&place));
    else if (remove)
        json_object_del(place.parent, buf_slice(&place.key).data);
    return value;
}

/* As in Kubernetes, what is absent equals null. */
static bool test(struct editor *e, const char *pointer, const json_t *want)
{
    scoped(place_fini) struct place place = {0};
    if (!locate(e, pointer, &place))
        return false;
    const json_t *have = place_get(&place) ?: json_null();
    bool numbers =
        json_is_number(have) && json_is_number(want) && json_typeof(have) != json_typeof(want);
    if (numbers ? json_number_value(have) == json_number_value(want) : json_equal(have, want))
        return true;
    return err_set(e->err, ERR_INVALID, "testing value %s failed", pointer);
}

static bool apply(struct editor *e, const json_t *operation)
{
    const char *op = obj_str(operation, "op"), *path = obj_str(operation, "path");
    const json_t *value = json_object_get(operation, "value");
    if (text_eq(op, "remove")) {
        json_auto_t *removed = fetch(e, path, true);
        return removed != NULL;
    }
    if (text_eq(op, "move") || text_eq(op, "copy")) {
        json_auto_t *source = fetch(e, obj_str(operation, "from"), text_eq(op, "move"));
        return source && put(e, path, source, false);
    }
    if (!text_eq(op, "add") && !text_eq(op, "replace") && !text_eq(op, "test"))
        return err_set(e->err, ERR_MALFORMED,
                       "op must be add, remove, replace, move, copy or test");
    if (!value)
        return err_set(e->err, ERR_MALFORMED, "%s needs a value", op);
    return text_eq(op, "test") ? test(e, path, value) : put(e, path, value, text_eq(op, "replace"));
}

json_t *patch_json(const json_t *target, const json_t *patch, struct err *err)
{
    if (!json_is_array(patch) || json_array_size(patch) > OPERATIONS_MAX) {
        err_set(err, ERR_MALFORMED, "a JSON patch is a list of at most %d operations",
                OPERATIONS_MAX);
        return NULL;
    }
    json_auto_t *holder = json_pack("{s:o*}", "", json_deep_copy(target));
    struct editor editor = {.holder = holder, .err = err};
    obj_each(operation, patch) {
        if (!apply(&editor, operation)) {
            err_wrap(err, "operation %zu of the JSON patch", operation_index);
            return NULL;
        }
    }
    return json_incref(json_object_get(holder, "")) ?: json_null();
}
