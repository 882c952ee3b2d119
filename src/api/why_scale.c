/* The number of pods. This retells the rules of autoscale/activity.c, and a unit test steps that
 * code to the same times. Samples are not in any object, so the load is known only by the pods that
 * it asks for, and the time of the last request only once the revision is inactive. */
#include "api/condition.h"
#include "api/keys.h"
#include "api/napping.h"
#include "api/object.h"
#include "api/pod_message.h"
#include "api/scaling.h"
#include "api/why.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

enum setting_id {
    MIN_SCALE,
    MAX_SCALE,
    INITIAL_SCALE,
    ACTIVATION_SCALE,
    WINDOW,
    DELAY,
    RETENTION,
    GRACE,
    BURST,
    TO_ZERO,
};

static const struct {
    const char *key, *annotation, *alias;
} settings[] = {
    [MIN_SCALE] = {"min-scale", "min-scale", "minScale"},
    [MAX_SCALE] = {"max-scale", "max-scale", "maxScale"},
    [INITIAL_SCALE] = {"initial-scale", "initial-scale", "initialScale"},
    [ACTIVATION_SCALE] = {"activation-scale", "activation-scale"},
    [WINDOW] = {"stable-window", "window"},
    [DELAY] = {"scale-down-delay", "scale-down-delay", "scaleDownDelay"},
    [RETENTION] = {"scale-to-zero-pod-retention-period", "scale-to-zero-pod-retention-period",
                   "scaleToZeroPodRetentionPeriod"},
    [GRACE] = {"scale-to-zero-grace-period"},
    [BURST] = {"target-burst-capacity", "target-burst-capacity", "targetBurstCapacity"},
    [TO_ZERO] = {"enable-scale-to-zero"},
};

struct subject {
    const struct why_input *input;
    const json_t *revision, *autoscaler;
    struct scaling scaling;
    bool routed;
    int pods, ready, desired;
    json_t *result;
};

static void say(const struct subject *s, const char *key, const char *fmt, ...) printf_like(3, 4);

static void say(const struct subject *s, const char *key, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    obj_set(s->result, key, json_vsprintf(fmt, args));
    va_end(args);
}

/* Takes `value`. */
static void cite(const struct subject *s, enum setting_id id, json_t *value)
{
    json_auto_t *owned = value;
    json_t *cited = obj_get(s->result, "settings");
    const char *names[] = {settings[id].annotation, settings[id].alias};
    scoped(free_drop) char *annotation = NULL;
    for (size_t i = 0; i < countof(names) && names[i] && !annotation; i++) {
        scoped(free_drop) char *key = xasprintf(PREFIX_AUTOSCALING "%s", names[i]);
        if (obj_annotation(s->revision, key))
            annotation = take(key);
    }
    const char *name = annotation ?: settings[id].key;
    if (!obj_find(cited, "name", name))
        json_array_append_new(cited,
                              json_pack("{s:s, s:O, s:s}", "name", name, "value", owned, "source",
                                        annotation ? "annotation" : "config-autoscaler"));
}

static void cite_count(const struct subject *s, enum setting_id id, int count)
{
    cite(s, id, json_sprintf("%d", count));
}

static void cite_time(const struct subject *s, enum setting_id id, int64_t ms)
{
    cite(s, id, json_string(duration_format(ms).text));
}

static bool is_inactive(const struct subject *s)
{
    return condition_is_false(s->autoscaler, "Active");
}

static void explain_load(const struct subject *s)
{
    const struct scaling *scaling = &s->scaling;
    const char *unit = scaling->metric == SCALING_RPS ? "requests a second" : "requests at a time";
    if (s->desired > 1)
        say(s, "count", "Its load, now or lately, asks for %d pods that aim for %g %s each.",
            s->desired, scaling->target, unit);
    else
        say(s, "count",
            "It has started or had a request lately, and one pod is enough up to %g %s.",
            scaling->target, unit);
}

