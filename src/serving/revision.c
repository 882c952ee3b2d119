/* revision.c: runs a Revision, and says how it fares.
 *
 * A Revision is Ready once its initial scale has been reached, and stays so without pods. A fault
 * counts while no pod is ready. A False condition outlives the pod that showed it, so that the
 * cause can be read after scale to zero; only a ready pod clears it. The progress deadline does not
 * run while the pods of a Revision that is still wanted wait for room or for a registry. */
#include "api/napping.h"
#include "api/runtime_class.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "cluster/classes.h"
#include "cluster/peek.h"
#include "serving/child.h"
#include "serving/digests.h"
#include "serving/pod_fault.h"
#include "serving/reconcilers.h"
#include "serving/revision_children.h"
#include "serving/sidecar.h"

#define RESOURCES_AVAILABLE "ResourcesAvailable"
#define CONTAINER_HEALTHY "ContainerHealthy"
#define ACTIVE "Active"

static const char *const dependents[] = {RESOURCES_AVAILABLE, CONTAINER_HEALTHY, NULL};

/* What the children report. */
struct progress {
    bool initialized; /* the initial scale was reached at some time */
    bool overdue;     /* it was not, and the time is up */
    bool serving;     /* a pod is ready now */
    struct pod_fault fault;
    struct time_text deadline_start; /* for ANNOTATION_DEADLINE_START; may be empty */
};

static void progress_fini(struct progress *progress)
{
    pod_fault_fini(&progress->fault);
}

static struct pod_fault worst_fault(struct pass *pass, const json_t *revision,
                                    const json_t *deployment)
{
    if (condition_is_true(deployment, "ReplicaFailure"))
        return (struct pod_fault){POD_FAULT_RESOURCES,
                                  xstrdup(condition_reason(deployment, "ReplicaFailure")),
                                  xstrdup(condition_message(deployment, "ReplicaFailure"))};

    const struct serving *serving = pass->context;
    const struct pod_fault_rules rules = {pass->config->deployment.pod_is_always_schedulable,
                                          serving->kubernetes};
    struct pod_fault worst = {0};
    json_auto_t *pods = cluster_list_labeled(pass->cluster, KIND_POD, pass->ns, LABEL_REVISION_UID,
                                             obj_uid(revision));
    obj_each(pod, pods) {
        struct pod_fault fault = pod_fault_of(pod, rules);
        if (fault.kind > worst.kind) {
            pod_fault_fini(&worst);
            worst = fault;
        } else {
            pod_fault_fini(&fault);
        }
    }
    return worst;
}

static struct time_text deadline_start(const struct pass *pass, const json_t *revision,
                                       const json_t *autoscaler, const struct pod_fault *fault)
{
    if (fault->kind == POD_FAULT_PASSING && !obj_failed(revision) &&
        !text_eq(obj_label(revision, LABEL_ROUTING_STATE), ROUTING_STATE_RESERVE))
        return (struct time_text){DEADLINE_ON_HOLD};
    const char *before = obj_annotation(autoscaler, ANNOTATION_DEADLINE_START);
    int64_t start_ms = pass->now_ms;
    if (text_eq(before, DEADLINE_ON_HOLD) || time_parse(before, &start_ms))
        return time_format(start_ms);
    return (struct time_text){0};
}

/* The Deployment's own deadline knows of no hold. */
static bool had_its_time(struct pass *pass, const json_t *revision, const char *start)
{
    int64_t start_ms = 0;
    if (!time_parse(start, &start_ms))
        return !text_eq(start, DEADLINE_ON_HOLD);
    /* The stored time is cut to a whole second. */
    int64_t left_ms = start_ms + 1000 +
                      config_progress_deadline_ms(pass->config, obj_annotations(revision)) -
                      pass->now_ms;
    if (left_ms > 0)
        pass_requeue_after(pass, left_ms);
    return left_ms <= 0;
}

