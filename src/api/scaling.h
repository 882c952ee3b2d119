/* scaling.h: a revision's autoscaling settings: config-autoscaler, overlaid by annotations. */
#pragma once

#include "api/config.h"

enum {
    /* A longer grace period than this default is meant as time to stay warm. */
    SCALING_GRACE_DEFAULT_MS = 30000
};

enum scaling_class {
    SCALING_KPA,
    SCALING_HPA,
    SCALING_FOREIGN, /* someone else's autoscaler */
};

enum scaling_metric {
    SCALING_CONCURRENCY,
    SCALING_RPS,
    SCALING_CPU,
    SCALING_MEMORY,
    SCALING_CUSTOM,
};

/* A plain value: it points into nothing. */
struct scaling {
    enum scaling_class class;
    enum scaling_metric metric;
    /* KPA: what one pod can take, and the share of that to aim for. HPA: both are the annotation
     * as written, or 0 without one. */
    double total, target;
    double target_burst_capacity, activator_capacity;
    double panic_window_percentage, panic_threshold_percentage;
    double max_scale_up_rate, max_scale_down_rate;
    int64_t stable_window_ms, grace_period_ms, retention_period_ms, scale_down_delay_ms;
    int32_t min_scale, max_scale; /* max 0: no cap */
    int32_t initial_scale;        /* never above a cap */
    int32_t activation_scale;     /* 1 if not set */
    bool scale_to_zero;
    bool weighted_average;
    bool window_annotated;
};

/* `annotations` may be NULL. *scaling is always usable: a bad annotation is a cause in `err` (which
 * may be NULL), with its key as the path, and the configured value takes its place. */
bool scaling_parse(const struct config *config, const json_t *annotations,
                   int64_t container_concurrency, struct scaling *scaling, struct err *err);

/* For a key under autoscaling.knative.dev/ that means nothing, the nearest one that does.
 * Otherwise NULL. */
const char *scaling_suggest(const char *key);