static void explain_count(const struct subject *s)
{
    const struct scaling *scaling = &s->scaling;
    int least = s->routed ? scaling->min_scale : 0;
    int64_t idle_ms = s->input->now_ms - condition_since_ms(s->autoscaler, "Active");
    if (text_eq(condition_reason(s->autoscaler, "Active"), "TimedOut")) {
        say(s, "count", "Its pods were not ready by the progress deadline. A request tries again.");
    } else if (!s->pods && !s->desired && obj_failed(s->revision)) {
        say(s, "count", "It has failed, so its pods were stopped.");
    } else if (is_inactive(s) && !s->routed) {
        say(s, "count", "No Route sends it traffic.");
    } else if (is_inactive(s)) {
        say(s, "count", "It became idle %s ago.%s", duration_format_age(MAX(idle_ms, 0)).text,
            s->pods || obj_get(s->result, "nap") ? "" : " The next request starts a pod.");
    } else if (!condition_is_true(s->autoscaler, "ScaleTargetInitialized") &&
               s->desired <= scaling->initial_scale && least <= scaling->initial_scale) {
        say(s, "count", "A new revision starts with %d, to show that it works.",
            scaling->initial_scale);
        cite_count(s, INITIAL_SCALE, scaling->initial_scale);
    } else if (least && s->desired <= least) {
        say(s, "count", "That is its minimum.");
        cite_count(s, MIN_SCALE, least);
    } else if (scaling->max_scale && s->desired >= scaling->max_scale) {
        say(s, "count", "That is its maximum; what they cannot take waits in a queue.");
        cite_count(s, MAX_SCALE, scaling->max_scale);
    } else if (scaling->class == SCALING_HPA) {
        say(s, "count", "A HorizontalPodAutoscaler wants %d for its use of %s: `knap get hpa`.",
            s->desired, scaling->metric == SCALING_MEMORY ? "memory" : "CPU");
    } else if (s->desired > 1 && s->desired == scaling->activation_scale) {
        say(s, "count", "That is the fewest that it runs while it has any load.");
        cite_count(s, ACTIVATION_SCALE, s->desired);
    } else {
        explain_load(s);
    }
}

/* From the last request until the revision is inactive. */
static int64_t until_inactive_ms(const struct subject *s)
{
    int64_t delay_ms = s->routed ? s->scaling.scale_down_delay_ms : 0;
    cite_time(s, WINDOW, s->scaling.stable_window_ms);
    if (delay_ms)
        cite_time(s, DELAY, delay_ms);
    return s->scaling.stable_window_ms + delay_ms;
}

/* From then until the last pod goes: the longest of three waits. */
static int64_t lingering_ms(const struct subject *s, int64_t inactive_ms)
{
    const struct scaling *scaling = &s->scaling;
    double burst = scaling->target_burst_capacity;
    bool serve_mode = burst >= 0 && scaling->total >= burst; /* with one idle pod */
    bool stay_warm = s->routed && scaling->grace_period_ms > SCALING_GRACE_DEFAULT_MS;
    int64_t retention_ms = s->routed ? scaling->retention_period_ms : 0;
    int64_t grace_ms = serve_mode  ? scaling->grace_period_ms
                       : stay_warm ? scaling->grace_period_ms - inactive_ms
                                   : 0;
    if (grace_ms > retention_ms) {
        cite_time(s, GRACE, scaling->grace_period_ms);
        if (serve_mode)
            cite(s, BURST, json_sprintf("%g", burst));
    } else if (retention_ms) {
        cite_time(s, RETENTION, retention_ms);
    }
    return MAX(grace_ms, retention_ms);
}

