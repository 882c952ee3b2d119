/* Creates a Broker for each Namespace and Trigger that config-sugar selects. Nothing owns such a
 * Broker, so it and its events stay when the label goes. */
#include "api/config.h"
#include "api/selector.h"
#include "eventing/control/reconcilers.h"

static bool is_selected(const json_t *wanted, const json_t *object)
{
    scoped(err_fini) struct err checked_by_admission = {0};
    scoped(selector_drop) struct selector *selector =
        wanted ? selector_from_json(wanted, &checked_by_admission) : NULL;
    return selector && selector_matches(selector, obj_labels(object));
}

static bool ensure_broker(struct pass *pass, const json_t *cause, const char *ns, const char *name,
                          struct err *err)
{
    pass_track(pass, KIND_BROKER, ns, name);
    if (cluster_has(pass->cluster, KIND_BROKER, ns, name))
        return true;
    json_auto_t *want = obj_new(KIND_BROKER, ns, name);
    obj_set_label(want, PREFIX_EVENTING "namespaceInjected", "true");
    json_auto_t *broker = cluster_create(pass->cluster, KIND_BROKER, want, NULL, err);
    if (broker)
        pass_event(pass, cause, "Normal", "BrokerCreated",
                   "Broker \"%s\" was created, as config-sugar asks.", name);
    return broker != NULL;
}

static bool reconcile_namespace(struct pass *pass, json_t *ns, struct err *err)
{
    return !is_selected(pass->config->eventing.sugar_namespaces, ns) ||
           ensure_broker(pass, ns, obj_name(ns), "default", err);
}

static bool reconcile_trigger(struct pass *pass, json_t *trigger, struct err *err)
{
    return !is_selected(pass->config->eventing.sugar_triggers, trigger) ||
           ensure_broker(pass, trigger, pass->ns, obj_str(trigger, "spec.broker"), err);
}

const struct controller_type namespace_sugar_controller = {
    .name = "sugar",
    .kind = KIND_NAMESPACE,
    .reconcile = reconcile_namespace,
    .resync_on_config = true,
};

const struct controller_type trigger_sugar_controller = {
    .name = "sugar",
    .kind = KIND_TRIGGER,
    .reconcile = reconcile_trigger,
    .resync_on_config = true,
};
