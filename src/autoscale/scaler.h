/* scaler.h: the whole KPA of one awake revision, from readings of its demand to the replicas to
 * run. No I/O; time is an argument, so `knap simulate` drives the same code as the reconciler. */
#pragma once

#include "autoscale/activity.h"
#include "autoscale/autoscale.h"
#include "autoscale/decider.h"
#include "autoscale/window.h"

enum {
    SCALER_TICK_MS = 1000
};

/* What the objects say. */
struct scaler_setting {
    struct scaling scaling;
    int64_t container_concurrency, progress_deadline_ms;
    int32_t replicas, ready;
    bool reachable;
    bool on_hold; /* the progress deadline does not run */
};

/* The demand at one moment. */
struct scaler_reading {
    struct autoscale_demand demand;
    int64_t now_us;
};

struct scaler {
    struct scaler_setting setting;
    struct activity activity;
    struct decider decider;
    unsigned ticks;

    struct scaler_reading sampled;
    uint64_t requests_seen;
    int64_t used_until_ms;
    struct window window;
    double latest;        /* the metric over the last tick */
    double concurrency;   /* over that tick, whatever the metric */
    double stable, panic; /* the two averages at the last decision */
};

/* Takes its state from the status, but starts every clock anew. So a restart neither wakes a
 * revision nor cuts short its time awake. scaler_update must follow. */
void scaler_init(struct scaler *scaler, enum activity_state state, bool initialized,
                 int32_t replicas, const struct scaler_reading *reading);
void scaler_fini(struct scaler *scaler);

/* Takes in new settings and the requests of this moment, and plans. `poked` counts as a request,
 * even if that has ended. */
struct activity_plan scaler_update(struct scaler *scaler, const struct scaler_setting *setting,
                                   const struct scaler_reading *reading, bool poked);

enum scaler_news {
    SCALER_SAME,
    SCALER_CHANGED, /* the plan may differ now */
    SCALER_NEEDS_PODS,
};

/* Every SCALER_TICK_MS: samples, and every other time decides. */
enum scaler_news scaler_tick(struct scaler *scaler, const struct scaler_reading *reading);

/* Takes in the requests of this moment, and tells whether the last plan still stands. If not,
 * scaler_update must follow, as poked. */
bool scaler_absorb(struct scaler *scaler, const struct scaler_reading *reading);

/* Forgets all that would ask for more than `pods`, as autoscale_yield describes. */
void scaler_yield(struct scaler *scaler, int32_t pods, const struct scaler_reading *reading);

/* Whether it may be dropped until the next poke. Until the last pod is gone, requests may reach
 * that without waiting, and so without a poke. */
static inline bool scaler_asleep(const struct scaler *scaler, const struct activity_plan *plan)
{
    return plan->replicas == 0 && scaler->setting.ready == 0;
}

double scaler_excess_capacity(const struct scaler *scaler);
