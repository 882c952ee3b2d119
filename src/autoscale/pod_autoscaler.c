#include "autoscale/pod_autoscaler.h"

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "autoscale/children.h"
#include "autoscale/deployment.h"
#include "autoscale/gauge.h"
#include "base/alloc.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "cluster/alarm.h"
#include "cluster/peek.h"

#define ACTIVE "Active"
#define INITIALIZED "ScaleTargetInitialized"
#define SKS_READY "SKSReady"

enum {
    DRAIN_POLL_MS = 250
};

static const char *const dependents[] = {ACTIVE, INITIALIZED, SKS_READY, NULL};

static const struct state_row {
    enum condition_status status;
    const char *reason, *message;
} states[] = {
    [ACTIVITY_QUEUED] = {CONDITION_UNKNOWN, "Queued", "Requests wait while pods start."},
    [ACTIVITY_ACTIVE] = {CONDITION_TRUE, NULL, NULL},
    [ACTIVITY_NO_TRAFFIC] = {CONDITION_FALSE, "NoTraffic", "The target is not receiving traffic."},
    [ACTIVITY_TIMED_OUT] = {CONDITION_FALSE, "TimedOut", "The target could not be activated."},
};

struct pod_autoscalers {
    struct controller *controller;
    const struct autoscale_hooks *hooks;
    struct map gauges; /* "ns/name" → struct gauge */
    struct map poked;  /* the keys that were poked since their last pass */
};

/* What one pass works with. */
struct subject {
    struct pass *pass;
    json_t *pa;
    const char *key;
    struct conditions conditions;
    const json_t *deployment;
    struct scaler_setting setting;
};

static void mark_state(const struct subject *subject, enum activity_state state)
{
    const struct state_row *row = &states[state];
    conditions_mark(&subject->conditions, ACTIVE, row->status, row->reason, row->message);
}

static enum activity_state read_state(const json_t *pa)
{
    for (size_t state = 0; state < countof(states); state++)
        if (condition_status(pa, ACTIVE) == states[state].status &&
            text_eq(condition_reason(pa, ACTIVE), states[state].reason))
            return state;
    return ACTIVITY_QUEUED;
}

/* Takes `want`. */
static json_t *apply(const struct subject *subject, enum kind_id kind, json_t *want,
                     const char *condition, struct err *err)
{
    json_t *child = pass_apply_and_peek(subject->pass, subject->pa, kind, want, NULL, err);
    json_decref(want);
    if (!child && err->code == ERR_EXISTS)
        conditions_mark_false(&subject->conditions, condition, "NotOwned", "%s", err->message);
    return child;
}

static bool sync_serverless_service(const struct subject *subject, bool serving, int32_t activators,
                                    struct err *err)
{
    json_auto_t *sks =
        apply(subject, KIND_SERVERLESS_SERVICE,
              children_serverless_service(subject->pa, serving, activators), SKS_READY, err);
    if (!sks)
        return false;
    obj_set(subject->pa, "status.serviceName", json_incref(obj_get(sks, "status.serviceName")));
    obj_set(subject->pa, "status.metricsServiceName",
            json_incref(obj_get(sks, "status.privateServiceName")));
    if (condition_is_true(sks, CONDITION_READY))
        conditions_mark_true(&subject->conditions, SKS_READY);
    else
        conditions_mark(&subject->conditions, SKS_READY, CONDITION_UNKNOWN, "NotReady",
                        condition_message(sks, CONDITION_READY));
    return true;
}

static void report_scale(const struct subject *subject, int32_t desired)
{
    obj_set(subject->pa, "status.desiredScale", json_integer(desired));
    obj_set(subject->pa, "status.actualScale", json_integer(subject->setting.ready));
}

static struct gauge *find_gauge(const struct subject *subject)
{
    struct pod_autoscalers *all = subject->pass->context;
    struct gauge *gauge = map_get(&all->gauges, subject->key);
    if (gauge && text_eq(gauge->uid, obj_uid(subject->pa)))
        return gauge;
    gauge_free(gauge);
    gauge = gauge_new(subject->pass, subject->pa, all->hooks);
    map_put(&all->gauges, subject->key, gauge);
    const struct scaler_reading reading = gauge_read(gauge);
    scaler_init(&gauge->scaler, read_state(subject->pa),
                condition_is_true(subject->pa, INITIALIZED), subject->setting.replicas, &reading);
    return gauge;
}

