#include "cluster/local.h"

#include "base/alloc.h"
#include "base/json_tree.h"
#include "cluster/local/collector.h"
#include "cluster/local/replay.h"
#include "cluster/local/search.h"
#include "cluster/local/trees.h"
#include "cluster/local/upkeep.h"
#include "cluster/local/write.h"

struct local_sync {
    struct cluster_sync sync;
    struct writer_sync *pending;
    void (*done)(void *arg, const struct err *err);
    void *arg;
};

static void local_free(struct cluster *cluster)
{
    struct local *local = local_of(cluster);
    upkeep_free(local->upkeep);
    collector_free(local->collector);
    replay_fini(local);
    cluster_fini(cluster);
    trees_free(local->trees);
    store_close(local->store);
    free(local);
}

static uint64_t local_version(const struct cluster *cluster)
{
    return store_version(local_of(cluster)->store);
}

static json_t *local_peek(struct cluster *cluster, enum kind_id kind, const char *key)
{
    struct local *local = local_of(cluster);
    return trees_read(local->trees, local->store, store_find(local->store, kind, key));
}

static json_t *local_get(struct cluster *cluster, enum kind_id kind, const char *key)
{
    json_auto_t *shared = local_peek(cluster, kind, key);
    return obj_copy(shared);
}

static bool local_has(struct cluster *cluster, enum kind_id kind, const char *key)
{
    return store_find(local_of(cluster)->store, kind, key);
}

static void on_synced(void *arg, const struct err *err)
{
    scoped(free_drop) struct local_sync *sync = arg;
    sync->done(sync->arg, err);
}

static struct cluster_sync *local_sync(struct cluster *cluster,
                                       void (*done)(void *arg, const struct err *err), void *arg)
{
    struct local_sync *sync = xmalloc(sizeof *sync);
    *sync = (struct local_sync){.sync = {cluster->ops}, .done = done, .arg = arg};
    sync->pending = writer_sync(local_of(cluster)->store->writer, on_synced, sync);
    return &sync->sync;
}

static void local_sync_cancel(struct cluster_sync *handle)
{
    struct local_sync *sync = container_of(handle, struct local_sync, sync);
    writer_sync_cancel(sync->pending);
    free(sync);
}

static const struct cluster_ops local_ops = {
    .free = local_free,
    .version = local_version,
    .get = local_get,
    .peek = local_peek,
    .has = local_has,
    .scan = search_scan,
    .create = write_create,
    .update = write_update,
    .update_status = write_status,
    .delete = write_delete,
    .sync = local_sync,
    .sync_cancel = local_sync_cancel,
    .watch_open = replay_open,
    .watch_next = replay_next,
    .watch_close = replay_close,
};

static struct store *open_store(uv_loop_t *loop, const char *path, struct err *err)
{
    char *names[KIND_COUNT];
    for (size_t id = 0; id < KIND_COUNT; id++)
        names[id] = xasprintf("%s/%s", kind_get(id)->group, kind_get(id)->plural);
    struct store *store = store_open(loop, path, (const char *const *)names, KIND_COUNT, err);
    for (size_t id = 0; id < KIND_COUNT; id++)
        free(names[id]);
    return store;
}

struct cluster *cluster_open_local(uv_loop_t *loop, const char *path, struct err *err)
{
    struct store *store = open_store(loop, path, err);
    if (!store)
        return NULL;
    struct local *local = xcalloc(1, sizeof *local);
    local->store = store;
    local->trees = trees_new(loop);
    cluster_init(&local->cluster, &local_ops, loop);
    replay_init(local);
    local->collector = collector_new(local);
    local->upkeep = upkeep_new(local, err);
    if (local->upkeep)
        return &local->cluster;
    local_free(&local->cluster);
    return NULL;
}
