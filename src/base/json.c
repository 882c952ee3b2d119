#include "base/json.h"

#include <assert.h>

#include "base/alloc.h"
#include "base/json_pool.h"
#include "base/text.h"

/* jansson's many NULL returns then mean bad input, never a lack of memory. */
__attribute__((constructor)) static void set_allocator(void)
{
    json_set_alloc_funcs(json_pool_alloc, json_pool_free);
}

json_t *obj_get(const json_t *root, const char *path)
{
    json_t *value = (json_t *)root;
    for (struct slice rest = slice_of(path); value && rest.len;) {
        struct slice key = slice_cut(&rest, '.');
        value = json_object_getn(value, key.data, key.len);
    }
    return json_is_null(value) ? NULL : value;
}

const char *obj_str(const json_t *root, const char *path)
{
    return json_string_value(obj_get(root, path));
}

int64_t obj_int(const json_t *root, const char *path, int64_t fallback)
{
    const json_t *value = obj_get(root, path);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

bool obj_bool(const json_t *root, const char *path, bool fallback)
{
    const json_t *value = obj_get(root, path);
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

void obj_set(json_t *root, const char *path, json_t *value)
{
    assert(json_is_object(root) || !value);
    struct slice rest = slice_of(path), key = slice_cut(&rest, '.');
    for (; rest.len; key = slice_cut(&rest, '.')) {
        json_t *next = json_object_getn(root, key.data, key.len);
        if (!json_is_object(next)) {
            if (!value)
                return;
            next = json_object();
            json_object_setn_new(root, key.data, key.len, next);
        }
        root = next;
    }
    if (value)
        json_object_setn_new(root, key.data, key.len, value);
    else
        json_object_deln(root, key.data, key.len);
}

void obj_set_str(json_t *root, const char *path, const char *text)
{
    obj_set(root, path, obj_text(text));
}

json_t *obj_ensure(json_t *root, const char *path)
{
    if (!json_is_object(obj_get(root, path)))
        obj_set(root, path, json_object());
    return obj_get(root, path);
}

json_t *obj_ensure_array(json_t *root, const char *path)
{
    if (!json_is_array(obj_get(root, path)))
        obj_set(root, path, json_array());
    return obj_get(root, path);
}

json_t *obj_find(const json_t *array, const char *path, const char *text)
{
    obj_each(item, array) {
        if (text_eq(obj_str(item, path), text))
            return item;
    }
    return NULL;
}

bool obj_lists(const json_t *root, const char *path, const char *text)
{
    const json_t *array = obj_get(root, path);
    obj_each(item, array)
        if (json_is_string(item) && text_eq(json_string_value(item), text))
            return true;
    return false;
}

const char **obj_strings(const json_t *array)
{
    const char **list = xcalloc(json_array_size(array) + 1, sizeof *list);
    obj_each(item, array)
        list[item_index] = json_string_value(item);
    return list;
}

bool obj_equal(const json_t *a, const json_t *b)
{
    return a == b || json_equal(a, b);
}

json_t *obj_text(const char *text)
{
    json_t *value = json_string(text);
    if (value || !text)
        return value;
    scoped(free_drop) char *repaired = text_from_bytes(slice_of(text));
    return json_string(repaired);
}

json_t *obj_parse(struct slice text, struct err *err)
{
    json_error_t error;
    json_t *value =
        json_loadb(text.data ?: "", text.len, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);
    if (value)
        return value;
    /* jansson quotes the last token, which may be a password unless it is a key. */
    char *quote = strstr(error.text, " near '");
    if (quote && json_error_code(&error) != json_error_duplicate_key)
        *quote = '\0';
    err_set(err, ERR_MALFORMED, "invalid JSON at line %d, column %d: %s", error.line, error.column,
            error.text);
    return NULL;
}

char *obj_dump(const json_t *value)
{
    struct buf out = {0};
    obj_write(&out, value);
    return buf_take(&out);
}