static void note_decision(const struct subject *subject, const struct scaler *scaler, int32_t to)
{
    const struct scaling *scaling = &subject->setting.scaling;
    int32_t from = subject->setting.replicas;
    if (from != to)
        log_note("autoscaler",
                 "%s: scaled from %d to %d pods (%d ready): %s averages %.1f, lately %.1f%s, for a "
                 "target of %g a pod; the load asks for %d",
                 subject->key, from, to, subject->setting.ready,
                 scaling->metric == SCALING_RPS ? "rps" : "concurrency", scaler->stable,
                 scaler->panic, scaler->decider.panicking ? " (panic)" : "", scaling->target,
                 scaler->decider.want);
}

static bool reconcile_kpa(const struct subject *subject, bool poked, struct err *err)
{
    struct pass *pass = subject->pass;
    struct pod_autoscalers *all = pass->context;
    const struct scaling *scaling = &subject->setting.scaling;
    struct gauge *gauge = find_gauge(subject);
    struct activity_plan plan = gauge_update(gauge, &subject->setting, poked);
    int32_t replicas = plan.replicas;
    const struct autoscale_hooks *hooks = all->hooks;
    if ((hooks->drain && !hooks->drain(hooks->arg, subject->deployment, &replicas, err)) ||
        !deployment_scale(pass->cluster, subject->deployment, replicas, err))
        return false;
    note_decision(subject, &gauge->scaler, replicas);
    if (replicas != plan.replicas)
        pass_requeue_after(pass, DRAIN_POLL_MS);

    struct activity activity = gauge->scaler.activity;
    if (replicas == 0 && scaler_asleep(&gauge->scaler, &plan))
        gauge_free(map_remove(&all->gauges, subject->key));
    if (plan.again_ms)
        pass_requeue_after(pass, plan.again_ms);
    report_scale(subject, plan.desired);
    mark_state(subject, activity.state);
    if (activity.initialized)
        conditions_mark_true(&subject->conditions, INITIALIZED);

    json_auto_t *metric =
        apply(subject, KIND_METRIC, children_metric(subject->pa, scaling), SKS_READY, err);
    return metric &&
           sync_serverless_service(subject, activity.serving,
                                   decider_activators(scaling, subject->setting.ready), err) &&
           pass_prune_children(pass, subject->pa, KIND_HORIZONTAL_POD_AUTOSCALER, err);
}

static bool reconcile_hpa(const struct subject *subject, struct err *err)
{
    struct pass *pass = subject->pass;
    const struct scaler_setting *setting = &subject->setting;
    json_auto_t *hpa =
        apply(subject, KIND_HORIZONTAL_POD_AUTOSCALER,
              children_horizontal_autoscaler(subject->pa, &setting->scaling, setting->reachable),
              ACTIVE, err);
    /* A HorizontalPodAutoscaler leaves a Deployment without replicas alone. */
    int32_t replicas = MAX(subject->setting.replicas, 1);
    if (!hpa || !deployment_scale(pass->cluster, subject->deployment, replicas, err))
        return false;

    report_scale(subject, replicas);
    mark_state(subject, ACTIVITY_ACTIVE);
    if (setting->ready >= MAX(activity_threshold(&setting->scaling, false, setting->reachable), 1))
        conditions_mark_true(&subject->conditions, INITIALIZED);
    return sync_serverless_service(subject, true, 0, err) &&
           pass_prune_children(pass, subject->pa, KIND_METRIC, err);
}