static struct progress read_progress(struct pass *pass, const json_t *revision,
                                     const json_t *deployment, const json_t *autoscaler)
{
    struct progress progress = {
        .initialized = condition_is_true(autoscaler, "ScaleTargetInitialized"),
        .serving = obj_int(deployment, "status.readyReplicas", 0) > 0,
    };
    if (!progress.initialized || !progress.serving)
        progress.fault = worst_fault(pass, revision, deployment);
    /* Every wake-up passes through a probe that does not pass yet. */
    if (progress.initialized && progress.fault.kind == POD_FAULT_STARTING)
        pod_fault_fini(&progress.fault);
    if (!progress.initialized) {
        progress.deadline_start = deadline_start(pass, revision, autoscaler, &progress.fault);
        progress.overdue =
            text_eq(condition_reason(autoscaler, ACTIVE), "TimedOut") ||
            (text_eq(condition_reason(deployment, "Progressing"), "ProgressDeadlineExceeded") &&
             had_its_time(pass, revision, progress.deadline_start.text));
    }
    return progress;
}

static void mark_sound(const struct conditions *set, const char *type, bool proven)
{
    if (proven)
        conditions_mark_true(set, type);
    else
        conditions_mark(set, type, CONDITION_UNKNOWN, "Deploying", NULL);
}

static void mark_overdue(const struct conditions *set, const struct pod_fault *fault)
{
    /* The pods may be gone by now, and the condition then holds the last that was heard of them. */
    scoped(free_drop) char *cause =
        xstrdup(fault->message ?: condition_message(set->object, RESOURCES_AVAILABLE));
    conditions_mark_false(set, RESOURCES_AVAILABLE, "ProgressDeadlineExceeded",
                          "Initial scale was never achieved%s%s", *cause ? ": " : "", cause);
}

/* Ready copies one Unknown dependent, so both must name the cause. */
static void mark_waiting(const struct conditions *set, const struct progress *progress)
{
    const struct pod_fault *fault = &progress->fault;
    conditions_mark(set, RESOURCES_AVAILABLE, CONDITION_UNKNOWN, fault->reason, fault->message);
    if (progress->initialized || progress->serving)
        conditions_mark_true(set, CONTAINER_HEALTHY);
    else
        conditions_mark(set, CONTAINER_HEALTHY, CONDITION_UNKNOWN, fault->reason, fault->message);
}

/* Whether a pod, or the deadline, has turned the condition False. The other causes have been ruled
 * out again by the time this is asked. */
static bool has_failed(const json_t *revision, const char *type)
{
    static const char *const ruled_out[] = {"NotOwned", "ChildRefused", NULL};
    return condition_is_false(revision, type) &&
           !text_in(condition_reason(revision, type), ruled_out);
}

static void mark_progress(const struct conditions *set, const struct progress *progress)
{
    const struct pod_fault *fault = &progress->fault;
    bool healthy = progress->initialized || progress->serving;
    bool failed =
        has_failed(set->object, RESOURCES_AVAILABLE) || has_failed(set->object, CONTAINER_HEALTHY);

    if (fault->kind == POD_FAULT_CONTAINER && !progress->serving) {
        conditions_mark(set, CONTAINER_HEALTHY, CONDITION_FALSE, fault->reason, fault->message);
        mark_sound(set, RESOURCES_AVAILABLE, progress->initialized);
    } else if (fault->kind == POD_FAULT_RESOURCES && !progress->serving) {
        conditions_mark(set, RESOURCES_AVAILABLE, CONDITION_FALSE, fault->reason, fault->message);
        mark_sound(set, CONTAINER_HEALTHY, healthy);
    } else if (failed && (!progress->serving || progress->overdue)) {
        return;
    } else if (progress->overdue) {
        mark_overdue(set, fault);
        mark_sound(set, CONTAINER_HEALTHY, healthy);
    } else if (fault->kind != POD_FAULT_NONE) {
        mark_waiting(set, progress);
    } else {
        mark_sound(set, RESOURCES_AVAILABLE, progress->initialized);
        mark_sound(set, CONTAINER_HEALTHY, healthy);
    }
}

static void copy_scale(json_t *revision, const char *path, int64_t scale)
{
    obj_set(revision, path, scale >= 0 ? json_integer(scale) : NULL);
}

static void follow_autoscaler(const struct conditions *set, const json_t *autoscaler)
{
    copy_scale(set->object, "status.actualReplicas", obj_int(autoscaler, "status.actualScale", -1));
    copy_scale(set->object, "status.desiredReplicas",
               obj_int(autoscaler, "status.desiredScale", -1));
    if (condition_get(autoscaler, ACTIVE))
        conditions_propagate(set, ACTIVE, autoscaler, ACTIVE);
    else
        mark_sound(set, ACTIVE, false);
}

/* An unreachable Revision loses its min-scale. One that has served keeps it through a fault, and so
 * comes back by itself when, say, its database does. */
