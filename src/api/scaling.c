#include "api/scaling.h"

#include "api/keys.h"
#include "api/names.h"
#include "api/setting.h"
#include "base/text.h"

#define AS PREFIX_AUTOSCALING

/* What annotations can set. */
struct draft {
    struct scaling scaling;
    const char *class_name, *metric_name, *algorithm;
    double utilization_percentage;
};

enum annotation {
    CLASS,
    METRIC,
    TARGET,
    UTILIZATION,
    BURST_CAPACITY,
    WINDOW,
    PANIC_WINDOW,
    PANIC_THRESHOLD,
    RETENTION,
    SCALE_DOWN_DELAY,
    INITIAL_SCALE,
    MIN_SCALE,
    MAX_SCALE,
    ACTIVATION_SCALE,
    ALGORITHM,
    ANNOTATION_COUNT,
};

#define ROW(key_, type_, member) \
    .key = AS key_, .type = SETTING_##type_, .offset = offsetof(struct draft, member)

static const struct setting rows[ANNOTATION_COUNT] = {
    [CLASS] = {ROW("class", TEXT, class_name)},
    [METRIC] = {ROW("metric", TEXT, metric_name)},
    [TARGET] = {ROW("target", REAL, scaling.total), .min = 0.01},
    [UTILIZATION] = {ROW("target-utilization-percentage", REAL, utilization_percentage),
                     .legacy = {AS "targetUtilizationPercentage"}, .min = 1, .max = 100},
    [BURST_CAPACITY] = {ROW("target-burst-capacity", REAL, scaling.target_burst_capacity),
                        .legacy = {AS "targetBurstCapacity"}, .flags = SETTING_OR_MINUS_ONE},
    [WINDOW] = {ROW("window", DURATION, scaling.stable_window_ms), .legacy = {AS "stable-window"},
                .min = 6, .max = 3600, .flags = SETTING_WHOLE_SECONDS},
    [PANIC_WINDOW] = {ROW("panic-window-percentage", REAL, scaling.panic_window_percentage),
                      .legacy = {AS "panicWindowPercentage"}, .min = 1, .max = 100},
    [PANIC_THRESHOLD] = {ROW("panic-threshold-percentage", REAL,
                             scaling.panic_threshold_percentage),
                         .legacy = {AS "panicThresholdPercentage"}, .min = 110, .max = 1000},
    [RETENTION] = {ROW("scale-to-zero-pod-retention-period", DURATION, scaling.retention_period_ms),
                   .legacy = {AS "scaleToZeroPodRetentionPeriod"}, .max = 3600},
    [SCALE_DOWN_DELAY] = {ROW("scale-down-delay", DURATION, scaling.scale_down_delay_ms),
                          .legacy = {AS "scaleDownDelay"}, .max = 3600,
                          .flags = SETTING_WHOLE_SECONDS},
    [INITIAL_SCALE] = {ROW("initial-scale", INT, scaling.initial_scale),
                       .legacy = {AS "initialScale"}},
    [MIN_SCALE] = {ROW("min-scale", INT, scaling.min_scale), .legacy = {AS "minScale"}},
    [MAX_SCALE] = {ROW("max-scale", INT, scaling.max_scale), .legacy = {AS "maxScale"}},
    [ACTIVATION_SCALE] = {ROW("activation-scale", INT, scaling.activation_scale), .min = 2},
    [ALGORITHM] = {ROW("metric-aggregation-algorithm", WORD, algorithm),
                   .legacy = {AS "metricAggregationAlgorithm"},
                   SETTING_WORDS("linear", "weighted-exponential", "weightedExponential")},
};

struct parse {
    const struct config_autoscaler *config;
    const json_t *annotations;
    struct draft draft;
    bool set[ANNOTATION_COUNT];
    struct err *err;
};

static const char *key_of(const struct parse *p, enum annotation which)
{
    return setting_key(&rows[which], p->annotations) ?: rows[which].key;
}

static struct draft configured(const struct config_autoscaler *c)
{
    return (struct draft){
        .class_name = c->class_name,
        .algorithm = "linear",
        .scaling.target_burst_capacity = c->target_burst_capacity,
        .scaling.activator_capacity = c->activator_capacity,
        .scaling.panic_window_percentage = c->panic_window_percentage,
        .scaling.panic_threshold_percentage = c->panic_threshold_percentage,
        .scaling.max_scale_up_rate = c->max_scale_up_rate,
        .scaling.max_scale_down_rate = c->max_scale_down_rate,
        .scaling.stable_window_ms = c->stable_window_ms,
        .scaling.grace_period_ms = c->grace_period_ms,
        .scaling.retention_period_ms = c->retention_period_ms,
        .scaling.scale_down_delay_ms = c->scale_down_delay_ms,
        .scaling.min_scale = c->min_scale,
        .scaling.max_scale = c->max_scale,
        .scaling.initial_scale = c->initial_scale,
        .scaling.activation_scale = 1,
        .scaling.scale_to_zero = c->enable_scale_to_zero,
    };
}

