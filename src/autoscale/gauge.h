/* gauge.h: the scaler of one awake revision, on the control loop. It reads the gateway every second
 * and asks for a pass when the outcome has changed. A sleeping revision has no gauge. */
#pragma once

#include "autoscale/scaler.h"
#include "cluster/controller.h"

struct gauge {
    char *uid; /* of its PodAutoscaler */
    struct scaler scaler;
    int32_t replicas; /* of the last plan */

    struct cluster *cluster;
    struct controller *controller;
    const struct autoscale_hooks *hooks;
    char *ns, *name;
    struct alarm *alarm;
};

/* For the PodAutoscaler of the pass. The caller then calls scaler_init. */
struct gauge *gauge_new(const struct pass *pass, const json_t *pa,
                        const struct autoscale_hooks *hooks);
/* Takes NULL. */
void gauge_free(struct gauge *gauge);

struct scaler_reading gauge_read(const struct gauge *gauge);

/* scaler_absorb, with a fresh reading. */
bool gauge_absorb(struct gauge *gauge);

/* scaler_update, which also keeps the gauge ticking. */
struct activity_plan gauge_update(struct gauge *gauge, const struct scaler_setting *setting,
                                  bool poked);
