#include "node/spec/downward.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* One `key="value"` line for each, sorted, without a last line end. */
static void add_pairs(struct buf *out, const json_t *map)
{
    scoped(free_drop) const char **keys = xcalloc(json_object_size(map) + 1, sizeof *keys);
    size_t count = 0;
    obj_each_key(key, map)
        keys[count++] = key;
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) {
        buf_printf(out, "%s%s=", i ? "\n" : "", keys[i]);
        obj_write(out, json_object_get(map, keys[i]));
    }
}

/* "metadata.labels", or "metadata.labels['key']"; the same for annotations. */
static bool add_map_field(struct buf *out, const json_t *plan, const char *path)
{
    struct slice subscript = slice_of(path);
    scoped(free_drop) char *field = slice_dup(slice_cut(&subscript, '['));
    if (!text_eq(field, "metadata.labels") && !text_eq(field, "metadata.annotations"))
        return false;
    const json_t *map = obj_get(obj_get(plan, "template"), field);
    if (text_eq(field, path)) {
        add_pairs(out, map);
        return true;
    }
    if (subscript.len < 3 || subscript.data[0] != '\'' || !text_has_suffix(path, "']"))
        return false;
    const json_t *value = json_object_getn(map, subscript.data + 1, subscript.len - 3);
    buf_add_text(out, json_string_value(value) ?: "");
    return true;
}

static bool add_field(struct buf *out, const json_t *plan, const struct pod_identity *pod,
                      const char *path, struct err *err)
{
    const struct {
        const char *path, *value;
    } fields[] = {
        {"metadata.name", pod->name},
        {"metadata.namespace", obj_str(plan, "namespace")},
        {"metadata.uid", pod->uid},
        {"spec.nodeName", obj_str(plan, "node.metadata.name") ?: ""},
        {"spec.serviceAccountName", spec_service_account(plan_spec(plan))},
        {"status.hostIP", pod->host_ip},
        {"status.hostIPs", pod->host_ip},
        {"status.podIP", pod->ip},
        {"status.podIPs", pod->ip},
    };
    for (size_t i = 0; i < countof(fields); i++) {
        if (!text_eq(fields[i].path, path))
            continue;
        if (!fields[i].value)
            return err_set(err, ERR_UNAVAILABLE, "%s is not known yet", path);
        buf_add_text(out, fields[i].value);
        return true;
    }
    return add_map_field(out, plan, path) ||
           err_set(err, ERR_INVALID, "unsupported fieldPath \"%s\"", path);
}

static const json_t *named_container(const json_t *spec, const char *name)
{
    spec_each_container(container, spec)
        if (text_eq(obj_str(container, "name"), name))
            return container;
    return NULL;
}

static bool add_resource(struct buf *out, const json_t *plan, const json_t *container,
                         const json_t *ref, struct err *err)
{
    const char *name = obj_str(ref, "containerName");
    if (!text_empty(name))
        container = named_container(plan_spec(plan), name);
    if (!container)
        return err_set(err, ERR_INVALID, "resourceFieldRef names no container of this pod");

    const char *field = obj_str(ref, "resource") ?: "";
    bool limit = text_has_prefix(field, "limits.");
    if (!limit && !text_has_prefix(field, "requests."))
        return err_set(err, ERR_INVALID, "unsupported container resource \"%s\"", field);
    const char *resource = strchr(field, '.') + 1;

    int64_t milli =
        limit ? spec_limit_milli(container, resource) : spec_request_milli(container, resource);
    if (limit && milli == 0) /* with no limit, the machine is the limit */
        milli = spec_milli(json_object_get(obj_get(plan, "node.status.allocatable"), resource));
    int64_t divisor = spec_milli(obj_get(ref, "divisor")) ?: 1000;
    buf_printf(out, "%" PRId64, milli / divisor + (milli % divisor != 0));
    return true;
}

bool downward_value(const json_t *plan, const struct pod_identity *pod, const json_t *container,
                    const json_t *source, struct buf *out, struct err *err)
{
    const json_t *resource = obj_get(source, "resourceFieldRef");
    if (resource)
        return add_resource(out, plan, container, resource, err);
    return add_field(out, plan, pod, obj_str(source, "fieldRef.fieldPath") ?: "", err);
}
