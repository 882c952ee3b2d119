#include "cli/files/three_way.h"

#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"

/* Go escapes these in JSON, and kubectl compares the annotation as text. */
static char *dump_as_go(const json_t *value)
{
    static const struct {
        const char *plain, *escaped;
    } escapes[] = {
        {"<", "\\u003c"},
        {">", "\\u003e"},
        {"&", "\\u0026"},
        {"\xe2\x80\xa8", "\\u2028"},
        {"\xe2\x80\xa9", "\\u2029"},
    };
    scoped(free_drop) char *text = obj_dump(value);
    struct buf out = {0};
    for (const char *c = text; *c;) {
        size_t i = 0;
        while (i < countof(escapes) &&
               !slice_has_prefix((struct slice){c, strnlen(c, 3)}, slice_of(escapes[i].plain)))
            i++;
        if (i == countof(escapes)) {
            buf_add_char(&out, *c++);
        } else {
            buf_add_text(&out, escapes[i].escaped);
            c += strlen(escapes[i].plain);
        }
    }
    buf_add_char(&out, '\n');
    return buf_take(&out);
}

json_t *three_way_annotate(const json_t *manifest)
{
    json_t *object = json_deep_copy(manifest);
    /* Annotations of the wrong type are left for the server to refuse. */
    if (obj_get(object, "metadata.annotations") && !json_is_object(obj_annotations(object)))
        return object;
    json_t *annotations = obj_ensure(object, "metadata.annotations");
    json_object_del(annotations, ANNOTATION_LAST_APPLIED);
    scoped(free_drop) char *text = dump_as_go(object);
    json_object_set_new(annotations, ANNOTATION_LAST_APPLIED, json_string(text));
    return object;
}

/* The three versions of one value. `last` and `live` may be NULL. */
struct versions {
    const json_t *last, *live, *wanted;
};

static json_t *merge(const struct field *field, struct versions v);

/* Kubernetes' retainKeys: the members of these exclude each other, so a change to one drops those
 * that the server filled in for the other. */
static bool is_union(const struct field *field)
{
    return field && (text_eq(field->name, "strategy") || text_eq(field->name, "volumes"));
}

static json_t *merge_object(const struct field *field, struct versions v)
{
    bool keep_others = json_is_object(v.live) && !(is_union(field) && !obj_equal(v.last, v.wanted));
    json_t *merged = keep_others ? json_copy((json_t *)v.live) : json_object();
    obj_each_key(key, v.last)
        json_object_del(merged, key);
    const struct field *members = field && !(field->flags & FIELD_MAP) ? field->fields : NULL;
    obj_each_key(key, v.wanted) {
        struct versions member = {json_object_get(v.last, key), json_object_get(v.live, key),
                                  json_object_get(v.wanted, key)};
        if (json_is_null(member.wanted))
            json_object_del(merged, key);
        else
            json_object_set_new(merged, key, merge(schema_find(members, key), member));
    }
    return merged;
}

static const json_t *key_of(const struct field *field, const json_t *item)
{
    return field->merge_key ? json_object_get(item, field->merge_key) : item;
}

static const json_t *find_item(const struct field *field, const json_t *list, const json_t *like)
{
    obj_each(item, list)
        if (obj_equal(key_of(field, item), key_of(field, like)))
            return item;
    return NULL;
}

/* One port over TCP and over UDP has one key twice. Such a list can only be replaced. */
static bool has_distinct_keys(const struct field *field, const json_t *list)
{
    obj_each(item, list)
        if (!key_of(field, item) || find_item(field, list, item) != item)
            return false;
    return true;
}

/* The manifest's items come in its order. Someone else's item follows the one that it followed. */
static json_t *merge_list(const struct field *field, struct versions v)
{
    json_t *merged = json_array();
    obj_each(item, v.wanted) {
        struct versions one = {find_item(field, v.last, item), find_item(field, v.live, item),
                               item};
        json_array_append_new(merged, merge(field, one));
    }
    size_t at = 0;
    obj_each(item, v.live) {
        const json_t *kept = find_item(field, merged, item);
        if (!kept && !find_item(field, v.last, item))
            json_array_insert(merged, at++, item);
        obj_each(other, merged)
            if (other == kept)
                at = other_index + 1;
    }
    return merged;
}

static json_t *merge(const struct field *field, struct versions v)
{
    if (json_is_object(v.wanted))
        return merge_object(field, v);
    if (json_is_array(v.wanted) && field && (field->merge_key || field->flags & FIELD_MERGE) &&
        has_distinct_keys(field, v.wanted) && has_distinct_keys(field, v.live))
        return merge_list(field, v);
    return json_deep_copy(v.wanted);
}

static json_t *difference(const json_t *from, const json_t *to)
{
    json_t *patch = json_object();
    obj_each_key(key, from)
        if (!json_object_get(to, key))
            json_object_set_new(patch, key, json_null());
    obj_each_key(key, to) {
        const json_t *old = json_object_get(from, key), *new = json_object_get(to, key);
        if (!obj_equal(old, new))
            json_object_set_new(patch, key,
                                json_is_object(old) && json_is_object(new) ? difference(old, new)
                                                                           : json_deep_copy(new));
    }
    return patch;
}

json_t *three_way_patch(const struct field *schema, const json_t *live, const json_t *annotated)
{
    /* An annotation that cannot be read counts as none, so that nothing is removed. */
    scoped(err_fini) struct err ignored = {0};
    json_auto_t *last =
        obj_parse(slice_of(obj_annotation(live, ANNOTATION_LAST_APPLIED)), &ignored);
    const struct field root = {.name = "", .fields = schema};
    json_auto_t *merged = merge_object(&root, (struct versions){last, live, annotated});
    return difference(live, merged);
}
