#include "api/managers.h"

#include "api/fieldset.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

#define ANCIENT "ancient-changes"

enum {
    UPDATERS_MAX = 10 /* as in Kubernetes */
};

json_t *manager_fields(const json_t *entry)
{
    return obj_get(entry, "fieldsV1");
}

void manager_set_fields(json_t *entry, json_t *set)
{
    obj_set(entry, "fieldsV1", set);
}

static const char *text_of(const json_t *entry, const char *key)
{
    return obj_str(entry, key) ?: "";
}

static bool is_update(const json_t *entry)
{
    return text_eq(obj_str(entry, "operation"), "Update");
}

static json_t *entry_new(const char *manager, bool update, const char *api_version,
                         const char *subresource)
{
    return json_pack("{s:s, s:s, s:s, s:s*, s:s, s:{}}", "manager", manager, "operation",
                     update ? "Update" : "Apply", "apiVersion", api_version, "subresource",
                     text_empty(subresource) ? NULL : subresource, "fieldsType", "FieldsV1",
                     "fieldsV1");
}

static json_t *decode_entry(const json_t *given)
{
    int64_t ms;
    const char *time = obj_str(given, "time");
    if ((!is_update(given) && !text_eq(obj_str(given, "operation"), "Apply")) ||
        !text_eq(obj_str(given, "fieldsType"), "FieldsV1") || !*text_of(given, "apiVersion") ||
        strlen(text_of(given, "manager")) > AUTHOR_NAME_MAX || (time && !time_parse(time, &ms)))
        return NULL;
    json_t *set = manager_fields(given) ? fieldset_decode(manager_fields(given)) : json_object();
    if (!set)
        return NULL;
    json_t *entry = entry_new(text_of(given, "manager"), is_update(given),
                              text_of(given, "apiVersion"), text_of(given, "subresource"));
    obj_set_str(entry, "time", time);
    manager_set_fields(entry, set);
    return entry;
}

json_t *managers_decode(const json_t *managed_fields)
{
    json_auto_t *managers = json_array();
    obj_each(given, managed_fields)
        if (json_array_append_new(managers, decode_entry(given)) != 0)
            return NULL;
    return take(managers);
}

json_t *managers_ensure(json_t *managers, const struct kind *kind, const struct author *author)
{
    obj_each(entry, managers)
        if (text_eq(text_of(entry, "manager"), author->name) &&
            is_update(entry) == !author->manifest &&
            text_eq(text_of(entry, "subresource"), author->subresource ?: ""))
            return entry;
    json_t *entry =
        entry_new(author->name, !author->manifest, kind->api_version, author->subresource);
    json_array_append_new(managers, entry);
    return entry;
}

static int compare_entries(const void *a, const void *b)
{
    static const char *const keys[] = {"operation", "time", "manager", "subresource"};
    int order = 0;
    for (size_t i = 0; i < countof(keys) && order == 0; i++)
        order =
            strcmp(text_of(*(json_t *const *)a, keys[i]), text_of(*(json_t *const *)b, keys[i]));
    return order;
}

/* Copies of the entries that own something. */
static json_t *sorted(const json_t *managers)
{
    size_t count = 0;
    json_t **entries = xcalloc(json_array_size(managers) + 1, sizeof(json_t *));
    obj_each(entry, managers)
        if (json_object_size(manager_fields(entry)))
            entries[count++] = entry;
    qsort(entries, count, sizeof(json_t *), compare_entries);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_deep_copy(entries[i]));
    free(entries);
    return list;
}

json_t *managers_encode(const json_t *managers)
{
    json_auto_t *entries = sorted(managers), *list = json_array();
    json_t *ancient = NULL;
    obj_each(entry, entries) {
        /* Updates come last, the oldest first. */
        size_t left = json_array_size(entries) - entry_index;
        if (ancient && left >= UPDATERS_MAX) {
            fieldset_add(manager_fields(ancient), manager_fields(entry));
            continue;
        }
        if (is_update(entry) && left > UPDATERS_MAX) {
            ancient = entry;
            obj_set_str(ancient, "manager", ANCIENT);
            obj_set(ancient, "subresource", NULL);
        }
        json_array_append(list, entry);
    }
    obj_each(entry, list)
        manager_set_fields(entry, fieldset_encode(manager_fields(entry)));
    return json_array_size(list) ? take(list) : NULL;
}

char *manager_describe(const json_t *entry)
{
    struct buf text = {0};
    buf_printf(&text, "\"%s\"", text_of(entry, "manager"));
    if (obj_get(entry, "subresource"))
        buf_printf(&text, " with subresource \"%s\"", text_of(entry, "subresource"));
    if (is_update(entry))
        buf_printf(&text, " using %s", text_of(entry, "apiVersion"));
    return buf_take(&text);
}
