#include "autoscale/horizontal.h"

#include "api/condition.h"
#include "api/object.h"
#include "api/selector.h"
#include "api/upstream.h"
#include "autoscale/deployment.h"
#include "autoscale/hpa.h"
#include "autoscale/usage.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/alarm.h"
#include "cluster/controller.h"

enum {
    PERIOD_MIN_MS = 1000,
    PERIOD_MAX_MS = 15000,
    READINGS_PER_WINDOW = 4,
    DEFAULT_CPU_PERCENT = 80,
};

/* What is remembered of one autoscaler. */
struct track {
    char *uid;
    int64_t due_ms; /* of the next reading */
    struct usage usage;
    struct hpa_memory memory;
};

struct horizontal {
    struct controller *controller;
    const struct autoscale_hooks *hooks;
    struct map tracks; /* "ns/name" → struct track */
};

static void track_free(void *arg)
{
    struct track *track = arg;
    if (!track)
        return;
    free(track->uid);
    usage_fini(&track->usage);
    hpa_memory_fini(&track->memory);
    free(track);
}

static void forget(struct pass *pass)
{
    struct horizontal *horizontal = pass->context;
    scoped(free_drop) char *key = xasprintf("%s/%s", pass->ns, pass->name);
    track_free(map_remove(&horizontal->tracks, key));
}

static struct track *find_track(struct pass *pass, const json_t *hpa)
{
    struct horizontal *horizontal = pass->context;
    scoped(free_drop) char *key = xasprintf("%s/%s", pass->ns, pass->name);
    struct track *track = map_get(&horizontal->tracks, key);
    if (track && text_eq(track->uid, obj_uid(hpa)))
        return track;
    track_free(track);
    track = xcalloc(1, sizeof *track);
    track->uid = xstrdup(obj_uid(hpa));
    map_put(&horizontal->tracks, key, track);
    return track;
}

/* Kubernetes' 15 s, or less if the window is too short for that. */
static int64_t period_ms(const json_t *spec)
{
    int64_t period = hpa_down_window_ms(spec) / READINGS_PER_WINDOW;
    return MIN(MAX(period, PERIOD_MIN_MS), PERIOD_MAX_MS);
}

static json_t *list_live_pods(const struct pass *pass, const json_t *deployment, struct err *err)
{
    scoped(selector_drop) struct selector *selector =
        selector_from_json(obj_get(deployment, "spec.selector"), err);
    if (!selector)
        return NULL;
    json_auto_t *pods =
        cluster_list(pass->cluster,
                     &(struct cluster_query){.kind = KIND_POD, .ns = pass->ns, .labels = selector});
    json_t *live = json_array();
    obj_each(pod, pods)
        if (!obj_deleting(pod) && !text_eq(obj_str(pod, "status.phase"), "Failed"))
            json_array_append(live, pod);
    return live;
}

static json_t *metrics_of(const json_t *hpa)
{
    json_t *metrics = obj_get(hpa, "spec.metrics");
    if (json_array_size(metrics))
        return json_incref(metrics);
    return json_pack("[{s:{s:s, s:{s:i}}}]", "resource", "name", "cpu", "target",
                     "averageUtilization", DEFAULT_CPU_PERCENT);
}

static void mark(const struct pass *pass, json_t *hpa, const char *type, bool value,
                 const char *reason, const char *message)
{
    condition_put(hpa, type, value ? CONDITION_TRUE : CONDITION_FALSE, reason, message,
                  pass->now_ms);
}

/* The most that any metric asks for. While one cannot be had, no fewer than there are. */
static int32_t recommend(const struct pass *pass, json_t *hpa, const struct track *track,
                         const json_t *pods, int32_t replicas)
{
    json_auto_t *metrics = metrics_of(hpa);
    json_auto_t *readings = json_array();
    scoped(err_fini) struct err err = {0};
    int32_t most = 0;
    obj_each(metric, metrics) {
        int32_t recommended = replicas;
        json_t *reading =
            usage_recommend(&track->usage, pods, metric, replicas, &recommended, &err);
        if (reading)
            json_array_append_new(readings, reading);
        most = MAX(most, recommended);
    }
    obj_set(hpa, "status.currentMetrics", json_array_size(readings) ? take(readings) : NULL);
    if (err.code)
        mark(pass, hpa, "ScalingActive", false, "FailedGetResourceMetric", err.message);
    else
        mark(pass, hpa, "ScalingActive", true, "ValidMetricFound", "Every metric has readings.");
    return most;
}

