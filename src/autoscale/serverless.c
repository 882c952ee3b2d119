#include "autoscale/serverless.h"

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "autoscale/children.h"
#include "autoscale/deployment.h"
#include "base/text.h"
#include "cluster/peek.h"

#define ENDPOINTS_POPULATED "EndpointsPopulated"
#define ACTIVATOR_POPULATED "ActivatorEndpointsPopulated"

static const char *const dependents[] = {ENDPOINTS_POPULATED, NULL};

/* Takes `want`. */
static bool apply(struct pass *pass, const struct conditions *set, json_t *want, struct err *err)
{
    static const char *const assigned[] = {"spec.clusterIP",
                                           "spec.clusterIPs",
                                           "spec.ipFamilies",
                                           "spec.ipFamilyPolicy",
                                           "spec.internalTrafficPolicy",
                                           NULL};
    json_auto_t *child =
        pass_apply_and_peek(pass, set->object, KIND_CORE_SERVICE, want, assigned, err);
    json_decref(want);
    if (!child && err->code == ERR_EXISTS)
        conditions_mark_false(set, ENDPOINTS_POPULATED, "NotOwned", "%s", err->message);
    return child != NULL;
}

static void mark_backends(const struct conditions *set, int32_t ready)
{
    bool direct = ready && text_eq(obj_str(set->object, "spec.mode"), "Serve");
    conditions_mark(set, ACTIVATOR_POPULATED, direct ? CONDITION_FALSE : CONDITION_TRUE,
                    ACTIVATOR_POPULATED,
                    direct ? "The pods have room for a burst." : "A burst may have to wait.");
    if (ready)
        conditions_mark_true(set, ENDPOINTS_POPULATED);
    else
        conditions_mark_unknown(set, ENDPOINTS_POPULATED, "NoHealthyBackends", "No pod is ready.");
}

static bool reconcile_service(struct pass *pass, json_t *sks, struct err *err)
{
    struct conditions set = {sks, dependents, pass->now_ms};
    json_auto_t *deployment =
        cluster_peek(pass->cluster, KIND_DEPLOYMENT, pass->ns, obj_str(sks, "spec.objectRef.name"));
    mark_backends(&set, deployment_ready(deployment));
    if (!deployment)
        return true;

    if (!apply(pass, &set, children_private_service(sks, deployment), err) ||
        !apply(pass, &set, children_public_service(sks), err))
        return false;
    obj_set_str(sks, "status.privateServiceName", children_private_name(sks).text);
    obj_set_str(sks, "status.serviceName", pass->name);
    return true;
}

const struct controller_type serverless_service_controller = {
    .name = "serverlessservice-controller",
    .kind = KIND_SERVERLESS_SERVICE,
    .edits_only_status = true,
    .reconcile = reconcile_service,
    .conditions = true,
    .dependents = dependents,
    .owns = CONTROLLER_OWNS(KIND_CORE_SERVICE),
    .watches = CONTROLLER_WATCHES({KIND_DEPLOYMENT, .label = LABEL_REVISION}),
};

static bool reconcile_metric(struct pass *pass, json_t *metric, struct err *err)
{
    (void)err;
    conditions_mark_true(&(struct conditions){metric, NULL, pass->now_ms}, CONDITION_READY);
    return true;
}

const struct controller_type serverless_metric_controller = {
    .name = "metric-controller",
    .kind = KIND_METRIC,
    .edits_only_status = true,
    .reconcile = reconcile_metric,
    .conditions = true,
};
