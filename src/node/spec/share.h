/* share.h: who gets the machine's devices, memory and cores when there are too few. No I/O and no
 * state; time is an argument, in monotonic milliseconds above zero.
 *
 * Pods that wait stand in one line. A service has one place in it however many requests it has,
 * and its turn serves them all. Pods give way to the line in this order: those that nap or are
 * broken, idle ones, and then busy ones whose stay is over, which are drained. A stay is cut short
 * when someone in the line would otherwise wait too long, and a start that seems to hang when their
 * requests would otherwise time out. */
#pragma once

#include "base/macro.h"

#define SHARE_NEVER INT64_MAX

/* A revision, or a plain Deployment or Pod. */
struct share_service {
    bool plain;               /* nothing is known of its load, so its pods never give way */
    const char *family;       /* the same for the revisions of one Configuration; may be NULL */
    int64_t generation;       /* higher for a newer one of them */
    int floor;                /* the pods that it must have: min-scale, or on trial initial-scale */
    bool on_trial;            /* it is new, and has yet to show that it works */
    int64_t proven_ms;        /* when that ended, or 0 */
    int64_t waiting_since_ms; /* the arrival of the oldest request that waits, or 0 */
    /* Spans: how long a pod last took to get ready and to give way, and may take to get ready. */
    int64_t start_ms, leave_ms, deadline_ms;
    bool deadline_firm; /* its owner chose it, so no start is cut short */
    int64_t timeout_ms; /* how long its requests can wait, or 0 */
};

enum share_state { /* in the order in which they give way */
    SHARE_LEAVING,
    SHARE_BROKEN,
    SHARE_NAPPING,
    SHARE_SERVING,
    SHARE_STARTING,
};

enum share_verdict {
    SHARE_STAY, /* for one that is leaving: nobody waits for that */
    SHARE_NAP,
    SHARE_STOP,
};

/* Amounts are arrays with one number for each resource. */
struct share_holder {
    size_t service; /* an index */
    enum share_state state;
    int64_t since_ms;    /* in that state */
    bool busy;           /* it has requests in flight */
    int64_t last_end_ms; /* of its latest request, or 0 */
    const int64_t *holds;
    const int64_t *keeps; /* what it would hold in a nap; NULL if it cannot take one */

    /* The results. */
    enum share_verdict verdict;
    bool too_slow; /* it is on trial, and goes because others can wait no longer */
};

struct share_waiter {
    size_t service;
    int64_t since_ms;
    const int64_t *needs;

    /* The results. */
    bool admitted;  /* what it needs is free, and its own */
    bool pointless; /* its service has no pod, and nothing that asks for one */
};

struct share {
    int64_t least_stay_ms, longest_wait_ms;
    size_t resource_count;
    const int64_t *free;
    const struct share_service *services;
    size_t service_count;
    struct share_holder *holders;
    size_t holder_count;
    struct share_waiter *waiters; /* of one service, the oldest first */
    size_t waiter_count;
};

/* Sets the results. Returns when to decide again unless the input changes first, or SHARE_NEVER. */
int64_t share_decide(const struct share *share, int64_t now_ms);
