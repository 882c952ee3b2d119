#include "kube/plugins/endpoints.h"

#include "api/config.h"
#include "api/object.h"
#include "api/sidecar.h"
#include "base/alloc.h"
#include "base/checksum.h"
#include "base/text.h"
#include "cluster/classes.h"

static int64_t subset_port(const json_t *subset)
{
    return obj_int(json_array_get(obj_get(subset, "ports"), 0), "port", 0);
}

/* Takes `addresses`. */
static json_t *subset_new(const json_t *sks, json_t *addresses, int64_t port)
{
    bool h2c = text_eq(obj_str(sks, "spec.protocolType"), "h2c");
    return json_pack("{s:o, s:[{s:s, s:I, s:s}]}", "addresses", addresses, "ports", "name",
                     h2c ? "http2" : "http", "port", (json_int_t)port, "protocol", "TCP");
}

static json_t *ready_subsets(const json_t *sks, const json_t *endpoints)
{
    json_t *subsets = json_array();
    obj_each(subset, obj_get(endpoints, "subsets"))
        if (json_array_size(obj_get(subset, "addresses")))
            json_array_append_new(
                subsets,
                subset_new(sks, json_deep_copy(obj_get(subset, "addresses")), subset_port(subset)));
    return subsets;
}

static bool all_have_sidecar(const json_t *subsets)
{
    obj_each(subset, subsets)
        if (subset_port(subset) != SIDECAR_PORT)
            return false;
    return true;
}

/* Rendezvous hashing: a gateway that comes or goes changes at most one member of any subset. */
static void thin_out(json_t *addresses, const json_t *sks)
{
    int64_t wanted = obj_int(sks, "spec.numActivators", 0);
    while (wanted > 0 && json_array_size(addresses) > (size_t)wanted) {
        size_t worst = 0;
        uint64_t least = UINT64_MAX;
        obj_each(address, addresses) {
            scoped(free_drop) char *pair = xasprintf("%s %s/%s", obj_str(address, "ip") ?: "",
                                                     obj_namespace(sks), obj_name(sks));
            uint64_t rank = checksum_wide(pair);
            if (rank < least) {
                least = rank;
                worst = address_index;
            }
        }
        json_array_remove(addresses, worst);
    }
}

json_t *public_subsets(const json_t *sks, const json_t *pods, const json_t *gateways)
{
    json_auto_t *direct = ready_subsets(sks, pods);
    json_auto_t *proxied = ready_subsets(sks, gateways);
    bool serve = text_eq(obj_str(sks, "spec.mode"), "Serve") && all_have_sidecar(direct);
    if (json_array_size(direct) && (serve || !json_array_size(proxied)))
        return take(direct);
    obj_each(subset, proxied)
        thin_out(obj_get(subset, "addresses"), sks);
    return json_array_size(proxied) ? take(proxied) : NULL;
}

static bool has_foreign_route(struct pass *pass)
{
    json_auto_t *revision = cluster_get(pass->cluster, KIND_REVISION, pass->ns, pass->name);
    for (struct slice rest = slice_of(obj_annotation(revision, ANNOTATION_ROUTES)); rest.len;) {
        scoped(free_drop) char *route = slice_dup(slice_cut(&rest, ','));
        json_auto_t *ingress = cluster_get(pass->cluster, KIND_INGRESS, pass->ns, route);
        if (ingress && !class_serves_ingress(pass->cluster, ingress))
            return true;
    }
    return false;
}

/* knap's own gateway needs none, which spares a write for every revision whenever a replica comes
 * or goes. Those that exist are kept up, since a plugin may still be on its former routes. */
static bool is_needed(struct pass *pass)
{
    return cluster_has(pass->cluster, KIND_ENDPOINTS, pass->ns, pass->name) ||
           !class_is_served(pass->cluster, config_ingress_class(pass->config, NULL)) ||
           has_foreign_route(pass);
}

static bool reconcile(struct pass *pass, json_t *sks, struct err *err)
{
    if (!obj_str(sks, "status.serviceName") || !is_needed(pass))
        return true;
    json_auto_t *pods = cluster_get(pass->cluster, KIND_ENDPOINTS, pass->ns,
                                    obj_str(sks, "status.privateServiceName"));
    json_auto_t *gateways =
        pass_get(pass, KIND_ENDPOINTS, SYSTEM_NAMESPACE, GATEWAY_SERVICE_INTERNAL);

    json_auto_t *want = obj_new(KIND_ENDPOINTS, pass->ns, pass->name);
    obj_set(want, "metadata.labels", json_deep_copy(obj_labels(sks)));
    obj_set_label(want, LABEL_SERVERLESS_SERVICE, pass->name);
    obj_set_label(want, LABEL_SERVICE_TYPE, "Public");
    obj_set(want, "subsets", public_subsets(sks, pods, gateways));
    json_auto_t *stored = pass_apply_child(pass, sks, KIND_ENDPOINTS, want, NULL, err);
    return stored != NULL;
}

static void on_revision(struct controller *controller, void *context,
                        const struct cluster_change *change)
{
    (void)context;
    if (!text_eq(obj_annotation(change->before, ANNOTATION_ROUTES),
                 obj_annotation(change->after, ANNOTATION_ROUTES)))
        controller_enqueue(controller, change->ns, change->name);
}

static void on_ingress(struct controller *controller, void *context,
                       const struct cluster_change *change)
{
    (void)context;
    if (text_eq(obj_annotation(change->after, ANNOTATION_INGRESS_CLASS), INGRESS_CLASS_KNAP))
        return;
    obj_each(rule, obj_get(change->after, "spec.rules"))
        obj_each(path, obj_get(rule, "http.paths"))
            obj_each(split, obj_get(path, "splits"))
                controller_enqueue(controller, change->ns, obj_str(split, "serviceName"));
}

const struct controller_type public_endpoints_controller = {
    .name = "public-endpoints",
    .kind = KIND_SERVERLESS_SERVICE,
    .reconcile = reconcile,
    .resync_on_config = true,
    .watches = CONTROLLER_WATCHES(
        {KIND_ENDPOINTS, .label = LABEL_SERVERLESS_SERVICE}, {KIND_REVISION, .map = on_revision},
        {KIND_INGRESS, .map = on_ingress}, {KIND_KNATIVE_SERVING, .map = class_on_operator}),
};
