#include "serving/placeholder.h"

#include "api/keys.h"
#include "api/object.h"
#include "base/text.h"
#include "cluster/peek.h"
#include "serving/child.h"
#include "serving/ingress.h"

static const json_t *load_balancer(const json_t *ingress)
{
    return json_array_get(obj_get(ingress, "status.privateLoadBalancer.ingress"), 0)
               ?: json_array_get(obj_get(ingress, "status.publicLoadBalancer.ingress"), 0);
}

static json_t *placeholder_new(enum kind_id kind, const json_t *route, const char *name)
{
    static const char *const dropped[] = {LABEL_VISIBILITY, NULL};
    json_t *object = child_new(kind, name, route, dropped);
    obj_set_label(object, LABEL_ROUTE, obj_name(route));
    return object;
}

static json_t *port_new(void)
{
    return json_pack("{s:s, s:i, s:s}", "name", "http2", "port", 80, "appProtocol",
                     "kubernetes.io/h2c");
}

/* An alias of a load balancer that has a name, an address of its own for a mesh to intercept, and
 * otherwise headless. */
static json_t *desired_service(const json_t *route, const char *name, const json_t *balancer)
{
    json_t *service = placeholder_new(KIND_CORE_SERVICE, route, name), *port = port_new();
    obj_set(port, "targetPort", json_integer(80));
    obj_set(service, "spec.ports", json_pack("[o]", port));

    const char *alias = obj_str(balancer, "domainInternal") ?: obj_str(balancer, "domain");
    if (alias && !obj_str(balancer, "ip")) {
        obj_set_str(service, "spec.type", "ExternalName");
        obj_set_str(service, "spec.externalName", alias);
    } else {
        obj_set_str(service, "spec.type", "ClusterIP");
        if (obj_str(balancer, "ip") || !obj_bool(balancer, "meshOnly", false))
            obj_set_str(service, "spec.clusterIP", "None");
    }
    return service;
}

static json_t *desired_endpoints(const json_t *route, const char *name, const char *ip)
{
    json_t *endpoints = placeholder_new(KIND_ENDPOINTS, route, name);
    obj_set(endpoints, "subsets",
            json_pack("[{s:[{s:s}], s:[o]}]", "addresses", "ip", ip, "ports", port_new()));
    return endpoints;
}

bool placeholders_check(struct pass *pass, const struct conditions *set, const json_t *hosts,
                        struct err *err)
{
    obj_each(host, hosts)
        if (!child_check_owner(pass, set, INGRESS_READY, KIND_CORE_SERVICE, obj_str(host, "name"),
                               err))
            return false;
    return true;
}

static bool is_headless(const json_t *service)
{
    return text_eq(obj_str(service, "spec.clusterIP"), "None");
}

static bool has_address(const json_t *service)
{
    return text_eq(obj_str(service, "spec.type"), "ClusterIP") && !is_headless(service);
}

/* Kubernetes does not let a Service change between the two. */
static bool make_way(struct pass *pass, const struct conditions *set, const json_t *present,
                     const json_t *want, struct err *err)
{
    bool stuck =
        (is_headless(present) && has_address(want)) || (has_address(present) && is_headless(want));
    return !stuck || !obj_controlled_by(present, set->object) ||
           cluster_remove(pass->cluster, KIND_CORE_SERVICE, pass->ns, obj_name(want), err);
}

/* Takes `want`. As upstream, it adds and changes labels and annotations but removes none, because
 * others set them too: the visibility label here is the user's way to hide one tag. */
static bool apply(struct pass *pass, const struct conditions *set, json_t *want, struct err *err)
{
    static const char *const assigned[] = {"spec.clusterIP", "spec.clusterIPs", NULL};
    static const char *const maps[] = {"metadata.labels", "metadata.annotations"};
    json_auto_t *present = cluster_peek(pass->cluster, kind_of(want)->id, pass->ns, obj_name(want));
    for (size_t i = 0; i < countof(maps); i++)
        if (obj_get(present, maps[i]))
            json_object_update_missing(obj_ensure(want, maps[i]), obj_get(present, maps[i]));
    bool wants_address = has_address(want);
    json_auto_t *stored =
        make_way(pass, set, present, want, err)
            ? child_apply(pass, set, INGRESS_READY, want,
                          wants_address && has_address(present) ? assigned : NULL, err)
            : NULL;
    json_decref(want);
    return stored != NULL;
}

bool placeholders_apply(struct pass *pass, const struct conditions *set, const json_t *hosts,
                        const json_t *ingress, struct err *err)
{
    const json_t *route = set->object, *balancer = load_balancer(ingress);
    const char *ip = obj_str(balancer, "ip");
    obj_each(host, hosts) {
        const char *name = obj_str(host, "name");
        if (!apply(pass, set, desired_service(route, name, balancer), err) ||
            (!text_empty(ip) && !apply(pass, set, desired_endpoints(route, name, ip), err)))
            return false;
    }
    return pass_prune_children(pass, route, KIND_CORE_SERVICE, err) &&
           pass_prune_children(pass, route, KIND_ENDPOINTS, err);
}
