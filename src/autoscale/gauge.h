/* gauge.h: all that is known of one awake revision. It samples the gateway every second, decides
 * every other second, and asks for a pass when the outcome has changed. A sleeping revision has no
 * gauge. */
#pragma once

#include "autoscale/activity.h"
#include "autoscale/autoscale.h"
#include "autoscale/decider.h"
#include "autoscale/window.h"
#include "cluster/controller.h"

/* What a pass learns from the objects. */
struct gauge_setting {
    struct scaling scaling;
    int64_t container_concurrency;
    int32_t ready;
    bool reachable;
};

struct gauge {
    char *uid; /* of its PodAutoscaler */
    struct activity activity;
    struct decider decider;

    struct cluster *cluster;
    struct controller *controller;
    const struct autoscale_hooks *hooks;
    char *ns, *name;
    struct gauge_setting setting;
    struct alarm *alarm;
    unsigned ticks;

    struct autoscale_demand sampled;
    int64_t sampled_us;
    uint64_t requests_seen;
    int64_t used_until_ms;
    struct window window;
    double stable, panic; /* the two averages at the last decision */
};

/* For the object of the pass. */
struct gauge *gauge_new(const struct pass *pass, const char *uid,
                        const struct autoscale_hooks *hooks);
/* Takes NULL. */
void gauge_free(struct gauge *gauge);

/* Takes in new settings and the requests of this moment, and keeps the gauge sampling. `poked`
 * counts as a request, even if that has ended. */
void gauge_update(struct gauge *gauge, const struct gauge_setting *setting, bool poked);

bool gauge_has_headroom(const struct gauge *gauge);
