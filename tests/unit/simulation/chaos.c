#include "simulation/chaos.h"

#include <sys/types.h>

#include "base/alloc.h"
#include "base/json.h"
#include "cluster/alarm.h"
#include "cluster/backend.h"
#include "cluster/feed.h"
#include "seed.h"

enum {
    TICK_MS = 50,
    SLICE_STEP_NS = 1500000,
};

enum verb {
    CREATE,
    UPDATE,
    UPDATE_STATUS,
    DELETE,
};

enum fate {
    REFUSED,
    CONFLICTED,
    ANSWER_LOST,
    SENT_TWICE,
    LATE,
    FATES_WITH_LUCK = 16, /* the others succeed */
};

static _Thread_local struct chaos {
    struct cluster *cluster;
    const struct cluster_ops *real;
    struct cluster_ops ops;
    struct seed seed;
    struct alarm *tick;
    bool storm;
    size_t faults;
    int64_t clock_ns;
    json_t *held[KIND_COUNT]; /* notices, in order */
    json_t *stale, *late;     /* notices to repeat, and writes on their way */
} chaos;

static size_t below(size_t bound)
{
    return seed_below(&chaos.seed, bound);
}

int64_t __real_clock_mono_ns(void);
int64_t __wrap_clock_mono_ns(void)
{
    return chaos.cluster ? chaos.clock_ns += below(SLICE_STEP_NS) : __real_clock_mono_ns();
}

ssize_t __wrap_getrandom(void *out, size_t size, unsigned flags)
{
    /* Beyond every run's seed, or the UIDs of a new world would come again in its run. */
    static _Thread_local struct seed between_runs = {UINT64_C(1) << 32};
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = seed_below(chaos.cluster ? &chaos.seed : &between_runs, 256);
    return size;
}

void __real_feed_post(struct feed *feed, enum kind_id kind, json_t *before, json_t *after);

static void post(const json_t *notice)
{
    __real_feed_post(chaos.cluster->feed, obj_int(notice, "kind", 0), obj_get(notice, "before"),
                     obj_get(notice, "after"));
}

void __wrap_feed_post(struct feed *feed, enum kind_id kind, json_t *before, json_t *after)
{
    if (!chaos.storm) {
        __real_feed_post(feed, kind, before, after);
        return;
    }
    json_auto_t *notice =
        json_pack("{s:i, s:O*, s:O*}", "kind", kind, "before", before, "after", after);
    if (json_array_size(chaos.held[kind]) || below(4) == 0)
        json_array_append(chaos.held[kind], notice);
    else
        post(notice);
    if (below(8) == 0)
        json_array_append(chaos.stale, notice);
}

static json_t *perform(const json_t *write, struct err *err)
{
    const struct cluster_ops *ops = chaos.real;
    const struct cluster_options options = {.propagation = obj_int(write, "propagation", 0),
                                            .if_uid = obj_str(write, "uid"),
                                            .if_version = obj_str(write, "version")};
    enum kind_id kind = obj_int(write, "kind", 0);
    const json_t *object = obj_get(write, "object");
    switch (obj_int(write, "verb", 0)) {
    case CREATE:
        return ops->create(chaos.cluster, kind, object, &options, err);
    case UPDATE:
        return ops->update(chaos.cluster, kind, object, &options, err);
    case UPDATE_STATUS:
        return ops->update_status(chaos.cluster, kind, object, &options, err);
    default:
        return ops->delete (chaos.cluster, kind, obj_str(object, "ns"), obj_str(object, "name"),
                            &options, err);
    }
}

static void perform_unheard(const json_t *write)
{
    scoped(err_fini) struct err lost = {0};
    json_decref(perform(write, &lost));
}

static json_t *suffer(enum verb verb, enum kind_id kind, const json_t *object,
                      const struct cluster_options *options, struct err *err)
{
    json_auto_t *write =
        json_pack("{s:i, s:i, s:o, s:i, s:s*, s:s*}", "verb", verb, "kind", kind, "object",
                  json_deep_copy(object), "propagation", options->propagation, "uid",
                  options->if_uid, "version", options->if_version);
    enum fate fate = below(FATES_WITH_LUCK);
    chaos.faults += fate <= LATE;
    if (fate == ANSWER_LOST || fate == SENT_TWICE)
        perform_unheard(write);
    if (fate == SENT_TWICE || fate > LATE)
        return perform(write, err);
    if (fate == LATE)
        json_array_append(chaos.late, write);
    err_set(err, fate == CONFLICTED ? ERR_CONFLICT : ERR_UNAVAILABLE, "a simulated fault");
    return NULL;
}

