#include "cluster/event.h"

#include <inttypes.h>

#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "cluster/backend.h"

enum {
    MESSAGE_MAX = 1024,
    NAME_PREFIX_MAX = 200,
};

static uint64_t hash_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3; /* FNV-1a */
    while (*text++);
    return hash;
}

/* The same occurrence always gets the same name, which is all that finding a repeat takes. */
static char *event_name(const json_t *object, const char *reason, const char *message)
{
    uint64_t hash = 0xcbf29ce484222325;
    hash = hash_text(hash_text(hash_text(hash, obj_uid(object)), reason), message);
    const char *name = obj_name(object);
    size_t len = strnlen(name, NAME_PREFIX_MAX);
    while (len && strchr(".-", name[len - 1]))
        len--;
    return xasprintf("%.*s.%016" PRIx64, (int)len, name, hash);
}

static json_t *object_reference(const json_t *object)
{
    return json_pack("{s:s*, s:s*, s:s*, s:s, s:s}", "apiVersion", obj_str(object, "apiVersion"),
                     "kind", obj_str(object, "kind"), "namespace",
                     obj_str(object, "metadata.namespace"), "name", obj_name(object), "uid",
                     obj_uid(object));
}

void cluster_event_record(struct cluster *cluster, const char *component, const json_t *object,
                          const char *type, const char *reason, const char *message)
{
    scoped(free_drop) char *text = xmemdup(message, strnlen(message, MESSAGE_MAX));
    scoped(free_drop) char *name = event_name(object, reason, text);
    const char *ns = obj_str(object, "metadata.namespace") ?: "default";
    struct time_text now = time_format(cluster_now_ms(cluster));

    json_auto_t *event = cluster->ops->record ? NULL : cluster_get(cluster, KIND_EVENT, ns, name);
    bool repeat = event;
    if (!repeat) {
        event = obj_new(KIND_EVENT, ns, name);
        obj_set(event, "involvedObject", object_reference(object));
        obj_set_str(event, "type", type);
        obj_set_str(event, "reason", reason);
        obj_set_str(event, "message", text);
        obj_set_str(event, "source.component", component);
        obj_set_str(event, "firstTimestamp", now.text);
    }
    obj_set_str(event, "lastTimestamp", now.text);
    obj_set(event, "count", json_integer(obj_int(event, "count", 0) + 1));

    scoped(err_fini) struct err err = {0};
    if (cluster->ops->record)
        cluster->ops->record(cluster, event);
    else
        json_decref(
            (repeat ? cluster_update : cluster_create)(cluster, KIND_EVENT, event, NULL, &err));
}