static bool reconcile(struct pass *pass, json_t *pa, struct err *err)
{
    struct pod_autoscalers *all = pass->context;
    scoped(free_drop) char *key = xasprintf("%s/%s", pass->ns, pass->name);
    bool poked = map_remove(&all->poked, key);
    const char *target = obj_str(pa, "spec.scaleTargetRef.name");
    json_auto_t *deployment = cluster_peek(pass->cluster, KIND_DEPLOYMENT, pass->ns, target);
    struct subject subject = {
        .pass = pass,
        .pa = pa,
        .key = key,
        .conditions = {pa, dependents, pass->now_ms},
        .deployment = deployment,
        .setting = {.container_concurrency = obj_int(pa, "spec.containerConcurrency", 0),
                    .progress_deadline_ms =
                        config_progress_deadline_ms(pass->config, obj_annotations(pa)),
                    .replicas = deployment_replicas(deployment),
                    .ready = deployment_ready(deployment),
                    .reachable = !text_eq(obj_str(pa, "spec.reachability"), "Unreachable"),
                    .on_hold =
                        text_eq(obj_annotation(pa, ANNOTATION_DEADLINE_START), DEADLINE_ON_HOLD)},
    };
    struct scaling *scaling = &subject.setting.scaling;
    scaling_parse(pass->config, obj_annotations(pa), subject.setting.container_concurrency, scaling,
                  NULL);

    if (!deployment || scaling->class != SCALING_KPA)
        gauge_free(map_remove(&all->gauges, key));
    if (!deployment) {
        conditions_mark_unknown(&subject.conditions, ACTIVE, "TargetMissing",
                                "There is no Deployment \"%s\" to scale.", target ?: "");
        return true;
    }
    if (scaling->class == SCALING_KPA)
        return reconcile_kpa(&subject, poked, err);
    return scaling->class != SCALING_HPA || reconcile_hpa(&subject, err);
}

static bool accepts(const json_t *pa)
{
    const char *class_name = obj_annotation(pa, ANNOTATION_AUTOSCALER_CLASS);
    return !class_name || text_eq(class_name, AUTOSCALER_CLASS_KPA) ||
           text_eq(class_name, AUTOSCALER_CLASS_HPA);
}

static void forget(struct pass *pass)
{
    struct pod_autoscalers *all = pass->context;
    scoped(free_drop) char *key = xasprintf("%s/%s", pass->ns, pass->name);
    map_remove(&all->poked, key);
    gauge_free(map_remove(&all->gauges, key));
}

static const struct controller_type controller_type = {
    .name = "podautoscaler-controller",
    .kind = KIND_POD_AUTOSCALER,
    .height = HEIGHT_AUTOSCALER,
    .edits_only_status = true,
    .reconcile = reconcile,
    .accepts = accepts,
    .gone = forget,
    .conditions = true,
    .dependents = dependents,
    .resync_on_config = true,
    .owns = CONTROLLER_OWNS(KIND_SERVERLESS_SERVICE, KIND_METRIC, KIND_HORIZONTAL_POD_AUTOSCALER),
    .watches = CONTROLLER_WATCHES({KIND_DEPLOYMENT, .label = LABEL_REVISION}),
};

struct pod_autoscalers *pod_autoscalers_new(struct cluster *cluster,
                                            const struct autoscale_hooks *hooks)
{
    struct pod_autoscalers *all = xcalloc(1, sizeof *all);
    all->hooks = hooks;
    all->controller = controller_new(cluster, &controller_type, all);
    return all;
}

void pod_autoscalers_free(struct pod_autoscalers *all)
{
    controller_free(all->controller);
    map_foreach(entry, &all->gauges)
        gauge_free(entry->value);
    map_fini(&all->gauges);
    map_fini(&all->poked);
    free(all);
}

void pod_autoscalers_poke(struct pod_autoscalers *all, const char *ns, const char *name)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, name);
    /* A queue that stays long pokes a hundred times a second, and a pass parses five objects. */
    struct gauge *gauge = map_get(&all->gauges, key);
    if (gauge && gauge_absorb(gauge))
        return;
    map_put(&all->poked, key, all);
    controller_enqueue_first(all->controller, ns, name);
}

void pod_autoscalers_yield(struct pod_autoscalers *all, const char *ns, const char *name,
                           int32_t pods)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, name);
    struct gauge *gauge = map_get(&all->gauges, key);
    if (!gauge)
        return;
    const struct scaler_reading reading = gauge_read(gauge);
    scaler_yield(&gauge->scaler, pods, &reading);
    map_remove(&all->poked, key); /* whoever poked is in the reading, or has been served */
    controller_enqueue_first(all->controller, ns, name);
}
