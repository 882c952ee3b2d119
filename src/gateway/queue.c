/* While nothing waits, a request takes no lock: each loop keeps its own reference to the set of
 * pods, and takes and returns slots with atomic operations. The lock guards the line of waiting
 * tickets and changes to the set.
 *
 * No wake-up is lost, because the two sides act in opposite order, with sequentially consistent
 * atomics: a request counts itself as waiting and then looks for a slot; a request that ends frees
 * its slot and then looks at that count. At least one of them sees the other.
 *
 * Hooks run after the lock is released, since they may call back in. */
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
    REFUSAL_GAP_MS = 1000,       /* a longer pause ends a run of refused connections */
};

struct drain_watcher {
    struct list link;
    void (*drained)(void *);
    void *arg;
};

static uint32_t count_ready(const struct queue *queue)
{
    uint32_t ready = 0;
    for (size_t i = 0; i < pod_set_count(queue->pods); i++)
        ready += !(queue->pods->pods[i]->state & POD_RETIRED);
    return ready;
}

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

static void end_watch_if_idle(struct hold *hold, struct pod *pod)
{
    if (!pod->watched || pod->state & POD_LOAD)
        return;
    pod->watched = false;
    hold->queue->watched--;
    hold->idle = true;
}

void queue_hold_end(struct hold *hold)
{
    struct queue *queue = hold->queue;
    for (size_t i = 0; queue->watched && i < pod_set_count(queue->pods); i++)
        end_watch_if_idle(hold, queue->pods->pods[i]);
    const struct gateway_hooks *hooks = &queue->queues->hooks;
    bool notice = hold->notice && queue->waiting && !queue->unscaled && hooks->on_waiting;
    uint32_t ready = notice ? count_ready(queue) : 0;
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

static void release_pools(struct queues *queues, struct pod *pod)
{
    for (unsigned loop = 0; loop < queues->loops; loop++)
        if (pod->pools[loop])
            queues->on_pool_unused(queues, loop, take(pod->pools[loop]));
}

static void queue_free(void *arg)
{
    struct queue *queue = arg;
    assert(!queue->waiting);
    for (size_t i = 0; i < pod_set_count(queue->pods); i++)
        release_pools(queue->queues, queue->pods->pods[i]);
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

static void step_out(struct queue *queue, struct ticket *ticket)
{
    list_remove(&ticket->link);
    ticket->waiting = false;
    queue->waiting--;
}

static struct pod *take_slot(const struct queue *queue, const struct pod_set *pods,
                             struct pod_wish wish)
{
    struct pod *wished = wish.kind != POD_WISH_NONE ? pod_set_wished(pods, wish) : NULL;
    if (!wished)
        return pod_set_take_slot(pods, queue->concurrency);
    return pod_take_slot(wished, queue->concurrency) ? wished : NULL;
}

void queue_dispatch(struct queue *queue, const struct ticket *mine)
{
    if (queue->away)
        return;
    list_foreach(ticket, &queue->line, struct ticket, link) {
        struct pod *pod = take_slot(queue, queue->pods, ticket->wish);
        if (!pod && ticket->wish.kind != POD_WISH_NONE &&
            pod_set_has_slot(queue->pods, queue->concurrency))
            continue;
        if (!pod)
            return;
        step_out(queue, ticket);
        ticket->pod = pod;
        if (ticket != mine)
            inbox_put(ticket->inbox, &ticket->link);
    }
}

void queue_turn_away(struct queue *queue, const char *reason, const char *message)
{
    list_foreach(ticket, &queue->line, struct ticket, link) {
        step_out(queue, ticket);
        ticket->reason = xstrdup(reason);
        ticket->message = xstrdup(message);
        inbox_put(ticket->inbox, &ticket->link);
    }
}

static void recall_if_due(struct queue *queue)
{
    if (!queue->recall_due || count_ready(queue))
        return;
    queue->recall_due = false;
    queue_turn_away(queue, NULL, NULL);
}

void queue_recall(struct queue *queue)
{
    HOLD(hold, queue);
    queue->recall_due = queue->waiting > 0;
    recall_if_due(queue);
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
    end_watch_if_idle(hold, pod);
    release_pools(hold->queue->queues, pod);
    release_watchers(hold, pod);
    change_pods(hold->queue, NULL, pod);
}

static void retire(struct hold *hold, struct pod *pod)
{
    bool was_ready = !(atomic_fetch_or(&pod->state, POD_RETIRED) & POD_RETIRED);
    queue_forget_if_drained(hold, pod);
    recall_if_due(hold->queue);
    hold->notice = was_ready && !count_ready(hold->queue);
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
    return count_ready(queue);
}

void queue_pod_failed(struct queue *queue, const char *reason, const char *message)
{
    HOLD(hold, queue);
    if (!count_ready(queue))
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

struct gateway_demand queue_read_demand(struct queue *queue, int64_t now_us)
{
    HOLD(hold, queue);
    struct gateway_demand total = {.waiting = queue->waiting};
    const struct ticket *first = list_first(&queue->line, struct ticket, link);
    if (first)
        total.waiting_since_ms = first->arrived_us / 1000;
    const struct lane *lanes = queue->lanes;
    for (unsigned i = 0; lanes && i < queue->queues->loops; i++)
        demand_add(&lanes[i].demand, now_us, &total);

    /* Threads read the clock a moment before they count, so the sum can dip by that much. */
    if ((int64_t)(total.request_us - queue->request_us) > 0)
        queue->request_us = total.request_us;
    total.request_us = queue->request_us;
    return total;
}

static struct lane *lane_of(struct queue *queue, const struct ticket *ticket)
{
    if (!queue->lanes) {
        HOLD(hold, queue);
        if (!queue->lanes) {
            size_t size = queue->queues->loops * sizeof(struct lane);
            struct lane *lanes = aligned_alloc(CACHE_LINE, size);
            assert(lanes);
            queue->lanes = memset(lanes, 0, size);
        }
    }
    return &queue->lanes[ticket->inbox->loop];
}

static const struct pod_set *lane_pods(struct queue *queue, struct lane *lane)
{
    if (lane->version != queue->version) {
        HOLD(hold, queue);
        pod_set_unref(lane->pods);
        lane->pods = pod_set_ref(queue->pods);
        lane->version = queue->version;
    }
    return lane->pods;
}

static void notice_now(struct hold *hold, int64_t now_us)
{
    hold->notice = true;
    hold->queue->next_notice_us = now_us + QUEUE_NOTICE_MS * 1000;
}

/* Puts the ticket in line before `next`. */
static enum queue_answer stand_in_line(struct hold *hold, struct ticket *ticket, struct list *next,
                                       int64_t now_us)
{
    struct queue *queue = hold->queue;
    list_push_back(next, &ticket->link);
    ticket->waiting = true;
    queue->waiting++;
    queue_dispatch(queue, ticket);
    if (!ticket->waiting)
        return QUEUE_BOUND;
    if (!queue->exists) {
        step_out(queue, ticket);
        return QUEUE_MISSING;
    }
    enum queue_answer answer = queue->away ? ownership_answer(queue) : QUEUE_WAIT;
    if (answer == QUEUE_TURNED_AWAY) {
        ticket->reason = xstrdup(CUT_OFF_REASON);
        ticket->message = xstrdup(CUT_OFF_MESSAGE);
    }
    if (answer != QUEUE_WAIT) {
        step_out(queue, ticket);
        return answer;
    }

    ticket->queued = true;
    ticket->cold = !count_ready(queue);
    hold->cold = ticket->cold && queue->waiting == 1;
    if (now_us >= queue->next_notice_us || hold->cold) {
        notice_now(hold, now_us);
        return QUEUE_WAIT;
    }
    if (queue->reminder_due)
        return QUEUE_WAIT;
    queue->reminder_due = true;
    return QUEUE_WAIT_AND_REMIND;
}

void queue_remind(struct queue *queue, int64_t now_us)
{
    HOLD(hold, queue);
    queue->reminder_due = false;
    if (queue->waiting)
        notice_now(&hold, now_us);
}

static void note_end(struct pod *pod, int64_t now_us)
{
    atomic_store_explicit(&pod->last_end_us, now_us, memory_order_relaxed);
}

/* The slot is all that keeps the pod's memory, so it is not touched again without the lock. */
static bool free_slot_of_ready_pod(struct pod *pod, int64_t now_us)
{
    note_end(pod, now_us);
    for (uint32_t state = pod->state; !(state & POD_RETIRED);)
        if (atomic_compare_exchange_weak(&pod->state, &state, state - 1))
            return true;
    return false;
}

static void free_slot(struct hold *hold, struct ticket *ticket, int64_t now_us)
{
    struct pod *pod = take(ticket->pod);
    note_end(pod, now_us);
    pod->state--;
    queue_forget_if_drained(hold, pod);
}

enum queue_answer queue_enter(struct queue *queue, struct ticket *ticket, int64_t now_us)
{
    struct lane *lane = lane_of(queue, ticket);
    demand_begin(&lane->demand, now_us);
    ticket->arrived_us = now_us;
    if (!queue->waiting) {
        ticket->pod = take_slot(queue, lane_pods(queue, lane), ticket->wish);
        /* In this order, so that a hand-over which is not seen here sees the slot. */
        if (ticket->pod && !queue->away)
            return QUEUE_BOUND;
    }

    HOLD(hold, queue);
    if (ticket->pod)
        free_slot(&hold, ticket, now_us);
    if (queue->waiting >= QUEUE_DEPTH)
        return QUEUE_FULL;
    return stand_in_line(&hold, ticket, &queue->line, now_us);
}

static int64_t arrival_of(struct list *link)
{
    return container_of(link, struct ticket, link)->arrived_us;
}

/* A request that is tried again belongs at the front, and one of many that were recalled at the
 * back, so neither walks the line. */
static struct list *place_by_arrival(struct list *line, int64_t arrived_us)
{
    if (list_empty(line) || arrived_us <= arrival_of(line->next))
        return line->next;
    struct list *next = line;
    while (arrival_of(next->prev) > arrived_us)
        next = next->prev;
    return next;
}

enum queue_answer queue_reenter(struct queue *from, struct queue *to, struct ticket *ticket,
                                int64_t now_us)
{
    if (!from) {
        demand_resume(&lane_of(to, ticket)->demand, now_us);
    } else if (from != to) {
        queue_leave(from, ticket, now_us);
        demand_begin(&lane_of(to, ticket)->demand, now_us);
    }
    HOLD(hold, to);
    if (ticket->pod)
        free_slot(&hold, ticket, now_us);
    if (from != to && to->waiting >= QUEUE_DEPTH)
        return QUEUE_FULL;
    return stand_in_line(&hold, ticket, place_by_arrival(&to->line, ticket->arrived_us), now_us);
}

void queue_leave(struct queue *queue, struct ticket *ticket, int64_t now_us)
{
    demand_end(&lane_of(queue, ticket)->demand, now_us);
    if (!ticket->queued && ticket->pod && free_slot_of_ready_pod(ticket->pod, now_us)) {
        ticket->pod = NULL;
        if (!queue->waiting && !queue->watched)
            return;
    }

    HOLD(hold, queue);
    if (ticket->waiting)
        step_out(queue, ticket);
    else if (ticket->queued)
        inbox_withdraw(ticket->inbox, &ticket->link);
    if (ticket->pod)
        free_slot(&hold, ticket, now_us);
    free(take(ticket->reason));
    free(take(ticket->message));
    queue_dispatch(queue, NULL);
}
