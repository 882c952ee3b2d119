/* hpa.h: the arithmetic of Kubernetes' HorizontalPodAutoscaler, as described under "Algorithm
 * details" and "Configurable scaling behavior" in its documentation. No I/O; time is an argument.
 */
#pragma once

#include <jansson.h>

#include "autoscale/peak.h"

/* One pod, seen through one metric. */
struct hpa_pod {
    enum hpa_pod_state {
        HPA_POD_MEASURED,
        HPA_POD_MISSING, /* running, but without a reading */
        HPA_POD_UNREADY,
    } state;
    double usage;
    double target; /* the usage that is aimed for; positive */
    double unseen; /* the usage to assume without a reading, when scaling down */
};

/* The replicas that bring usage to its target. At least one pod must be measured. */
int32_t hpa_recommend(const struct hpa_pod *pods, size_t count, int32_t replicas);

/* What an autoscaler remembers. Start from {0}. */
struct hpa_memory {
    struct peak highest, lowest; /* of recommendations; the second negated */
    struct hpa_step {
        int64_t at_ms;
        int32_t change;
    } * steps;
    size_t step_count;
};

void hpa_memory_fini(struct hpa_memory *memory);

struct hpa_verdict {
    int32_t replicas;
    const char *limit; /* the reason for ScalingLimited, or NULL */
};

/* Applies the stabilisation windows, the rate policies and the bounds of `spec` to a
 * recommendation, and remembers the outcome as done. */
struct hpa_verdict hpa_settle(struct hpa_memory *memory, const json_t *spec, int32_t replicas,
                              int32_t recommended, int64_t now_ms);

/* The stabilisation window for scaling down. */
int64_t hpa_down_window_ms(const json_t *spec);
