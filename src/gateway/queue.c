/* A queue's life, its lock and its limits. Hooks run after the lock is released, since they may
 * call back in. */
#include "gateway/queue.h"

#include <assert.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "gateway/queue_private.h"
#include "telemetry/meter.h"

enum {
    KEY_SIZE = 63 + 1 + 253 + 1, /* the longest namespace and name */
};

static const char *revision_of(const struct queue *queue)
{
    return queue->key + strlen(queue->ns) + 1;
}

void queue_hold_begin(struct hold *hold, struct queue *queue)
{
    *hold = (struct hold){.queue = queue};
    list_init(&hold->drained);
    pthread_mutex_lock(&queue->lock);
}

void queue_hold_end(struct hold *hold)
{
    struct queue *queue = hold->queue;
    for (size_t i = 0; queue->watched && i < pod_set_count(queue->pods); i++)
        queue_end_watch_if_idle(hold, queue->pods->pods[i]);
    const struct gateway_hooks *hooks = &queue->queues->hooks;
    bool notice = hold->notice && queue->waiting && !queue->unscaled && hooks->on_waiting;
    uint32_t ready = notice ? queue_count_ready(queue) : 0;
    pthread_mutex_unlock(&queue->lock);

    list_foreach(watcher, &hold->drained, struct drain_watcher, link) {
        watcher->drained(watcher->arg);
        free(watcher);
    }
    if (notice)
        hooks->on_waiting(hooks->arg, queue->ns, revision_of(queue), ready);
    if (hold->idle && hooks->on_idle)
        hooks->on_idle(hooks->arg, queue->ns, revision_of(queue));
    if (hold->cold)
        log_note("gateway", "%s: cold start: a request waits, and no pod is ready", queue->key);
}

static struct queue *look_up(struct queues *queues, const char *ns, const char *revision, bool make)
{
    char key[KEY_SIZE];
    snprintf(key, sizeof key, "%.63s/%.253s", ns, revision);
    pthread_mutex_lock(&queues->lock);
    struct queue *queue = map_get(&queues->by_name, key);
    if (!queue && make) {
        queue = xcalloc(1, sizeof *queue);
        queue->queues = queues;
        queue->key = map_put(&queues->by_name, key, queue);
        queue->ns = xmemdup(ns, strnlen(ns, 63));
        pthread_mutex_init(&queue->lock, NULL);
        list_init(&queue->line);
    }
    if (queue)
        queue->refs++;
    pthread_mutex_unlock(&queues->lock);
    return queue;
}

struct queue *queue_open(struct queues *queues, const char *ns, const char *revision)
{
    return look_up(queues, ns, revision, true);
}

struct queue *queue_find(struct queues *queues, const char *ns, const char *revision)
{
    return look_up(queues, ns, revision, false);
}

struct queue *queue_ref(struct queue *queue)
{
    queue->refs++;
    return queue;
}

static void queue_free(void *arg)
{
    struct queue *queue = arg;
    assert(!queue->waiting);
    for (size_t i = 0; i < pod_set_count(queue->pods); i++)
        queue_release_pools(queue->queues, queue->pods->pods[i]);
    struct lane *lanes = queue->lanes;
    for (unsigned i = 0; lanes && i < queue->queues->loops; i++)
        pod_set_unref(lanes[i].pods);
    free(lanes);
    pod_set_unref(queue->pods);
    pthread_mutex_destroy(&queue->lock);
    meter_unref(queue->meter);
    json_decref(queue->leftovers);
    free(queue->ns);
    free(queue);
}

void queue_unref(struct queue *queue)
{
    for (unsigned refs = queue->refs; refs > 1;)
        if (atomic_compare_exchange_weak(&queue->refs, &refs, refs - 1))
            return;

    /* The last reference goes under the lock, so that no lookup finds a queue that is dying. */
    struct queues *queues = queue->queues;
    pthread_mutex_lock(&queues->lock);
    if (--queue->refs == 0) {
        map_remove(&queues->by_name, queue->key);
        queue_free(queue);
    }
    pthread_mutex_unlock(&queues->lock);
}

void queue_drop(struct queue **queue)
{
    if (*queue)
        queue_unref(take(*queue));
}

void queues_fini(struct queues *queues)
{
    map_clear(&queues->by_name, queue_free);
    ownership_free(take(queues->ownership));
}

bool queue_is_shared(struct queue *queue)
{
    HOLD(hold, queue);
    return queue->refs > (queue->pods ? 2 : 1);
}

const char *queue_name(const struct queue *queue)
{
    return queue->key;
}

struct meter *queue_meter(const struct queue *queue)
{
    return queue->meter;
}

void queue_set_meter(struct queue *queue, struct meter *meter)
{
    queue->meter = meter;
}

void queue_set_limits(struct queue *queue, struct queue_limits limits)
{
    HOLD(hold, queue);
    queue->exists = limits.exists;
    if (!limits.exists) { /* The pods that are left keep their protocol and their limit. */
        queue_turn_away(queue, "BackendMissing", "it was deleted");
        return;
    }
    queue->h2c = limits.h2c;
    queue->unscaled = limits.unscaled;
    queue->concurrency = limits.concurrency;
    queue->timeout_s = limits.timeout_s;
    queue->response_start_s = limits.response_start_s;
    queue->idle_s = limits.idle_s;
    ownership_follow(queue);
}

struct queue_limits queue_limits(const struct queue *queue)
{
    return (struct queue_limits){
        .exists = queue->exists,
        .h2c = queue->h2c,
        .unscaled = queue->unscaled,
        .concurrency = queue->concurrency,
        .timeout_s = queue->timeout_s,
        .response_start_s = queue->response_start_s,
        .idle_s = queue->idle_s,
    };
}