static enum scaling_class resolve_class(struct parse *p)
{
    const char *name = p->draft.class_name;
    if (*name && !setting_is_autoscaler_class(name))
        err_add_cause(p->err, key_of(p, CLASS), "invalid value \"%s\": must be %s or %s", name,
                      AUTOSCALER_CLASS_KPA, AUTOSCALER_CLASS_HPA);
    if (!setting_is_autoscaler_class(name))
        name = p->config->class_name;
    if (text_eq(name, AUTOSCALER_CLASS_KPA))
        return SCALING_KPA;
    return text_eq(name, AUTOSCALER_CLASS_HPA) ? SCALING_HPA : SCALING_FOREIGN;
}

static enum scaling_metric resolve_metric(struct parse *p, enum scaling_class class)
{
    const char *name = p->draft.metric_name;
    if (class == SCALING_HPA) {
        if (text_empty(name) || text_eq(name, "cpu"))
            return SCALING_CPU;
        return text_eq(name, "memory") ? SCALING_MEMORY : SCALING_CUSTOM;
    }
    if (text_eq(name, "rps"))
        return SCALING_RPS;
    if (!name || text_eq(name, "concurrency"))
        return SCALING_CONCURRENCY;
    if (class == SCALING_FOREIGN)
        return SCALING_CUSTOM;
    err_add_cause(p->err, key_of(p, METRIC),
                  "invalid value \"%s\": must be concurrency or rps, unless the class is %s", name,
                  AUTOSCALER_CLASS_HPA);
    return SCALING_CONCURRENCY;
}

static void resolve_target(struct parse *p, int64_t container_concurrency)
{
    struct scaling *s = &p->draft.scaling;
    if (s->class == SCALING_HPA) {
        s->target = s->total;
        return;
    }
    bool rps = s->metric == SCALING_RPS;
    double limit = rps ? 0 : (double)container_concurrency;
    if (limit > 0 && (!p->set[TARGET] || s->total > limit))
        s->total = limit;
    else if (!p->set[TARGET])
        s->total = rps ? p->config->rps_target : p->config->concurrency_target;

    double utilization = rps ? 0.7 : p->config->utilization;
    if (p->set[UTILIZATION])
        utilization = p->draft.utilization_percentage / 100;
    s->target = MAX(0.01, s->total * utilization);
}

/* Only annotations are checked against each other, so that a change of the config cannot make a
 * stored revision invalid. */
static void check_order(struct parse *p, enum annotation low, int32_t low_value,
                        enum annotation high, int32_t high_value)
{
    if (p->set[low] && p->set[high] && high_value != 0 && low_value > high_value)
        err_add_cause(p->err, key_of(p, high), "%d is less than %s, which is %d", high_value,
                      key_of(p, low), low_value);
}

static void resolve_bounds(struct parse *p)
{
    struct scaling *s = &p->draft.scaling;
    check_order(p, MIN_SCALE, s->min_scale, MAX_SCALE, s->max_scale);
    check_order(p, MIN_SCALE, s->min_scale, ACTIVATION_SCALE, s->activation_scale);
    check_order(p, ACTIVATION_SCALE, s->activation_scale, MAX_SCALE, s->max_scale);

    int32_t limit = p->config->max_scale_limit;
    if (limit && (s->max_scale == 0 || s->max_scale > limit)) {
        err_add_cause(p->err, key_of(p, MAX_SCALE),
                      "must be between 1 and %d, the max-scale-limit of config-autoscaler", limit);
        s->max_scale = p->config->max_scale;
    }
    if (s->initial_scale == 0 && !p->config->allow_zero_initial_scale) {
        err_add_cause(p->err, key_of(p, INITIAL_SCALE),
                      "0 needs allow-zero-initial-scale: \"true\" in config-autoscaler");
        s->initial_scale = p->config->initial_scale;
    }
    if (s->max_scale) {
        s->min_scale = MIN(s->min_scale, s->max_scale);
        s->initial_scale = MIN(s->initial_scale, s->max_scale);
        s->activation_scale = MIN(s->activation_scale, s->max_scale);
    }
}

bool scaling_parse(const struct config *config, const json_t *annotations,
                   int64_t container_concurrency, struct scaling *scaling, struct err *err)
{
    scoped(err_fini) struct err ignored = {0};
    struct parse p = {
        .config = &config->autoscaler,
        .annotations = annotations,
        .draft = configured(&config->autoscaler),
        .err = err ?: &ignored,
    };
    size_t causes_before = p.err->cause_count;
    for (size_t i = 0; i < ANNOTATION_COUNT; i++)
        p.set[i] = setting_read(&rows[i], annotations, &p.draft, p.err);

    struct scaling *s = &p.draft.scaling;
    s->class = resolve_class(&p);
    s->metric = resolve_metric(&p, s->class);
    s->weighted_average = !text_eq(p.draft.algorithm, "linear");
    s->window_annotated = p.set[WINDOW];
    resolve_target(&p, container_concurrency);
    resolve_bounds(&p);
    *scaling = *s;
    return p.err->cause_count == causes_before;
}

const char *scaling_suggest(const char *key)
{
    if (!text_has_prefix(key, AS))
        return NULL;
    for (size_t i = 0; i < ANNOTATION_COUNT; i++)
        if (setting_has_key(&rows[i], key))
            return NULL;
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < ANNOTATION_COUNT; i++) {
        size_t distance = name_distance(key, rows[i].key);
        if (distance < least) {
            least = distance;
            nearest = rows[i].key;
        }
    }
    return nearest;
}