static bool spared(const struct cluster_options *options)
{
    return !chaos.storm || options->user;
}

static json_t *create(struct cluster *cluster, enum kind_id kind, const json_t *object,
                      const struct cluster_options *options, struct err *err)
{
    return spared(options) ? chaos.real->create(cluster, kind, object, options, err)
                           : suffer(CREATE, kind, object, options, err);
}

static json_t *update(struct cluster *cluster, enum kind_id kind, const json_t *object,
                      const struct cluster_options *options, struct err *err)
{
    return spared(options) ? chaos.real->update(cluster, kind, object, options, err)
                           : suffer(UPDATE, kind, object, options, err);
}

static json_t *update_status(struct cluster *cluster, enum kind_id kind, const json_t *object,
                             const struct cluster_options *options, struct err *err)
{
    return spared(options) ? chaos.real->update_status(cluster, kind, object, options, err)
                           : suffer(UPDATE_STATUS, kind, object, options, err);
}

static json_t *delete_object(struct cluster *cluster, enum kind_id kind, const char *ns,
                             const char *name, const struct cluster_options *options,
                             struct err *err)
{
    json_auto_t *key = json_pack("{s:s*, s:s*}", "ns", ns, "name", name);
    return spared(options) ? chaos.real->delete (cluster, kind, ns, name, options, err)
                           : suffer(DELETE, kind, key, options, err);
}

/* The real disk answers in its own time, which no seed repeats. */
struct slow_sync {
    struct cluster_sync handle;
    struct alarm *alarm;
    void (*done)(void *arg, const struct err *err);
    void *arg;
};

static void sync_cancel(struct cluster_sync *handle)
{
    struct slow_sync *sync = container_of(handle, struct slow_sync, handle);
    alarm_free(sync->alarm);
    free(sync);
}

static void on_synced(void *arg)
{
    const struct slow_sync sync = *(struct slow_sync *)arg;
    sync_cancel(arg);
    scoped(err_fini) struct err err = {0};
    err_set(&err, ERR_SYSTEM, "a simulated fault");
    sync.done(sync.arg, chaos.storm && below(4) == 0 ? &err : NULL);
}

static struct cluster_sync *sync_slowly(struct cluster *cluster,
                                        void (*done)(void *arg, const struct err *err), void *arg)
{
    struct slow_sync *sync = xmalloc(sizeof *sync);
    *sync = (struct slow_sync){{&chaos.ops}, alarm_new(cluster, on_synced, sync), done, arg};
    alarm_start(sync->alarm, chaos.storm ? below(300) : 0);
    return &sync->handle;
}

/* Hands on some of `list`, or after a storm all. */
static void release(json_t *list, bool in_order, void (*arrive)(const json_t *item))
{
    while (json_array_size(list) && (!chaos.storm || below(2) == 0)) {
        size_t at = in_order ? 0 : below(json_array_size(list));
        json_auto_t *item = json_incref(json_array_get(list, at));
        json_array_remove(list, at);
        arrive(item);
    }
}

static void on_tick(void *arg)
{
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        release(chaos.held[kind], true, post);
    release(chaos.late, false, perform_unheard);
    release(chaos.stale, false, post);
    if (chaos.storm)
        alarm_start(chaos.tick, TICK_MS);
}

void chaos_set_storm(bool storm)
{
    chaos.storm = storm;
    on_tick(NULL);
}

void chaos_start(struct cluster *cluster, uint32_t seed)
{
    chaos = (struct chaos){cluster, cluster->ops, *cluster->ops, seed_new(seed),
                           alarm_new(cluster, on_tick, NULL)};
    chaos.ops.create = create;
    chaos.ops.update = update;
    chaos.ops.update_status = update_status;
    chaos.ops.delete = delete_object;
    chaos.ops.sync = sync_slowly;
    chaos.ops.sync_cancel = sync_cancel;
    cluster->ops = &chaos.ops;
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        chaos.held[kind] = json_array();
    chaos.stale = json_array();
    chaos.late = json_array();
}

size_t chaos_stop(void)
{
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        json_decref(chaos.held[kind]);
    json_decref(chaos.stale);
    json_decref(chaos.late);
    alarm_free(chaos.tick);
    take(chaos.cluster)->ops = chaos.real;
    return chaos.faults;
}
