/* decider.h: how many pods the load asks for, by the rules of Knative's KPA. Bounds and the way to
 * zero are activity.h's business. No I/O; time is an argument. Start from {0}. */
#pragma once

#include "api/scaling.h"
#include "autoscale/peak.h"

enum {
    DECIDER_PERIOD_MS = 2000
};

struct decider {
    int32_t want;

    bool panicking;
    int64_t panic_ms;   /* when the threshold was last reached */
    int32_t panic_pods; /* the most that this panic has asked for */

    int32_t held_pods; /* a floor that lapses */
    int64_t held_until_ms;

    struct peak delayed;
};

struct decider_input {
    double stable, panic; /* the metric's two averages */
    bool used;            /* a request was seen within the stable window, however brief */
    int32_t ready;
    bool reachable;
    int64_t now_ms;
};

void decider_fini(struct decider *decider);

/* In whole seconds, at least one. */
int64_t decider_panic_window_ms(const struct scaling *scaling);

/* For pods that were running before the decider: with no samples yet, it starts in panic, so that
 * they stay for a stable window. */
void decider_resume(struct decider *decider, int32_t pods, int64_t now_ms);

/* The periodic decision. */
void decider_decide(struct decider *decider, const struct scaling *scaling,
                    const struct decider_input *input);

/* Between decisions: this many pods are needed now, such as for requests that wait. Never lowers
 * `want`. The pods stay for a panic window, by when the averages have caught up. */
void decider_raise(struct decider *decider, const struct scaling *scaling, int32_t pods,
                   const struct decider_input *input);

/* Keeps this many for a panic window, whatever the limits on rates and panic say. */
void decider_hold(struct decider *decider, const struct scaling *scaling, int32_t pods,
                  int64_t now_ms);

/* The pods that give each of `open` requests a slot; at least one. */
int32_t decider_queue_need(const struct scaling *scaling, int64_t container_concurrency,
                           uint32_t open);

/* What ready pods could take beyond the present load and the target burst capacity. */
double decider_excess_capacity(const struct scaling *scaling, int32_t ready, double panic);

int32_t decider_activators(const struct scaling *scaling, int32_t ready);
