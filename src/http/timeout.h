/* timeout.h: many timeouts of one length, for the price of a list operation each.
 *
 * Timeouts of the same length expire in the order they were started, so they wait in a queue, and
 * one timer serves its front. Stopping a timeout leaves that timer alone: it finds nothing due and
 * moves on. Private to this folder. */
#pragma once

#include "base/delay.h"
#include "base/list.h"

struct timeout {
    struct list link;
    int64_t due_ms;
    void (*expired)(struct timeout *timeout);
};

struct timeout_queue {
    struct list waiting;
    uv_loop_t *uv;
    struct delay *timer;
    int64_t length_ms;
};

/* A queue must be empty when it is finished, and an `expired` callback must not finish it. */
void timeout_queue_init(struct timeout_queue *queue, uv_loop_t *uv, int64_t length_ms);
void timeout_queue_fini(struct timeout_queue *queue);

/* Expires the oldest timeout early, if there is one. */
void timeout_queue_hasten(struct timeout_queue *queue);

static inline void timeout_init(struct timeout *timeout, void (*expired)(struct timeout *))
{
    list_init(&timeout->link);
    timeout->expired = expired;
}

/* Also restarts it, or moves it from another queue. */
void timeout_start(struct timeout *timeout, struct timeout_queue *queue);

static inline void timeout_stop(struct timeout *timeout)
{
    list_remove(&timeout->link);
}

static inline bool timeout_running(const struct timeout *timeout)
{
    return !list_empty(&timeout->link);
}
