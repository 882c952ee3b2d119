/* Hands each Deployment to the engine, and writes its status from its Pods. */
#include "api/object.h"
#include "node/control.h"
#include "node/spec/plan.h"
#include "node/spec/rollout.h"

static bool reconcile(struct pass *pass, json_t *deployment, struct err *err)
{
    (void)err;
    struct node *node = pass->context;
    json_auto_t *refusal = NULL;
    json_auto_t *plan = planner_build(pass, deployment, &refusal);
    engine_set(node->engine, WORKLOAD_DEPLOYMENT, pass->ns, pass->name, plan,
               (int)obj_int(deployment, "spec.replicas", 1));

    json_auto_t *pods = cluster_list_owned(pass->cluster, KIND_POD, deployment);
    struct plan_hash hash = plan_hash(obj_get(deployment, "spec.template"));
    int64_t again_ms = rollout_update_status(deployment, pods, hash.text, refusal, pass->now_ms);
    if (again_ms >= 0)
        pass_requeue_after(pass, again_ms);
    return true;
}

static void gone(struct pass *pass)
{
    struct node *node = pass->context;
    engine_set(node->engine, WORKLOAD_DEPLOYMENT, pass->ns, pass->name, NULL, 0);
    planner_forget(pass);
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
    .reconcile = reconcile,
    .finalize = finalize,
    .gone = gone,
    .resync_on_config = true,
    .owns = CONTROLLER_OWNS(KIND_POD),
    .watches = CONTROLLER_WATCHES({KIND_NODE, .map = planner_on_node_change}),
};
