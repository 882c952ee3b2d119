#include "kube/operator/workload.h"

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "base/text.h"
#include "kube/install/names.h"

#define REPLICAS "spec.high-availability.replicas"
#define KOURIER "spec.ingress.kourier."

bool workload_size(json_t *workload, const json_t *resource, struct err *err)
{
    json_t *replicas = obj_get(resource, REPLICAS);
    if (!replicas)
        return true;
    /* With none, nobody would be left to raise it again. */
    if (json_integer_value(replicas) < 1 || json_integer_value(replicas) > INT32_MAX)
        return err_set(err, ERR_INVALID, REPLICAS " must be a whole number, and at least 1");
    obj_set(workload, "spec.replicas", json_deep_copy(replicas));
    return true;
}

bool workload_expose(json_t *service, const json_t *resource, struct err *err)
{
    static const char *const types[] = {"ClusterIP", "NodePort", "LoadBalancer", NULL};
    const char *type = obj_str(resource, KOURIER "service-type");
    if (!text_empty(type) && !text_in(type, types))
        return err_set(err, ERR_INVALID,
                       KOURIER "service-type must be ClusterIP, NodePort or LoadBalancer");
    /* The API server drops the fields that a new type has no use for. */
    if (!text_empty(type))
        obj_set_str(service, "spec.type", type);
    type = obj_str(service, "spec.type");

    const char *ip = obj_str(resource, KOURIER "service-load-balancer-ip");
    if (!text_empty(ip) && text_eq(type, "LoadBalancer"))
        obj_set_str(service, "spec.loadBalancerIP", ip);
    obj_each(port, obj_get(service, "spec.ports")) {
        int64_t number = obj_int(port, "port", 0);
        int64_t node_port = number == 80    ? obj_int(resource, KOURIER "http-port", 0)
                            : number == 443 ? obj_int(resource, KOURIER "https-port", 0)
                                            : 0;
        if (node_port && !text_eq(type, "ClusterIP"))
            obj_set(port, "nodePort", json_integer(node_port));
    }
    return true;
}

static const struct target {
    enum kind_id kind;
    const char *name;
    bool (*edit)(json_t *object, const json_t *resource, struct err *err);
} targets[] = {
    {KIND_STATEFUL_SET, INSTALL_NAME, workload_size},
    {KIND_CORE_SERVICE, INSTALL_GATEWAY_SERVICE, workload_expose},
};

static bool apply(struct pass *pass, const struct target *target, const json_t *resource,
                  struct err *err)
{
    json_auto_t *present = pass_get(pass, target->kind, pass->ns, target->name);
    if (!present)
        return true;
    json_auto_t *want = json_deep_copy(present);
    if (!target->edit(want, resource, err))
        return false;
    json_auto_t *stored = obj_equal(want, present)
                              ? json_incref(present)
                              : cluster_update(pass->cluster, target->kind, want, NULL, err);
    return stored || err_wrap(err, "%s %s", kind_get(target->kind)->name, target->name);
}

static bool reconcile(struct pass *pass, json_t *resource, struct err *err)
{
    for (size_t i = 0; i < countof(targets); i++) {
        scoped(err_fini) struct err fault = {0};
        if (apply(pass, &targets[i], resource, &fault))
            continue;
        if (fault.code == ERR_INVALID)
            pass_event(pass, resource, "Warning", "NotApplied", "%s", fault.message);
        else
            err_set(err, fault.code, "%s", fault.message);
    }
    return !err->code;
}

/* Only the resource that is in charge becomes Ready. */
static bool accepts(const json_t *resource)
{
    return text_eq(obj_namespace(resource), SYSTEM_NAMESPACE) && obj_ready(resource);
}

const struct controller_type workload_controller = {
    .name = "operator",
    .kind = KIND_KNATIVE_SERVING,
    .reconcile = reconcile,
    .accepts = accepts,
};
