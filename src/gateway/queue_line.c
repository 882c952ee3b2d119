/* A request's way through a queue: its slot, or its place in line.
 *
 * While nothing waits, a request takes no lock: each loop keeps its own reference to the set of
 * pods, and takes and returns slots with atomic operations. The lock guards the line of waiting
 * tickets and changes to the set.
 *
 * No wake-up is lost, because the two sides act in opposite order, with sequentially consistent
 * atomics: a request counts itself as waiting and then looks for a slot; a request that ends frees
 * its slot and then looks at that count. At least one of them sees the other. */
#include <assert.h>

#include "base/alloc.h"
#include "gateway/queue_private.h"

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

void queue_recall_if_due(struct queue *queue)
{
    if (!queue->recall_due || queue_count_ready(queue))
        return;
    queue->recall_due = false;
    queue_turn_away(queue, NULL, NULL);
}

void queue_recall(struct queue *queue)
{
    HOLD(hold, queue);
    queue->recall_due = queue->waiting > 0;
    queue_recall_if_due(queue);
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
    ticket->cold = !queue_count_ready(queue);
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
