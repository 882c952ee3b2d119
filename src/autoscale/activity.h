/* activity.h: from the pods that the load asks for to the replicas to run: the bounds, and the
 * states on the way to zero and back. No I/O; time is an argument. */
#pragma once

#include "api/scaling.h"

enum activity_state {
    ACTIVITY_QUEUED, /* fewer pods are ready than it takes to be active */
    ACTIVITY_ACTIVE,
    ACTIVITY_NO_TRAFFIC,
    ACTIVITY_TIMED_OUT, /* it never became active */
};

struct activity {
    enum activity_state state;
    int64_t since_ms;
    bool initialized; /* the initial scale has been reached once */
    bool on_hold;     /* as of the last step */
    bool yielded;     /* its last pod gave way, so nothing is retained */

    int64_t idle_since_ms;  /* the last request, or the last activation if that is later */
    bool serving;           /* the ServerlessService is in Serve mode */
    int64_t grace_until_ms; /* a grace period after it last left that mode */
};

struct activity_input {
    int32_t want; /* from the decider */
    int32_t replicas, ready;
    bool reachable;
    bool has_headroom; /* excess capacity is not negative */
    bool on_hold;      /* the progress deadline does not run */
    int64_t progress_deadline_ms;
    int64_t now_ms;
};

struct activity_plan {
    int32_t replicas;
    int32_t desired;  /* for the status: 0 already while the last pod is retained */
    int64_t again_ms; /* if positive, time alone changes the plan after this long */
};

static inline bool activity_is_inactive(const struct activity *activity)
{
    return activity->state == ACTIVITY_NO_TRAFFIC || activity->state == ACTIVITY_TIMED_OUT;
}

/* The ready pods that it takes to be initialised, and after that to be active. */
int32_t activity_threshold(const struct scaling *scaling, bool initialized, bool reachable);

/* Straight to NoTraffic. A pod that could give way has been ready, so that initialises too. */
void activity_yield(struct activity *activity, int64_t now_ms);

struct activity_plan activity_step(struct activity *activity, const struct scaling *scaling,
                                   const struct activity_input *input);
