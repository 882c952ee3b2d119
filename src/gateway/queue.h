/* queue.h: one revision's requests and pods, shared by all loops. No I/O.
 *
 * A request is bound to a pod only when that pod has a free slot; until then it waits here, in
 * order of arrival; one that waits for the pod of its session holds up no other. Every function is
 * safe on any thread, except that a ticket is used only by the loop that owns its inbox. */
#pragma once

#include <jansson.h>

#include "base/map.h"
#include "cluster/shard.h"
#include "gateway/gateway.h"
#include "gateway/inbox.h"
#include "gateway/pods.h"

struct meter;

enum {
    QUEUE_DEPTH = 10000,
    QUEUE_NOTICE_MS = 10,     /* between calls of on_waiting for one revision */
    QUEUE_REST_MS = 100,      /* that a pod is left alone after it refuses a connection */
    QUEUE_PATIENCE_MS = 2000, /* with pods that stay ready and keep refusing */
};

/* All queues, by revision. Set the first four fields and zero the rest. */
struct queues {
    unsigned loops;
    struct gateway_hooks hooks;
    /* A pod is gone, and `loop` had a pool for it. Called on any thread, under the queue's lock. */
    void (*on_pool_unused)(struct queues *, unsigned loop, void *pool);
    pthread_mutex_t lock;
    struct map by_name;
    struct ownership *ownership; /* NULL for a gateway on its own */
    union address successor;     /* owns the guest's queue, and every queue once `left` is set */
    _Atomic bool left;
};

/* Frees the queues that remain, whoever refers to them. No request may be open. */
void queues_fini(struct queues *queues);

/* Each returns a reference. queue_find gives NULL where queue_open makes one. */
struct queue *queue_open(struct queues *queues, const char *ns, const char *revision);
struct queue *queue_find(struct queues *queues, const char *ns, const char *revision);
struct queue *queue_ref(struct queue *queue);
void queue_unref(struct queue *queue);
/* For scoped(). */
void queue_drop(struct queue **queue);

/* Whether anyone but the caller holds a reference. */
bool queue_is_shared(struct queue *queue);

/* "namespace/revision". */
const char *queue_name(const struct queue *queue);

/* NULL until it is set, which takes the reference and may be done once. */
struct meter *queue_meter(const struct queue *queue);
void queue_set_meter(struct queue *queue, struct meter *meter);

/* What the Revision, or the core Service, says. */
struct queue_limits {
    bool exists; /* if not, no request waits for it */
    bool h2c;
    bool unscaled;        /* it is no revision, so on_waiting is not called */
    uint32_t concurrency; /* of one pod; 0 is no limit */
    uint32_t timeout_s, response_start_s, idle_s; /* 0 is off */
};

/* The least of two limits, where zero is none. */
static inline uint32_t queue_tighter(uint32_t a, uint32_t b)
{
    return a && b ? MIN(a, b) : a | b;
}

/* Until the response starts, all three timeouts run from the request's arrival. */
static inline uint32_t queue_answer_limit_s(const struct queue_limits *limits)
{
    return queue_tighter(limits->timeout_s,
                         queue_tighter(limits->response_start_s, limits->idle_s));
}

void queue_set_limits(struct queue *queue, struct queue_limits limits);
struct queue_limits queue_limits(const struct queue *queue);

/* Each has the contract of its namesake in gateway.h. */
void queue_pod_ready(struct queue *queue, const char *name, const union address *address);
void queue_pod_retire(struct queue *queue, const char *name, void (*drained)(void *), void *arg);
uint32_t queue_pod_load(struct queue *queue, const char *name);
struct gateway_pod_use queue_pod_watch(struct queue *queue, const char *name);
void queue_pod_failed(struct queue *queue, const char *reason, const char *message);
struct gateway_demand queue_read_demand(struct queue *queue, int64_t now_us);

/* How many pods take requests. */
uint32_t queue_ready_pods(struct queue *queue);

/* A request's claim, from queue_enter to queue_leave. Set the first three, zero the rest. After
 * QUEUE_WAIT the ticket arrives in the inbox, with a pod or with the reason that there is none. */
struct ticket {
    struct inbox *inbox;
    void (*arrived)(struct ticket *); /* for the inbox's owner to call */
    struct pod_wish wish;

    struct list link;
    int64_t arrived_us;
    bool queued;  /* it has waited, so other threads may know of it */
    bool cold;    /* when it last began to wait, no pod was ready */
    bool waiting; /* it is in the queue; guarded by the queue's lock */

    /* Not to be read while it waits. */
    struct pod *pod;
    char *reason, *message;
};

enum queue_answer {
    QUEUE_BOUND, /* ticket->pod is set */
    QUEUE_WAIT,
    QUEUE_WAIT_AND_REMIND, /* the same, and the caller must call queue_remind in QUEUE_NOTICE_MS */
    QUEUE_FULL,
    QUEUE_MISSING,
    QUEUE_TURNED_AWAY, /* ticket->reason and ticket->message are set */
    QUEUE_RECALLED,    /* look at its route again, and call queue_reenter */
};

/* Of a ticket that has arrived in the inbox. */
static inline enum queue_answer ticket_answer(const struct ticket *ticket)
{
    if (ticket->pod)
        return QUEUE_BOUND;
    return ticket->reason ? QUEUE_TURNED_AWAY : QUEUE_RECALLED;
}

/* Whatever the answer, queue_leave must follow. It gives up the slot or the place in line. */
enum queue_answer queue_enter(struct queue *queue, struct ticket *ticket, int64_t now_us);
void queue_leave(struct queue *queue, struct ticket *ticket, int64_t now_us);

/* Gives up the ticket's slot, if it has one, and asks `to` for another, ahead of requests that
 * arrived later. If that is another queue than `from`, the ticket is its own from then on.
 * `from` is NULL for a request that comes back from another replica. */
enum queue_answer queue_reenter(struct queue *from, struct queue *to, struct ticket *ticket,
                                int64_t now_us);

/* A route has ceased to lead here. Once no pod is ready, hands back every ticket that waits. */
void queue_recall(struct queue *queue);

/* Calls on_waiting if requests still wait. */
void queue_remind(struct queue *queue, int64_t now_us);

enum queue_verdict {
    QUEUE_RETRY,
    QUEUE_RETRY_AND_ROUSE, /* and the caller must call queue_pod_rouse in QUEUE_REST_MS */
    QUEUE_GIVE_UP,         /* every ready pod has been refusing for QUEUE_PATIENCE_MS */
};

/* A pod of which the caller holds a slot could not be reached. */
enum queue_verdict queue_pod_refused(struct queue *queue, struct pod *pod, int64_t now_ms);
void queue_pod_rouse(struct queue *queue, struct pod *pod);