static const char *reachability(const json_t *revision, const struct progress *progress)
{
    const char *state = obj_label(revision, LABEL_ROUTING_STATE);
    if (text_eq(state, ROUTING_STATE_RESERVE) || (condition_is_false(revision, CONDITION_READY) &&
                                                  !progress->initialized && !progress->serving))
        return "Unreachable";
    return text_eq(state, ROUTING_STATE_ACTIVE) ? "Reachable" : NULL;
}

static bool apply_autoscaler(struct pass *pass, const struct conditions *set,
                             const struct progress *progress, struct err *err)
{
    /* Admission fills these in, and a later change of the default must not move a Revision. */
    const char *keep[3] = {0};
    size_t kept = 0;
    if (!obj_annotation(set->object, ANNOTATION_AUTOSCALER_CLASS)) {
        keep[kept++] = "metadata.annotations." ANNOTATION_AUTOSCALER_CLASS;
        if (!obj_annotation(set->object, ANNOTATION_AUTOSCALER_METRIC))
            keep[kept] = "metadata.annotations." ANNOTATION_AUTOSCALER_METRIC;
    }
    json_auto_t *want =
        revision_desired_autoscaler(set->object, reachability(set->object, progress));
    const char *start = progress->deadline_start.text;
    obj_set_annotation(want, ANNOTATION_DEADLINE_START, *start ? start : NULL);
    json_auto_t *autoscaler = child_apply(pass, set, RESOURCES_AVAILABLE, want, keep, err);
    return autoscaler != NULL;
}

static bool apply_images(struct pass *pass, const json_t *revision, struct err *err)
{
    json_auto_t *images = revision_desired_images(revision);
    obj_each(image, images) {
        if (cluster_has(pass->cluster, KIND_IMAGE, pass->ns, obj_name(image)))
            continue;
        json_auto_t *stored = pass_apply_and_peek(pass, revision, KIND_IMAGE, image, NULL, err);
        if (!stored)
            return false;
    }
    return true;
}

static void warn_of_napping(struct pass *pass, const json_t *revision)
{
    struct napping napping;
    napping_parse(obj_annotations(revision), &napping, NULL);
    if (napping_enabled(&napping))
        pass_event(pass, revision, "Warning", "StandaloneOnly",
                   "Pods nap only in standalone mode. On Kubernetes an idle pod is stopped.");
}

static void add_sidecar(struct pass *pass, const json_t *revision, json_t *deployment)
{
    const struct serving *serving = pass->context;
    bool served = class_is_served(pass->cluster, config_ingress_class(pass->config, NULL));
    if (!serving->sidecar_image || !sidecar_wanted(revision, served))
        return;
    json_auto_t *settings = pass_peek(pass, KIND_CONFIG_MAP, SYSTEM_NAMESPACE, "config-deployment");
    sidecar_add(deployment, revision, obj_get(settings, "data"), serving->sidecar_image);
}

/* Reads the ConfigMap itself. With any bad key in it, pass->config has the defaults,
 * and those would take pods out of their sandbox. */
static bool add_runtime_class(struct pass *pass, const json_t *revision, json_t *deployment,
                              struct err *err)
{
    if (obj_str(revision, "spec.runtimeClassName"))
        return true;
    json_auto_t *settings =
        cluster_peek(pass->cluster, KIND_CONFIG_MAP, SYSTEM_NAMESPACE, "config-deployment");
    scoped(err_fini) struct err fault = {0};
    json_auto_t *classes = runtime_classes_read(obj_get(settings, "data"), &fault);
    if (!classes)
        return err_set(err, ERR_INVALID, RUNTIME_CLASS_KEY " of config-deployment: %s",
                       fault.message);
    obj_set_str(deployment, "spec.template.spec.runtimeClassName",
                runtime_class_for(classes, obj_labels(revision)));
    return true;
}