static bool act(struct pass *pass, json_t *hpa, const json_t *deployment,
                struct hpa_verdict verdict, struct err *err)
{
    int32_t replicas = deployment_replicas(deployment);
    if (!deployment_scale(pass->cluster, deployment, verdict.replicas, err)) {
        mark(pass, hpa, "AbleToScale", false, "FailedUpdateScale", err->message);
        return false;
    }
    if (verdict.replicas != replicas) {
        obj_set_str(hpa, "status.lastScaleTime", time_format(pass->now_ms).text);
        pass_event(pass, hpa, "Normal", "SuccessfulRescale", "New size: %d", verdict.replicas);
        log_note("autoscaler", "%s/%s: scaled from %d to %d pods by its HorizontalPodAutoscaler",
                 pass->ns, obj_name(deployment), replicas, verdict.replicas);
    }
    obj_set(hpa, "status.desiredReplicas", json_integer(verdict.replicas));
    mark(pass, hpa, "AbleToScale", true, "ReadyForNewScale", NULL);
    mark(pass, hpa, "ScalingLimited", verdict.limit, verdict.limit ?: "DesiredWithinRange", NULL);
    return true;
}

/* Decides once a period, and at once for a new spec. */
static bool follow_load(struct pass *pass, json_t *hpa, const json_t *deployment, bool new_spec,
                        struct err *err)
{
    const struct horizontal *horizontal = pass->context;
    const json_t *spec = obj_get(hpa, "spec");
    struct track *track = find_track(pass, hpa);
    int64_t now_ms = cluster_mono_ms(pass->cluster);
    bool due = now_ms >= track->due_ms;
    if (due)
        track->due_ms = now_ms + period_ms(spec);
    pass_requeue_after(pass, track->due_ms - now_ms);
    if (!due && !new_spec)
        return true;

    json_auto_t *pods = list_live_pods(pass, deployment, err);
    if (!pods)
        return false;
    if (due)
        usage_read(&track->usage, horizontal->hooks, pods, cluster_mono_us(pass->cluster));
    int32_t replicas = deployment_replicas(deployment);
    int32_t recommended = recommend(pass, hpa, track, pods, replicas);
    return act(pass, hpa, deployment,
               hpa_settle(&track->memory, spec, replicas, recommended, now_ms), err);
}

static bool reconcile(struct pass *pass, json_t *hpa, struct err *err)
{
    bool new_spec = !obj_observed(hpa);
    obj_set(hpa, "status.observedGeneration", json_integer(obj_generation(hpa)));
    json_auto_t *deployment =
        text_eq(obj_str(hpa, "spec.scaleTargetRef.kind"), "Deployment")
            ? pass_get(pass, KIND_DEPLOYMENT, pass->ns, obj_str(hpa, "spec.scaleTargetRef.name"))
            : NULL;
    obj_set(hpa, "status.currentReplicas", json_integer(deployment_replicas(deployment)));
    const char *notice = upstream_notice(upstream_deployment(deployment));
    if (deployment_replicas(deployment) && !notice)
        return follow_load(pass, hpa, deployment, new_spec, err);

    forget(pass);
    obj_set(hpa, "status.desiredReplicas", json_integer(0));
    if (deployment)
        mark(pass, hpa, "ScalingActive", false, "ScalingDisabled",
             notice ?: "The Deployment has no replicas; give it one to resume scaling.");
    else
        mark(pass, hpa, "AbleToScale", false, "FailedGetScale",
             "spec.scaleTargetRef must name a Deployment that exists.");
    return true;
}

static const struct controller_type controller_type = {
    .name = "horizontal-pod-autoscaler",
    .kind = KIND_HORIZONTAL_POD_AUTOSCALER,
    .reconcile = reconcile,
    .gone = forget,
};

struct horizontal *horizontal_new(struct cluster *cluster, const struct autoscale_hooks *hooks)
{
    struct horizontal *horizontal = xcalloc(1, sizeof *horizontal);
    horizontal->hooks = hooks;
    horizontal->controller = controller_new(cluster, &controller_type, horizontal);
    return horizontal;
}

void horizontal_free(struct horizontal *horizontal)
{
    controller_free(horizontal->controller);
    map_clear(&horizontal->tracks, track_free);
    free(horizontal);
}
