/* queue_private.h: what queue*.c and ownership.c share. The functions need the queue's lock. */
#pragma once

#include "gateway/demand.h"
#include "gateway/queue.h"

#define CUT_OFF_REASON "ReplicaCutOff"
#define CUT_OFF_MESSAGE "this replica of knap cannot reach the leader, so try another"

enum {
    CACHE_LINE = 64
};

/* One loop's part of a queue. */
struct lane {
    _Alignas(CACHE_LINE) struct demand demand;
    struct pod_set *pods;
    uint32_t version; /* of `pods` */
};

struct taken {
    uint64_t requests, request_us;
    uint32_t open;
};

struct queue {
    struct queues *queues;
    const char *key;
    char *ns;
    _Atomic unsigned refs; /* one of them while it has pods */

    struct meter *_Atomic meter;
    _Atomic bool exists, h2c, unscaled;
    _Atomic bool away, owner_resting;
    _Atomic uint32_t concurrency, timeout_s, response_start_s, idle_s;

    /* Written under the lock, read without. */
    struct lane *_Atomic lanes; /* made by the first request */
    _Atomic uint32_t version;   /* of `pods` */
    _Atomic uint32_t waiting;
    _Atomic uint32_t watched; /* pods */

    pthread_mutex_t lock;
    struct pod_set *pods;
    struct list line;
    int64_t next_notice_us;
    bool reminder_due;
    bool recall_due;     /* when the last pod retires */
    uint64_t request_us; /* the highest that was reported */
    json_t *leftovers;   /* other replicas' requests in flight, by pod */

    struct taken taken; /* by the last queues_take_demand, and only for that */
};

struct drain_watcher {
    struct list link;
    void (*drained)(void *);
    void *arg;
};

/* A held lock, and the hooks to call when it is released. */
struct hold {
    struct queue *queue;
    bool notice, idle;
    bool cold; /* a first request waits, and no pod is ready */
    struct list drained;
};

void queue_hold_begin(struct hold *hold, struct queue *queue);
void queue_hold_end(struct hold *hold);

/* Declares `hold`, which has the queue's lock to the end of the scope. */
#define HOLD(hold, queue)                          \
    scoped(queue_hold_end) struct hold hold = {0}; \
    queue_hold_begin(&(hold), queue)

/* Gives free slots to the head of the line. `mine` (may be NULL) skips the inbox. */
void queue_dispatch(struct queue *queue, const struct ticket *mine);
/* With no `reason` the tickets are recalled. */
void queue_turn_away(struct queue *queue, const char *reason, const char *message);
void queue_recall_if_due(struct queue *queue);

uint32_t queue_count_ready(const struct queue *queue);
void queue_forget_if_drained(struct hold *hold, struct pod *pod);
void queue_end_watch_if_idle(struct hold *hold, struct pod *pod);
void queue_release_pools(struct queues *queues, struct pod *pod);

/* Looks up who owns the queue, and moves its line accordingly. */
void ownership_follow(struct queue *queue);
/* For a ticket of a queue that is away: QUEUE_WAIT, QUEUE_RECALLED or QUEUE_TURNED_AWAY. */
enum queue_answer ownership_answer(const struct queue *queue);
/* Makes the pod's load include the other replicas' leftovers. */
void ownership_reserve(const struct queue *queue, struct pod *pod);

/* Takes NULL, and needs no lock. */
void ownership_free(struct ownership *ownership);
