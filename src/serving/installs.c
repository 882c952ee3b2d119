/* installs.c: the status that install guides wait for, on objects that install nothing here. */
#include "api/upstream.h"
#include "serving/reconcilers.h"

#define CSV_NAME "knap.v" KNAP_VERSION

static bool reconcile_definition(struct pass *pass, json_t *definition, struct err *err)
{
    (void)err;
    bool served = upstream_definition_served(definition);
    enum condition_status status = served ? CONDITION_TRUE : CONDITION_FALSE;
    const char *reason = served ? REASON_BUILT_IN : "NotServed";
    const char *message = served ? "This kind is built into knap, with a schema of its own."
                                 : "knap serves only the kinds that are built into it.";
    condition_put(definition, "NamesAccepted", status, reason, message, pass->now_ms);
    condition_put(definition, "Established", status, reason, message, pass->now_ms);
    obj_set(definition, "status.acceptedNames",
            served ? json_deep_copy(obj_get(definition, "spec.names")) : NULL);
    return true;
}

const struct controller_type definition_controller = {
    .name = "operator",
    .kind = KIND_CUSTOM_RESOURCE_DEFINITION,
    .reconcile = reconcile_definition,
};

/* Names knap and its version, rather than the operator that was asked for. */
static bool sync_version(struct pass *pass, const json_t *subscription, struct err *err)
{
    json_auto_t *present = pass_get(pass, KIND_OLM_SERVICE_VERSION, pass->ns, CSV_NAME);
    if (present && !obj_controlled_by(present, subscription))
        return true; /* another Subscription of the namespace keeps it */

    json_auto_t *want = obj_new(KIND_OLM_SERVICE_VERSION, pass->ns, CSV_NAME);
    obj_set_str(want, "spec.displayName", "knap (built-in Knative Serving)");
    obj_set_str(want, "spec.version", KNAP_VERSION);
    json_auto_t *version =
        pass_apply_child(pass, subscription, KIND_OLM_SERVICE_VERSION, want, NULL, err);
    if (!version)
        return false;
    obj_set_str(version, "status.phase", "Succeeded");
    obj_set_str(version, "status.reason", REASON_BUILT_IN);
    obj_set_str(version, "status.message", upstream_notice(UPSTREAM_SERVING));
    json_auto_t *stored =
        cluster_update_status(pass->cluster, KIND_OLM_SERVICE_VERSION, version, NULL, err);
    return stored != NULL;
}

static bool reconcile_subscription(struct pass *pass, json_t *subscription, struct err *err)
{
    obj_set(subscription, "status", NULL);
    if (upstream_subscription(subscription)) {
        if (!sync_version(pass, subscription, err))
            return false;
        obj_set(subscription, "status",
                json_pack("{s:s, s:s, s:s}", "state", "AtLatestKnown", "currentCSV", CSV_NAME,
                          "installedCSV", CSV_NAME));
    }
    return pass_prune_children(pass, subscription, KIND_OLM_SERVICE_VERSION, err);
}

const struct controller_type subscription_controller = {
    .name = "operator",
    .kind = KIND_OLM_SUBSCRIPTION,
    .reconcile = reconcile_subscription,
};
