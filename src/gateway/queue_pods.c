/* A queue's pods: they become ready, refuse connections, retire, and are forgotten once drained. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "gateway/queue_private.h"

enum {
    REFUSAL_GAP_MS = 1000 /* a longer pause ends a run of refused connections */
};

uint32_t queue_count_ready(const struct queue *queue)
{
    uint32_t ready = 0;
    for (size_t i = 0; i < pod_set_count(queue->pods); i++)
        ready += !(queue->pods->pods[i]->state & POD_RETIRED);
    return ready;
}

void queue_end_watch_if_idle(struct hold *hold, struct pod *pod)
{
    if (!pod->watched || pod->state & POD_LOAD)
        return;
    pod->watched = false;
    hold->queue->watched--;
    hold->idle = true;
}

void queue_release_pools(struct queues *queues, struct pod *pod)
{
    for (unsigned loop = 0; loop < queues->loops; loop++)
        if (pod->pools[loop])
            queues->on_pool_unused(queues, loop, take(pod->pools[loop]));
}

/* The caller holds a reference of its own, so the one that stands for the pods is not the last. */
static void change_pods(struct queue *queue, struct pod *add, const struct pod *remove)
{
    if (!queue->pods)
        queue->refs++;
    queue->pods = pod_set_change(queue->pods, add, remove);
    queue->version++;
    if (!queue->pods)
        queue->refs--;
}

static void release_watchers(struct hold *hold, struct pod *pod)
{
    list_foreach(watcher, &pod->drain_watchers, struct drain_watcher, link) {
        list_remove(&watcher->link);
        list_push_back(&hold->drained, &watcher->link);
    }
}

/* A loop may still see a forgotten pod in an old set. It stays retired, so it gets nothing. */
void queue_forget_if_drained(struct hold *hold, struct pod *pod)
{
    if ((pod->state & ~POD_RESTING) != POD_RETIRED)
        return;
    queue_end_watch_if_idle(hold, pod);
    queue_release_pools(hold->queue->queues, pod);
    release_watchers(hold, pod);
    change_pods(hold->queue, NULL, pod);
}

static void retire(struct hold *hold, struct pod *pod)
{
    bool was_ready = !(atomic_fetch_or(&pod->state, POD_RETIRED) & POD_RETIRED);
    queue_forget_if_drained(hold, pod);
    queue_recall_if_due(hold->queue);
    hold->notice = was_ready && !queue_count_ready(hold->queue);
}

void queue_pod_ready(struct queue *queue, const char *name, const union address *address)
{
    HOLD(hold, queue);
    const struct ticket *first = list_first(&queue->line, struct ticket, link);
    if (first)
        log_note("gateway", "%s: pod %s is ready; requests waiting: %u, the first for %lld ms",
                 queue->key, name, queue->waiting,
                 (long long)(clock_mono_ms() - first->arrived_us / 1000));
    struct pod *pod = pod_set_find(queue->pods, name);
    if (pod)
        release_watchers(&hold, pod);
    if (pod && address_eq(&pod->address, address)) {
        pod->state &= ~(POD_RETIRED | POD_RESTING);
        pod->last_refusal_ms = 0;
    } else {
        struct pod *fresh = pod_new(name, address, queue->queues->loops);
        ownership_reserve(queue, fresh);
        change_pods(queue, fresh, NULL);
        if (pod) { /* What is in flight at the old address ends there. */
            pod->superseded = true;
            ownership_reserve(queue, pod);
            retire(&hold, pod);
        }
    }
    queue_dispatch(queue, NULL);
}

void queue_pod_retire(struct queue *queue, const char *name, void (*drained)(void *), void *arg)
{
    HOLD(hold, queue);
    struct pod *pod = pod_set_find(queue->pods, name);
    if (drained) {
        struct drain_watcher *watcher = xmalloc(sizeof *watcher);
        *watcher = (struct drain_watcher){.drained = drained, .arg = arg};
        list_push_back(pod ? &pod->drain_watchers : &hold.drained, &watcher->link);
    }
    if (pod)
        retire(&hold, pod);
    queue_dispatch(queue, NULL); /* those that waited for this pod now take any */
}

uint32_t queue_pod_load(struct queue *queue, const char *name)
{
    HOLD(hold, queue);
    struct pod *pod = pod_set_find(queue->pods, name);
    return pod ? pod_own_load(pod) : 0;
}

/* No call is lost. If the last request ends unaware of the watch, hold_end finds the pod idle. */
struct gateway_pod_use queue_pod_watch(struct queue *queue, const char *name)
{
    HOLD(hold, queue);
    struct pod *pod = pod_set_find(queue->pods, name);
    if (!pod)
        return (struct gateway_pod_use){0};
    uint32_t load = pod->state & POD_LOAD;
    if (load && !pod->watched) {
        pod->watched = true;
        queue->watched++;
    }
    return (struct gateway_pod_use){load, pod->last_end_us / 1000};
}

uint32_t queue_ready_pods(struct queue *queue)
{
    HOLD(hold, queue);
    return queue_count_ready(queue);
}

void queue_pod_failed(struct queue *queue, const char *reason, const char *message)
{
    HOLD(hold, queue);
    if (!queue_count_ready(queue))
        queue_turn_away(queue, reason, message);
}

static bool refuses_lately(const struct pod *pod, int64_t now_ms)
{
    return pod->last_refusal_ms && now_ms - pod->last_refusal_ms <= REFUSAL_GAP_MS;
}

static bool worth_trying(const struct pod *pod, int64_t now_ms)
{
    return !refuses_lately(pod, now_ms) || now_ms - pod->first_refusal_ms < QUEUE_PATIENCE_MS;
}

enum queue_verdict queue_pod_refused(struct queue *queue, struct pod *pod, int64_t now_ms)
{
    HOLD(hold, queue);
    if (pod->state & POD_RETIRED)
        return QUEUE_RETRY;
    if (!refuses_lately(pod, now_ms))
        pod->first_refusal_ms = now_ms;
    pod->last_refusal_ms = now_ms;

    bool hope = false;
    for (size_t i = 0; i < queue->pods->count && !hope; i++) {
        const struct pod *other = queue->pods->pods[i];
        hope = !(other->state & POD_RETIRED) && worth_trying(other, now_ms);
    }
    if (!hope)
        return QUEUE_GIVE_UP;
    if (atomic_fetch_or(&pod->state, POD_RESTING) & POD_RESTING)
        return QUEUE_RETRY;
    pod->refs++;
    return QUEUE_RETRY_AND_ROUSE;
}

void queue_pod_rouse(struct queue *queue, struct pod *pod)
{
    HOLD(hold, queue);
    pod->state &= ~POD_RESTING;
    pod_unref(pod);
    queue_dispatch(queue, NULL);
}
