/* The core Services that make the hosts of Brokers, channels and KafkaSinks resolve. */
#include "base/text.h"
#include "eventing/control/reconcilers.h"

struct name_text channel_service_name(const char *channel)
{
    return child_name(channel, "-kn-channel");
}

static const char *gateway_host(const struct pass *pass)
{
    const struct eventing_control *control = pass->context;
    return control->replica.gateway_host;
}

static void lead_to_gateway(const struct pass *pass, json_t *service)
{
    obj_set_str(service, "spec.type", "ExternalName");
    obj_set_str(service, "spec.externalName", gateway_host(pass));
    obj_set(service, "spec.clusterIP", NULL);
    obj_set(service, "spec.clusterIPs", NULL);
}

json_t *host_service_new(const struct pass *pass, const char *name)
{
    json_t *service = obj_new(KIND_CORE_SERVICE, pass->ns, name);
    lead_to_gateway(pass, service);
    return service;
}

/* Upstream's release manifests have Services of these names, so the rest of one is left alone. */
static bool ensure(struct pass *pass, const char *name, struct err *err)
{
    json_auto_t *have = pass_get(pass, KIND_CORE_SERVICE, EVENTING_NAMESPACE, name);
    if (text_eq(obj_str(have, "spec.externalName"), gateway_host(pass)) &&
        text_eq(obj_str(have, "spec.type"), "ExternalName"))
        return true;
    json_auto_t *want = json_incref(have) ?: obj_new(KIND_CORE_SERVICE, EVENTING_NAMESPACE, name);
    lead_to_gateway(pass, want);
    json_auto_t *stored =
        (have ? cluster_update : cluster_create)(pass->cluster, KIND_CORE_SERVICE, want, NULL, err);
    return stored || err_wrap(err, "Service %s", name);
}

static bool accepts(const json_t *ns)
{
    return text_eq(obj_name(ns), EVENTING_NAMESPACE);
}

static bool reconcile(struct pass *pass, json_t *ns, struct err *err)
{
    (void)ns;
    const struct eventing_control *control = pass->context;
    const struct broker_class *others = control->replica.others;
    return ensure(pass, BROKER_INGRESS, err) && ensure(pass, KAFKA_SINK_INGRESS, err) &&
           (!others || ensure(pass, others->service, err));
}

const struct controller_type ingress_hosts_controller = {
    .name = "eventing-hosts",
    .kind = KIND_NAMESPACE,
    .accepts = accepts,
    .reconcile = reconcile,
};
