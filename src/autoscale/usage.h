/* usage.h: the CPU and memory of a Deployment's pods, against the metrics of a
 * HorizontalPodAutoscaler. */
#pragma once

#include <jansson.h>

#include "autoscale/autoscale.h"
#include "base/err.h"
#include "base/map.h"

/* The latest readings. Start from {0}. */
struct usage {
    struct map readings; /* by the pod's uid */
};

void usage_fini(struct usage *usage);

/* Reads each of `pods`, and forgets all others. A pod has a CPU rate from its second reading on. */
void usage_read(struct usage *usage, const struct autoscale_hooks *hooks, const json_t *pods,
                int64_t now_us);

/* The replicas that one item of spec.metrics asks for. Returns its item of status.currentMetrics,
 * or NULL if the metric cannot be had. */
json_t *usage_recommend(const struct usage *usage, const json_t *pods, const json_t *metric,
                        int32_t replicas, int32_t *recommended, struct err *err);
