#include "cluster/remote.h"

#include "api/object.h"
#include "api/selector.h"
#include "base/alloc.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/uri.h"
#include "cluster/controller.h"
#include "cluster/local/replay.h"
#include "cluster/local/search.h"
#include "cluster/remote/caller.h"
#include "cluster/remote/informer.h"
#include "cluster/remote/mirror.h"
#include "cluster/remote/recorder.h"
#include "cluster/remote/write.h"

enum {
    RECOVERY_MS = 5000
};

struct remote_sync {
    struct cluster_sync sync;
    struct delay *delay;
    void (*done)(void *arg, const struct err *err);
    void *arg;
};

static void remote_free(struct cluster *cluster)
{
    struct remote *remote = remote_of(cluster);
    for (size_t kind = 0; kind < KIND_COUNT; kind++) {
        struct mirrored *mirrored = &remote->kinds[kind];
        informer_free(mirrored->informer);
        selector_free(mirrored->labels);
        map_fini(&mirrored->whole);
        map_clear(&mirrored->deleted, free);
    }
    delay_free(remote->recovery);
    recorder_free(remote->recorder);
    link_free(remote->link);
    caller_free(remote->caller);
    replay_fini(&remote->mirror);
    cluster_fini(cluster);
    store_close(remote->mirror.store);
    free(remote);
}

static uint64_t remote_version(const struct cluster *cluster)
{
    return store_version(local_of(cluster)->store);
}

/* Reads cannot fail, so whoever asked takes the object for absent. All passes are made again. */
static void note_failed_read(struct remote *remote, enum kind_id kind, const struct err *err)
{
    if (err->code == ERR_NOT_FOUND || delay_armed(remote->recovery))
        return;
    log_warn("cluster", "cannot read %s: %s", kind_get(kind)->plural, err->message);
    if (err->code != ERR_FORBIDDEN)
        delay_start(remote->recovery, RECOVERY_MS);
}

static void on_recovery(void *arg)
{
    controller_resync(arg);
}

static json_t *fetch(struct remote *remote, enum kind_id kind, const char *key)
{
    scoped(err_fini) struct err err = {0};
    json_t *object = mirror_fetch(remote, kind, key, &err);
    if (!object)
        note_failed_read(remote, kind, &err);
    return object;
}

static bool covers_key(const struct remote *remote, enum kind_id kind, const char *key)
{
    scoped(free_drop) char *ns = cluster_key_namespace(key);
    return mirror_covers(remote, kind, ns);
}

static bool is_partial(const struct remote *remote, enum kind_id kind, const char *key)
{
    return remote->kinds[kind].spec->on_demand && !map_get(&remote->kinds[kind].whole, key);
}

static json_t *remote_get(struct cluster *cluster, enum kind_id kind, const char *key)
{
    struct remote *remote = remote_of(cluster);
    const struct index_entry *entry = store_find(remote->mirror.store, kind, key);
    if (entry ? is_partial(remote, kind, key) : !covers_key(remote, kind, key))
        return fetch(remote, kind, key);
    return search_read(&remote->mirror, entry);
}

static bool remote_has(struct cluster *cluster, enum kind_id kind, const char *key)
{
    struct remote *remote = remote_of(cluster);
    if (covers_key(remote, kind, key))
        return store_find(remote->mirror.store, kind, key);
    json_auto_t *object = fetch(remote, kind, key);
    return object;
}

static void scan_server(struct remote *remote, const struct cluster_query *query,
                        cluster_visit_fn *visit, void *arg)
{
    scoped(buf_fini) struct buf path = {0};
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *label =
        query->label ? xasprintf("%s=%s", query->label, query->value ?: "") : NULL;
    link_add_path(&path, query->kind, query->ns, NULL);
    uri_add_query(&path, "labelSelector", label);
    json_auto_t *list = caller_call(remote->caller, "GET", path.data, NULL, &err);
    if (!list)
        note_failed_read(remote, query->kind, &err);
    obj_each(object, obj_get(list, "items")) {
        mirror_trim(query->kind, object);
        scoped(buf_fini) struct buf terms = {0}, bytes = {0};
        search_terms(&terms, object);
        obj_write(&bytes, object);
        const struct record record = {.terms = buf_slice(&terms), .bytes = buf_slice(&bytes)};
        scoped(free_drop) char *key =
            cluster_key(query->kind, obj_namespace(object), obj_name(object));
        const struct cluster_item item = {obj_namespace(object), obj_name(object), key,
                                          record.bytes};
        if (search_matches(query, key, &record) &&
            (!query->after || strcmp(key, query->after) > 0) && !visit(arg, &item))
            return;
    }
}

static bool add_key(void *keys, const struct cluster_item *item)
{
    json_array_append_new(keys, json_string(item->key));
    return true;
}

