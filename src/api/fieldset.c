#include "api/fieldset.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

#define SELF "."

enum {
    SHOWN_PATH_MAX = 1024
};

bool fieldset_has_self(const json_t *set)
{
    return json_object_get(set, SELF);
}

static void add_self(json_t *set)
{
    json_object_set_new(set, SELF, json_object());
}

/* Takes `branch`. A set has no empty branches. */
static void graft(json_t *set, const char *name, json_t *branch)
{
    if (json_object_size(branch))
        json_object_set(set, name, branch);
    json_decref(branch);
}

static json_t *collect(struct shape shape, const json_t *value, enum fieldset_reach reach,
                       bool is_entry)
{
    json_t *set = json_object();
    if (shape.form == SHAPE_UNKNOWN)
        return set;
    json_auto_t *parts = shape_split(shape, value);
    bool atom = !parts && (shape.form == SHAPE_ATOM || !json_is_null(value));
    atom |= reach == FIELDSET_ATOMS && json_array_size(value);
    bool stated = is_entry || (!json_object_size(parts) && !json_is_array(value));
    if (shape.depth && (atom || reach == FIELDSET_ALL || (reach == FIELDSET_STATED && stated)))
        add_self(set);
    obj_each_key(name, parts)
        graft(set, name,
              collect(shape_of_part(shape, name), json_object_get(parts, name), reach,
                      shape.form != SHAPE_STRUCT));
    return set;
}

json_t *fieldset_of(struct shape shape, const json_t *value, enum fieldset_reach reach)
{
    return collect(shape, value, reach, false);
}

/* What `value` has and `other` lacks; with `atoms`, also where the two differ. */
static json_t *compare(struct shape shape, const json_t *value, const json_t *other, bool atoms)
{
    if (obj_equal(value, other))
        return json_object();
    json_auto_t *parts = shape_split(shape, value), *other_parts = shape_split(shape, other);
    if (!parts || !other_parts) {
        json_t *set = fieldset_of(shape, value, FIELDSET_ALL);
        if (other && !atoms)
            json_object_del(set, SELF);
        return set;
    }
    json_t *set = json_object();
    obj_each_key(name, parts)
        graft(set, name,
              compare(shape_of_part(shape, name), json_object_get(parts, name),
                      json_object_get(other_parts, name), atoms));
    return set;
}

json_t *fieldset_changed(struct shape shape, const json_t *before, const json_t *after)
{
    return compare(shape, after, before, true);
}

json_t *fieldset_removed(struct shape shape, const json_t *before, const json_t *after)
{
    return compare(shape, before, after, false);
}

void fieldset_add(json_t *set, const json_t *more)
{
    obj_each_key(name, more) {
        if (!json_object_get(set, name))
            json_object_set_new(set, name, json_object());
        fieldset_add(json_object_get(set, name), json_object_get(more, name));
    }
}

static json_t *filter(const json_t *a, const json_t *b, bool in_b)
{
    json_t *set = json_object();
    obj_each_key(name, a) {
        if (!text_eq(name, SELF))
            graft(set, name, filter(json_object_get(a, name), json_object_get(b, name), in_b));
        else if (fieldset_has_self(b) == in_b)
            add_self(set);
    }
    return set;
}

json_t *fieldset_common(const json_t *a, const json_t *b)
{
    return filter(a, b, true);
}

json_t *fieldset_without(const json_t *a, const json_t *b)
{
    return filter(a, b, false);
}

json_t *fieldset_encode(const json_t *set)
{
    json_t *fields = json_object();
    obj_each_key(name, set)
        if (!text_eq(name, SELF) || json_object_size(set) > 1)
            json_object_set_new(fields, name, fieldset_encode(json_object_get(set, name)));
    return fields;
}

static json_t *decode(const json_t *fields, unsigned depth)
{
    if (!json_is_object(fields) || depth > SHAPE_DEPTH_MAX)
        return NULL;
    json_auto_t *set = json_object();
    if (depth && (json_object_size(fields) == 0 || fieldset_has_self(fields)))
        add_self(set);
    obj_each_key(name, fields) {
        if (text_eq(name, SELF))
            continue;
        bool named = name[0] && strchr("fkv", name[0]) && name[1] == ':';
        json_t *branch = named ? decode(json_object_get(fields, name), depth + 1) : NULL;
        if (!branch)
            return NULL;
        graft(set, name, branch);
    }
    return take(set);
}

json_t *fieldset_decode(const json_t *fields)
{
    return decode(fields, 0);
}

size_t fieldset_count(const json_t *set)
{
    size_t count = fieldset_has_self(set);
    obj_each_key(name, set)
        count += fieldset_count(json_object_get(set, name));
    return count;
}

static void write_step(struct buf *path, const char *name)
{
    const char *text = name + strlen("f:");
    if (name[0] == 'f') {
        buf_printf(path, ".%s", text);
        return;
    }
    json_auto_t *keys = name[0] == 'k' ? json_loads(text, 0, NULL) : NULL;
    if (!json_object_size(keys)) {
        buf_printf(path, "[=%s]", text);
        return;
    }
    char separator = '[';
    obj_each_key(key, keys) {
        buf_printf(path, "%c%s=", separator, key);
        obj_write(path, json_object_get(keys, key));
        separator = ',';
    }
    buf_add_char(path, ']');
}

static void list_paths(const json_t *set, struct buf *path, size_t limit, json_t *paths)
{
    size_t len = path->len;
    obj_each_key(name, set) {
        if (json_array_size(paths) == limit)
            return;
        if (text_eq(name, SELF)) {
            scoped(free_drop) char *text = xmemdup(buf_slice(path).data, MIN(len, SHOWN_PATH_MAX));
            json_array_append_new(paths, obj_text(text));
            continue;
        }
        write_step(path, name);
        list_paths(json_object_get(set, name), path, limit, paths);
        buf_truncate(path, len);
    }
}

json_t *fieldset_paths(const json_t *set, size_t limit)
{
    scoped(buf_fini) struct buf path = {0};
    json_t *paths = json_array();
    list_paths(set, &path, limit, paths);
    return paths;
}
