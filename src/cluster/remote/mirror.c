#include "cluster/remote/mirror.h"

#include <assert.h>

#include "api/eventing_keys.h"
#include "api/keys.h"
#include "api/object.h"
#include "api/selector.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/local/replay.h"
#include "cluster/local/search.h"
#include "cluster/remote/caller.h"

int64_t mirror_version(const json_t *object)
{
    int64_t version = 0;
    text_to_i64(obj_resource_version(object), 0, INT64_MAX, &version);
    return version;
}

void mirror_trim(enum kind_id kind, json_t *object)
{
    obj_set_str(object, "apiVersion", kind_get(kind)->api_version);
    obj_set_str(object, "kind", kind_get(kind)->name);
    obj_set(object, "metadata.managedFields", NULL);
}

bool mirror_covers(const struct remote *remote, enum kind_id kind, const char *ns)
{
    const struct remote_kind *spec = remote->kinds[kind].spec;
    return spec && (!spec->ns || text_eq(spec->ns, ns));
}

static char *key_of(enum kind_id kind, const json_t *object)
{
    return cluster_key(kind, obj_namespace(object), obj_name(object));
}

static json_t *read_known(struct remote *remote, enum kind_id kind, const char *key)
{
    return search_read(&remote->mirror, store_find(remote->mirror.store, kind, key));
}

/* `after` is NULL for a removal. Subscribers get both trees, so nobody may edit them later. */
static void change(struct remote *remote, enum kind_id kind, const char *key, json_t *before,
                   json_t *after, bool announce)
{
    const json_t *object = after ?: before;
    scoped(buf_fini) struct buf terms = {0}, bytes = {0};
    scoped(err_fini) struct err err = {0};
    search_terms(&terms, object);
    obj_write(&bytes, object);
    const struct store_write write = {
        kind, key, obj_uid(object), buf_slice(&terms), buf_slice(&bytes), !after};
    bool stored = store_write(remote->mirror.store, &write, &err);
    assert(stored); /* only a disk refuses */
    if (!after)
        map_remove(&remote->kinds[kind].whole, key);
    if (announce)
        cluster_publish(&remote->mirror.cluster, kind, before, after);
    replay_wake(&remote->mirror, kind);
}

static void put(struct remote *remote, enum kind_id kind, json_t *object, bool whole)
{
    struct mirrored *mirrored = &remote->kinds[kind];
    scoped(free_drop) char *key = key_of(kind, object);
    json_auto_t *old = read_known(remote, kind, key);
    bool fills = whole && mirrored->spec->on_demand && !map_get(&mirrored->whole, key);
    int64_t lead = mirror_version(object) - mirror_version(old);
    if (text_eq(map_get(&mirrored->deleted, key), obj_uid(object)) ||
        (old && (lead < 0 || (lead == 0 && !fills))))
        return;
    bool matches = selector_matches(mirrored->labels, obj_labels(object));
    if (old && (!matches || !text_eq(obj_uid(old), obj_uid(object)))) {
        change(remote, kind, key, old, NULL, true);
        json_decref(take(old));
    }
    if (!matches)
        return;
    if (whole && mirrored->spec->on_demand)
        map_put(&mirrored->whole, key, mirrored);
    change(remote, kind, key, old, object, !old || lead > 0);
}

void mirror_put(struct remote *remote, enum kind_id kind, const json_t *object)
{
    json_auto_t *copy =
        mirror_covers(remote, kind, obj_namespace(object)) ? json_deep_copy(object) : NULL;
    if (copy)
        put(remote, kind, copy, true);
}

void mirror_forget(struct remote *remote, enum kind_id kind, const char *key, const char *uid)
{
    json_auto_t *old = read_known(remote, kind, key);
    if (!old || !text_eq(obj_uid(old), uid))
        return;
    free(map_remove(&remote->kinds[kind].deleted, key));
    map_put(&remote->kinds[kind].deleted, key, xstrdup(uid));
    change(remote, kind, key, old, NULL, true);
}

json_t *mirror_fetch(struct remote *remote, enum kind_id kind, const char *key, struct err *err)
{
    scoped(free_drop) char *ns = cluster_key_namespace(key);
    if (!*cluster_key_name(key) || (kind_get(kind)->namespaced && !*ns)) {
        err_set(err, ERR_NOT_FOUND, "a %s needs a name", kind_get(kind)->name);
        return NULL;
    }
    scoped(buf_fini) struct buf path = {0};
    link_add_path(&path, kind, ns, cluster_key_name(key));
    json_t *object = caller_call(remote->caller, "GET", path.data, NULL, err);
    if (object) {
        mirror_trim(kind, object);
        mirror_put(remote, kind, object);
    }
    return object;
}

bool mirror_observe(struct remote *remote, enum kind_id kind, json_t *object, struct err *err)
{
    const struct mirrored *mirrored = &remote->kinds[kind];
    mirror_trim(kind, object);
    if (!mirrored->spec->on_demand) {
        put(remote, kind, object, true);
        return true;
    }
    scoped(free_drop) char *key = key_of(kind, object);
    const char *ns = obj_namespace(object);
    if (!map_get(&mirrored->whole, key) && !text_eq(ns, SYSTEM_NAMESPACE) &&
        !text_eq(ns, EVENTING_NAMESPACE)) {
        obj_set(object, "metadata.annotations", NULL); /* kubectl keeps a Secret's data there */
        put(remote, kind, object, false);
        return true;
    }
    json_auto_t *old = read_known(remote, kind, key);
    if (old && mirror_version(old) >= mirror_version(object))
        return true;
    json_auto_t *fetched = mirror_fetch(remote, kind, key, err);
    if (!fetched && err->code != ERR_NOT_FOUND)
        return false;
    err_fini(err); /* the watch will tell of its end */
    return true;
}

void mirror_observe_gone(struct remote *remote, enum kind_id kind, const json_t *object)
{
    struct map *deleted = &remote->kinds[kind].deleted;
    scoped(free_drop) char *key = key_of(kind, object);
    if (text_eq(map_get(deleted, key), obj_uid(object)))
        free(map_remove(deleted, key));
    json_auto_t *old = read_known(remote, kind, key);
    if (old && mirror_version(old) <= mirror_version(object))
        change(remote, kind, key, old, NULL, true);
}

void mirror_sweep(struct remote *remote, enum kind_id kind, const struct map *listed,
                  int64_t version)
{
    map_foreach(entry, &remote->kinds[kind].deleted)
        if (!map_get(listed, entry->key))
            free(map_remove(&remote->kinds[kind].deleted, entry->key));
    /* Announcing a change may read, and so write, the mirror. */
    json_auto_t *absent = json_array();
    map_foreach(entry, &remote->mirror.store->index.kinds[kind])
        if (!map_get(listed, entry->key))
            json_array_append_new(absent, json_string(entry->key));
    obj_each(key, absent) {
        json_auto_t *old = read_known(remote, kind, json_string_value(key));
        if (old && mirror_version(old) <= version)
            change(remote, kind, json_string_value(key), old, NULL, true);
    }
}