/* A visitor may read, and a read of such a kind may change the mirror, so this goes by keys. */
static void scan_on_demand(struct remote *remote, const struct cluster_query *query,
                           bool with_bytes, cluster_visit_fn *visit, void *arg)
{
    struct cluster *cluster = &remote->mirror.cluster;
    struct cluster_query by_index = *query;
    by_index.fields = NULL;
    json_auto_t *keys = json_array();
    search_scan(cluster, &by_index, false, add_key, keys);
    obj_each(text, keys) {
        const char *key = json_string_value(text);
        scoped(buf_fini) struct buf bytes = {0};
        if (with_bytes || query->fields) {
            json_auto_t *object = remote_get(cluster, query->kind, key);
            if (!object || !selector_matches_object(query->fields, object))
                continue;
            obj_write(&bytes, object);
        }
        scoped(free_drop) char *ns = cluster_key_namespace(key);
        if (!visit(arg, &(struct cluster_item){ns, cluster_key_name(key), key, buf_slice(&bytes)}))
            return;
    }
}

static void remote_scan(struct cluster *cluster, const struct cluster_query *query, bool with_bytes,
                        cluster_visit_fn *visit, void *arg)
{
    struct remote *remote = remote_of(cluster);
    if (!remote->caller) /* cluster_init reads the configuration */
        return;
    /* A scan of all namespaces is of those that are mirrored. */
    const struct remote_kind *spec = remote->kinds[query->kind].spec;
    if (!spec || (query->ns && *query->ns && !mirror_covers(remote, query->kind, query->ns)))
        scan_server(remote, query, visit, arg);
    else if (spec->on_demand)
        scan_on_demand(remote, query, with_bytes, visit, arg);
    else
        search_scan(cluster, query, with_bytes, visit, arg);
}

static void remote_sync_cancel(struct cluster_sync *handle)
{
    struct remote_sync *sync = container_of(handle, struct remote_sync, sync);
    delay_free(sync->delay);
    free(sync);
}

static void on_synced(void *arg)
{
    const struct remote_sync sync = *(struct remote_sync *)arg;
    remote_sync_cancel(arg);
    sync.done(sync.arg, NULL);
}

/* A write that was answered is on disk. */
static struct cluster_sync *remote_sync(struct cluster *cluster,
                                        void (*done)(void *arg, const struct err *err), void *arg)
{
    struct remote_sync *sync = xmalloc(sizeof *sync);
    *sync =
        (struct remote_sync){{cluster->ops}, delay_new(cluster->loop, on_synced, sync), done, arg};
    delay_start(sync->delay, 0);
    return &sync->sync;
}

static void remote_record(struct cluster *cluster, json_t *event)
{
    recorder_add(remote_of(cluster)->recorder, event);
}

static const struct cluster_ops remote_ops = {
    .free = remote_free,
    .version = remote_version,
    .get = remote_get,
    .has = remote_has,
    .scan = remote_scan,
    .create = remote_create,
    .update = remote_update,
    .update_status = remote_update_status,
    .delete = remote_delete,
    .record = remote_record,
    .sync = remote_sync,
    .sync_cancel = remote_sync_cancel,
    .watch_open = replay_open,
    .watch_next = replay_next,
    .watch_close = replay_close,
};

static void on_listed(struct remote *remote)
{
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        if (remote->kinds[kind].informer && !informer_has_listed(remote->kinds[kind].informer))
            return;
    remote->synced(remote->arg);
}

static bool start(struct remote *remote, const struct remote_access *access,
                  const struct remote_kind *kinds, size_t kind_count, struct err *err)
{
    remote->link = link_new(remote->mirror.cluster.loop, access, err);
    remote->caller = remote->link ? caller_new(remote->mirror.cluster.loop, access, err) : NULL;
    if (!remote->caller)
        return false;
    remote->recorder = recorder_new(remote->mirror.cluster.loop, remote->link);
    for (const struct remote_kind *spec = kinds; spec < kinds + kind_count; spec++) {
        struct mirrored *mirrored = &remote->kinds[spec->kind];
        mirrored->spec = spec;
        mirrored->labels = selector_parse(spec->labels, err);
        if (err->code)
            return false;
        mirrored->informer = informer_new(remote, spec, on_listed);
    }
    return true;
}

struct cluster *cluster_open_remote(uv_loop_t *loop, const struct remote_access *access,
                                    const struct remote_kind *kinds, size_t kind_count,
                                    void (*synced)(void *arg), void *arg, struct err *err)
{
    struct remote *remote = xcalloc(1, sizeof *remote);
    struct cluster *cluster = &remote->mirror.cluster;
    remote->synced = synced;
    remote->arg = arg;
    remote->mirror.store = store_open_memory(KIND_COUNT);
    remote->recovery = delay_new(loop, on_recovery, cluster);
    cluster_init(cluster, &remote_ops, loop);
    replay_init(&remote->mirror);
    if (start(remote, access, kinds, kind_count, err))
        return cluster;
    remote_free(cluster);
    return NULL;
}

bool cluster_is_remote(const struct cluster *cluster)
{
    return cluster->ops == &remote_ops;
}

const char *remote_problem(const struct cluster *cluster)
{
    const struct remote *remote = remote_of(cluster);
    for (size_t kind = 0; kind < KIND_COUNT; kind++) {
        const struct informer *informer = remote->kinds[kind].informer;
        if (informer && informer_problem(informer))
            return informer_problem(informer);
    }
    return NULL;
}

json_t *remote_call(struct cluster *cluster, const char *method, const char *path,
                    const json_t *body, struct err *err)
{
    return caller_call(remote_of(cluster)->caller, method, path, body, err);
}