static void explain_stop(const struct subject *s)
{
    if (s->routed && s->scaling.min_scale) {
        say(s, "stop", "The last pod never stops while a Route names the revision.");
        cite_count(s, MIN_SCALE, s->scaling.min_scale);
    } else if (s->scaling.class == SCALING_HPA) {
        say(s, "stop", "The last pod never stops: the HPA class does not scale to zero.");
    } else if (!s->scaling.scale_to_zero) {
        say(s, "stop", "The last pod never stops, since scaling to zero is off.");
        cite(s, TO_ZERO, json_string("false"));
    } else if (!s->ready && !is_inactive(s)) {
        int64_t deadline_ms =
            config_progress_deadline_ms(s->input->config, obj_annotations(s->revision));
        say(s, "stop",
            "A pod that does not become ready is given up after the progress-deadline "
            "of %s.",
            duration_format(deadline_ms).text);
    } else {
        int64_t inactive_ms = until_inactive_ms(s), linger_ms = lingering_ms(s, inactive_ms);
        int64_t left_ms =
            condition_since_ms(s->autoscaler, "Active") + linger_ms - s->input->now_ms;
        obj_set(s->result, "idleSeconds", json_integer((inactive_ms + linger_ms) / 1000));
        struct napping napping;
        napping_parse(obj_annotations(s->revision), &napping, NULL);
        const char *verb = napping_enabled(&napping) && s->routed ? "nap" : "stop";
        if (!is_inactive(s))
            say(s, "stop", "The last pod %ss %s after the last request.", verb,
                duration_format(inactive_ms + linger_ms).text);
        else if (left_ms >= 1000)
            say(s, "stop", "The last pod %ss in %s, unless a request comes.", verb,
                duration_format(left_ms / 1000 * 1000).text);
        else
            say(s, "stop", "The last pod is about to %s.", verb);
    }
}

static void explain_pod(const struct subject *s, const json_t *pod)
{
    const char *type = condition_is_false(pod, "PodScheduled") ? "PodScheduled" : CONDITION_READY;
    const char *message = condition_message(pod, type);
    struct napping napping;
    napping_parse(obj_annotations(s->revision), &napping, NULL);
    if (text_has_suffix(message, POD_MESSAGE_AWAITS_PODS))
        say(s, "wait", "A pod waits for room: %s", message);
    else if (text_eq(condition_reason(pod, type), REASON_NAPPING))
        say(s, "nap", "Pod %s naps, for at most %s. %s", obj_name(pod),
            duration_format(napping.limit_ms).text, message);
}

static bool is_napping(const json_t *pod)
{
    return text_eq(obj_str(pod, "status.reason"), REASON_NAPPING);
}

json_t *why_scale(const struct why_input *input, const json_t *revision)
{
    const json_t *autoscaler = why_find(input, "PodAutoscaler", obj_name(revision));
    struct subject s = {
        .input = input,
        .revision = revision,
        .autoscaler = autoscaler,
        .routed = !text_eq(obj_str(autoscaler, "spec.reachability"), "Unreachable"),
        .desired = (int)obj_int(autoscaler, "status.desiredScale", 0),
    };
    scaling_parse(input->config, obj_annotations(revision),
                  obj_int(revision, "spec.containerConcurrency", 0), &s.scaling, NULL);
    json_auto_t *pods = why_pods(input, revision);
    obj_each(pod, pods) {
        s.pods += !text_eq(obj_str(pod, "status.phase"), "Failed") && !is_napping(pod);
        s.ready += condition_is_true(pod, CONDITION_READY);
    }
    json_int_t percent = 0;
    obj_each(target, obj_get(input->service, "status.traffic"))
        if (text_eq(obj_str(target, "revisionName"), obj_name(revision)))
            percent += obj_int(target, "percent", 0);
    s.result = json_pack("{s:s, s:I, s:i, s:i, s:[]}", "name", obj_name(revision), "percent",
                         percent, "pods", s.pods, "readyPods", s.ready, "settings");

    obj_each(pod, pods)
        explain_pod(&s, pod);
    if (!autoscaler) {
        say(&s, "count", "It has not come as far as starting pods.");
    } else if (s.scaling.class == SCALING_FOREIGN) {
        say(&s, "count", "Its autoscaler class is not one of knap's, so knap does not scale it.");
    } else {
        explain_count(&s);
        if (s.pods)
            explain_stop(&s);
    }
    return s.result;
}
