/* Hands each Deployment to the engine, and writes its status from its Pods.
 *
 * Each change of a Pod leaves a summary, so that a pass reads no Pod, and a change that the status
 * does not show causes no pass. */
#include "api/condition.h"
#include "api/keys.h"
#include "api/names.h"
#include "api/object.h"
#include "api/upstream.h"
#include "base/alloc.h"
#include "base/json_tree.h"
#include "base/text.h"
#include "cluster/clock_step.h"
#include "node/control.h"
#include "node/spec/plan.h"
#include "node/spec/rollout.h"

static const json_t *deployment_of(const json_t *pod)
{
    const json_t *owner = obj_controller(pod);
    return text_eq(obj_str(owner, "kind"), "Deployment") && obj_str(owner, "uid") ? owner : NULL;
}

static void put_summary(struct node *node, const json_t *owner, const char *pod, json_t *summary)
{
    const char *uid = obj_str(owner, "uid");
    if (!json_object_get(node->pod_summaries, uid))
        json_object_set_new(node->pod_summaries, uid, json_object());
    json_object_set(json_object_get(node->pod_summaries, uid), pod, summary);
}

void deployments_note_pod(struct node *node, const json_t *pod)
{
    json_auto_t *summary = deployment_of(pod) ? rollout_pod_summary(pod) : NULL;
    if (summary)
        put_summary(node, deployment_of(pod), obj_name(pod), summary);
}

static void on_pod_change(struct controller *controller, void *context,
                          const struct cluster_change *change)
{
    struct node *node = context;
    const json_t *was = deployment_of(change->before), *is = deployment_of(change->after);
    json_auto_t *summary = is ? rollout_pod_summary(change->after) : NULL;
    if (was) {
        json_t *pods = json_object_get(node->pod_summaries, obj_str(was, "uid"));
        if (obj_equal(was, is) && obj_equal(json_object_get(pods, change->name), summary))
            return;
        json_object_del(pods, change->name);
        if (!json_object_size(pods))
            json_object_del(node->pod_summaries, obj_str(was, "uid"));
        controller_enqueue(controller, change->ns, obj_str(was, "name"));
    }
    if (is) {
        put_summary(node, is, change->name, summary);
        controller_enqueue(controller, change->ns, obj_str(is, "name"));
    }
}

static json_t *list_summaries(const struct node *node, const json_t *deployment)
{
    json_t *pods = json_object_get(node->pod_summaries, obj_uid(deployment));
    json_t *list = json_array();
    obj_each_key(name, pods)
        json_array_append(list, json_object_get(pods, name));
    return list;
}

static void gone(struct pass *pass)
{
    struct node *node = pass->context;
    engine_set(node->engine, WORKLOAD_DEPLOYMENT, pass->ns, pass->name, NULL, 0);
    planner_forget(pass);
}

/* One of upstream's own gets no pod. It counts as available, since knap does its work and
 * install scripts wait for that. */
static void stand_in(json_t *deployment, enum upstream_part part, int64_t now_ms)
{
    int64_t replicas = obj_int(deployment, "spec.replicas", 1);
    json_t *status = obj_ensure(deployment, "status");
    obj_set(status, "observedGeneration", json_integer(obj_generation(deployment)));
    obj_set(status, "unavailableReplicas", NULL);
    static const char *const counts[] = {"replicas", "updatedReplicas", "readyReplicas",
                                         "availableReplicas"};
    for (size_t i = 0; i < countof(counts); i++)
        obj_set(status, counts[i], json_integer(replicas));
    condition_remove(deployment, "Progressing");
    condition_put(deployment, "Available", CONDITION_TRUE, REASON_BUILT_IN, upstream_notice(part),
                  now_ms);
}

/* helm 3 and `kubectl describe` judge a Deployment by the ReplicaSet of its template, so one is
 * kept as a record. It controls nothing, and a revision is spared it. */
static bool mirror(struct pass *pass, const json_t *deployment, const json_t *pods,
                   const char *hash, struct err *err)
{
    scoped(free_drop) char *suffix = xasprintf("-%s", hash);
    json_auto_t *want = obj_new(KIND_REPLICA_SET, pass->ns, child_name(pass->name, suffix).text);
    json_t *template = obj_copy(obj_get(deployment, "spec.template"));
    obj_set_label(template, LABEL_TEMPLATE_HASH, hash);
    obj_set(want, "metadata.labels", obj_copy(obj_labels(template)));
    obj_set(want, "spec",
            json_pack("{s:O*, s:o*, s:o}", "replicas", obj_get(deployment, "spec.replicas"),
                      "selector", obj_copy(obj_get(deployment, "spec.selector")), "template",
                      template));
    obj_set_str(want, "spec.selector.matchLabels." LABEL_TEMPLATE_HASH, hash);
    json_auto_t *set = pass_apply_child(pass, deployment, KIND_REPLICA_SET, want, NULL, err);
    if (!set)
        return false;
    obj_set(set, "status", rollout_template_status(deployment, pods, hash, pass->now_ms));
    obj_set(set, "status.observedGeneration", json_integer(obj_generation(set)));
    json_auto_t *stored = cluster_update_status(pass->cluster, KIND_REPLICA_SET, set, NULL, err);
    return stored && pass_prune_children(pass, deployment, KIND_REPLICA_SET, err);
}

static bool reconcile(struct pass *pass, json_t *deployment, struct err *err)
{
    struct node *node = pass->context;
    enum upstream_part part = upstream_deployment(deployment);
    if (part != UPSTREAM_NONE) {
        gone(pass);
        stand_in(deployment, part, pass->now_ms);
        return true;
    }

    json_auto_t *refusal = NULL;
    json_auto_t *plan = planner_build(pass, deployment, &refusal);
    engine_set(node->engine, WORKLOAD_DEPLOYMENT, pass->ns, pass->name, plan,
               (int)obj_int(deployment, "spec.replicas", 1));

    json_auto_t *pods = list_summaries(node, deployment);
    struct plan_hash hash = plan_hash(obj_get(deployment, "spec.template"));
    rollout_restart_deadline(deployment, cluster_clock_stepped_ms(pass->cluster), pass->now_ms);
    int64_t again_ms = rollout_update_status(deployment, pods, hash.text, refusal, pass->now_ms);
    if (again_ms >= 0)
        pass_requeue_after(pass, again_ms);
    return obj_label(deployment, LABEL_REVISION) || mirror(pass, deployment, pods, hash.text, err);
}

static bool finalize(struct pass *pass, json_t *deployment, struct err *err)
{
    (void)deployment, (void)err;
    gone(pass);
    return true;
}

const struct controller_type deployment_controller = {
    .name = "node",
    .kind = KIND_DEPLOYMENT,
    .edits_only_status = true,
    .reconcile = reconcile,
    .finalize = finalize,
    .gone = gone,
    .resync_on_config = true,
    .watches = CONTROLLER_WATCHES({KIND_POD, .map = on_pod_change},
                                  {KIND_POD_AUTOSCALER, .map = planner_on_autoscaler_change},
                                  {KIND_NODE, .map = planner_on_node_change}),
};