static bool run(struct pass *pass, const struct conditions *set, struct err *err)
{
    static const char *const keep[] = {
        "spec.replicas", "metadata.annotations.deployment.kubernetes.io/revision", NULL};
    json_t *revision = set->object;
    json_auto_t *autoscaler =
        cluster_peek(pass->cluster, KIND_POD_AUTOSCALER, pass->ns, pass->name);
    if (autoscaler && !obj_controlled_by(autoscaler, revision))
        return child_check_owner(pass, set, RESOURCES_AVAILABLE, KIND_POD_AUTOSCALER, pass->name,
                                 err);
    json_auto_t *want = revision_desired_deployment(revision, pass->config);
    if (!add_runtime_class(pass, revision, want, err))
        return false;
    if (((const struct serving *)pass->context)->kubernetes) {
        revision_fit_kubelet(want);
        add_sidecar(pass, revision, want);
        if (!autoscaler)
            warn_of_napping(pass, revision);
    }
    json_auto_t *deployment = child_apply(pass, set, RESOURCES_AVAILABLE, want, keep, err);
    if (!deployment)
        return false;

    /* No pod has had a say yet, so a failure is that of an image which has since turned up. */
    if (!autoscaler && condition_is_false(revision, CONTAINER_HEALTHY))
        mark_sound(set, CONTAINER_HEALTHY, false);

    scoped(progress_fini) struct progress progress =
        read_progress(pass, revision, deployment, autoscaler);
    mark_progress(set, &progress);
    follow_autoscaler(set, autoscaler);
    return apply_autoscaler(pass, set, &progress, err) && apply_images(pass, revision, err);
}

static void set_log_url(json_t *revision, const char *template)
{
    static const char variable[] = "${REVISION_UID}";
    scoped(buf_fini) struct buf url = {0};
    for (const char *at; (at = strstr(template, variable)); template = at + strlen(variable)) {
        buf_add(&url, template, (size_t)(at - template));
        buf_add_text(&url, obj_uid(revision));
    }
    buf_add_text(&url, template);
    obj_set_str(revision, "status.logUrl", url.len ? url.data : NULL);
}

static void mark_resolving(const struct conditions *set, const char *cause)
{
    conditions_mark(set, RESOURCES_AVAILABLE, CONDITION_UNKNOWN, "ResolvingDigests", cause);
}

static bool reconcile(struct pass *pass, json_t *revision, struct err *err)
{
    const struct serving *serving = pass->context;
    const struct conditions set = {revision, dependents, pass->now_ms};
    set_log_url(revision, pass->config->observability.revision_url_template);

    const char *cause = NULL;
    switch (digests_pin(serving->digests, pass, revision, &cause)) {
    case DIGESTS_PINNED:
        return run(pass, &set, err);
    case DIGESTS_MISSING:
        conditions_mark(&set, CONTAINER_HEALTHY, CONDITION_FALSE, "ContainerMissing", cause);
        mark_resolving(&set, NULL);
        break;
    case DIGESTS_PENDING:
        /* After a restart, what was known before stands until there is a new answer. */
        if (obj_observed(revision))
            break;
        __attribute__((fallthrough));
    case DIGESTS_DELAYED:
        conditions_mark(&set, CONTAINER_HEALTHY, CONDITION_UNKNOWN, "ResolvingDigests", cause);
        mark_resolving(&set, cause);
        break;
    }
    return true;
}

static void gone(struct pass *pass)
{
    const struct serving *serving = pass->context;
    digests_forget(serving->digests, pass->ns, pass->name);
}

/* A Pod that starts and stops without trouble is no news: the Deployment counts those. */
static void on_pod(struct controller *controller, void *context,
                   const struct cluster_change *change)
{
    const struct pod_fault_rules rules = {.kubelet = ((struct serving *)context)->kubernetes};
    const char *name = obj_label(change->after ?: change->before, LABEL_REVISION);
    if (!name)
        return;
    scoped(pod_fault_fini) struct pod_fault before = pod_fault_of(change->before, rules);
    scoped(pod_fault_fini) struct pod_fault after = pod_fault_of(change->after, rules);
    if (before.kind != after.kind || !text_eq(before.message, after.message))
        controller_enqueue(controller, change->ns, name);
}

const struct controller_type revision_controller = {
    .name = "revision",
    .kind = KIND_REVISION,
    .height = HEIGHT_REVISION,
    .edits_only_status = true,
    .reconcile = reconcile,
    .conditions = true,
    .dependents = dependents,
    .gone = gone,
    .resync_on_config = true,
    .owns = CONTROLLER_OWNS(KIND_DEPLOYMENT, KIND_POD_AUTOSCALER, KIND_IMAGE),
    .watches = CONTROLLER_WATCHES({KIND_POD, .map = on_pod},
                                  {KIND_KNATIVE_SERVING, .map = class_on_operator}),
};
