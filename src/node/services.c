/* Core Services: gives each a cluster IP and Endpoints, and tells the network. Also keeps the
 * Services that stand for the gateway. */
#include <arpa/inet.h>

#include "api/keys.h"
#include "api/object.h"
#include "api/selector.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/json_tree.h"
#include "base/log.h"
#include "base/text.h"
#include "node/control.h"
#include "node/keeper/keeper.h"
#include "node/net/network.h"
#include "node/spec/endpoints.h"

enum {
    GATEWAY_PORT = 80,
};

/* What is remembered of a Service that has a cluster IP or a selector. */
struct service_record {
    char *ns, *name;
    char *ip;
    json_t *selector;
    struct map ports; /* the addresses of `ip` that a socket was asked for */
};

/* Kourier's release manifest brings the same two, in a namespace of its own. */
static bool is_gateway(const char *ns, const char *name)
{
    return (text_eq(ns, INGRESS_NAMESPACE) || text_eq(ns, "kourier-system")) &&
           (text_eq(name, "kourier") || text_eq(name, "kourier-internal"));
}

/* The gateway reaches a revision's pods directly, so a ServerlessService's Services are inert. */
static bool accepts(const json_t *service)
{
    return !obj_label(service, LABEL_SERVERLESS_SERVICE);
}

static bool wants_ip(const json_t *service)
{
    return !text_eq(obj_str(service, "spec.type"), "ExternalName") &&
           !text_eq(obj_str(service, "spec.clusterIP"), "None");
}

static uint32_t range_size(const struct keeper_info *host)
{
    return (1U << (32 - host->service_prefix)) - 1; /* the last address is for broadcasts */
}

static void release_ip(struct node *node, struct service_record *record)
{
    union address address;
    if (record->ip && address_from_ip(record->ip, 0, &address)) {
        if (!node->closing) /* the sockets may be for the next server */
            network_unlisten(node->network, &address);
        map_remove(&node->cluster_ips, record->ip);
    }
    free(take(record->ip));
    map_fini(&record->ports);
}

static void forget(struct node *node, const char *ns, const char *name)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, name);
    struct service_record *record = map_remove(&node->services_seen, key);
    if (!record)
        return;
    release_ip(node, record);
    json_decref(record->selector);
    free(record->ns);
    free(record->name);
    free(record);
}

static bool ip_is_free(const struct node *node, const char *ip)
{
    const struct keeper_info *host = keeper_info(node->keeper);
    struct in_addr address;
    return ip && inet_pton(AF_INET, ip, &address) == 1 &&
           ntohl(address.s_addr) - host->service_network < range_size(host) &&
           !map_get(&node->cluster_ips, ip);
}

/* NULL for a Service that needs no record. The record has no `ip` if the Service's is not usable.
 */
static struct service_record *remember(struct node *node, const json_t *service)
{
    const char *ns = obj_namespace(service), *name = obj_name(service);
    const json_t *selector = obj_get(service, "spec.selector");
    if (!wants_ip(service) && !json_object_size(selector)) {
        forget(node, ns, name);
        return NULL;
    }
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, name);
    struct service_record *record = map_get(&node->services_seen, key);
    if (!record) {
        record = xmalloc(sizeof *record);
        *record = (struct service_record){.ns = xstrdup(ns), .name = xstrdup(name)};
        map_put(&node->services_seen, key, record);
    }
    json_decref(record->selector);
    record->selector = json_deep_copy(selector);

    const char *ip = wants_ip(service) ? obj_str(service, "spec.clusterIP") : NULL;
    if (!text_eq(ip, record->ip)) {
        release_ip(node, record);
        if (ip_is_free(node, ip))
            map_put(&node->cluster_ips, record->ip = xstrdup(ip), record);
    }
    return record;
}

/* Goes round the range, so that an address is not given again soon after it was freed. */
static bool assign_ip(struct pass *pass, json_t *service, struct err *err)
{
    struct node *node = pass->context;
    const struct keeper_info *host = keeper_info(node->keeper);
    for (uint32_t tries = 0; tries < range_size(host); tries++) {
        uint32_t bits = htonl(host->service_network + ++node->next_cluster_ip % range_size(host));
        char ip[INET_ADDRSTRLEN];
        if (!ip_is_free(node, inet_ntop(AF_INET, &bits, ip, sizeof ip)))
            continue;
        if (!text_empty(obj_str(service, "spec.clusterIP")))
            pass_event(pass, service, "Warning", "ClusterIPChanged",
                       "%s is taken, or not in the upper half of %s; the cluster IP is now %s.",
                       obj_str(service, "spec.clusterIP"), host->pod_cidr, ip);
        obj_set_str(service, "spec.clusterIP", ip);
        obj_set(service, "spec.clusterIPs", json_pack("[s]", ip));
        json_auto_t *stored = cluster_update(pass->cluster, KIND_CORE_SERVICE, service, NULL, err);
        return stored && remember(node, stored);
    }
    return err_set(err, ERR_UNAVAILABLE,
                   "every cluster IP is taken; delete a Service, or give a larger --pod-cidr");
}

static void open_ports(struct node *node, struct service_record *record, const json_t *service)
{
    obj_each(port, obj_get(service, "spec.ports")) {
        union address address;
        if (!text_eq(obj_str(port, "protocol") ?: "TCP", "TCP") ||
            !address_from_ip(record->ip, obj_int(port, "port", 0), &address) ||
            map_get(&record->ports, address_format(&address).text))
            continue;
        map_put(&record->ports, address_format(&address).text, record);
        engine_listen(node->engine, &address);
    }
}

void services_on_listening(void *arg, const union address *address, int fd, const char *failure)
{
    struct node *node = arg;
    scoped(fd_drop) int socket = fd;
    struct service_record *record =
        node->stopping ? NULL : map_get(&node->cluster_ips, address_format_ip(address).text);
    if (!record)
        return;
    if (!failure) {
        network_listen(node->network, address, take_fd(socket));
        return;
    }
    map_remove(&record->ports, address_format(address).text); /* the next pass asks again */
    log_warn("node", "Service %s/%s cannot be reached: %s", record->ns, record->name, failure);
}

static json_t *sync_endpoints(struct pass *pass, const json_t *service, struct err *err)
{
    struct node *node = pass->context;
    const json_t *selector = obj_get(service, "spec.selector");
    json_auto_t *want = obj_new(KIND_ENDPOINTS, pass->ns, pass->name);
    obj_set(want, "metadata.labels", json_deep_copy(obj_labels(service)));
    if (is_gateway(pass->ns, pass->name)) {
        obj_set(want, "subsets",
                json_pack("[{s:[{s:s}], s:[{s:s, s:i, s:s}]}]", "addresses", "ip",
                          node->bridge_ip.text, "ports", "name", "http2", "port", GATEWAY_PORT,
                          "protocol", "TCP"));
    } else if (json_object_size(selector)) {
        const char *label = json_object_iter_key(json_object_iter((json_t *)selector));
        json_auto_t *pods =
            cluster_list_labeled(pass->cluster, KIND_POD, pass->ns, label,
                                 json_string_value(json_object_get(selector, label)));
        obj_set(want, "subsets", endpoints_subsets(service, pods));
    } else {
        return cluster_get(pass->cluster, KIND_ENDPOINTS, pass->ns, pass->name) ?: take(want);
    }
    return pass_apply_child(pass, service, KIND_ENDPOINTS, want, NULL, err);
}

static void warn_of_limits(struct pass *pass, const json_t *service)
{
    const char *type = obj_str(service, "spec.type");
    if (text_eq(type, "NodePort") || text_eq(type, "LoadBalancer") ||
        json_array_size(obj_get(service, "spec.externalIPs")))
        pass_event(pass, service, "Warning", "FieldIgnored",
                   "Only pods reach this Service: knap opens no node port, external IP or load "
                   "balancer. A Knative Service takes requests from outside.");
    obj_each(port, obj_get(service, "spec.ports"))
        if (!text_eq(obj_str(port, "protocol") ?: "TCP", "TCP"))
            pass_event(pass, service, "Warning", "FieldIgnored",
                       "spec.ports[%zu] has no effect: a cluster IP carries only TCP. A headless "
                       "Service (clusterIP: None) works with any protocol.",
                       port_index);
}

static bool reconcile(struct pass *pass, json_t *service, struct err *err)
{
    struct node *node = pass->context;
    bool gateway = is_gateway(pass->ns, pass->name);
    struct service_record *record = remember(node, service);
    if (wants_ip(service) && !record->ip) {
        if (!assign_ip(pass, service, err))
            return false;
        if (!gateway)
            warn_of_limits(pass, service);
    }
    if (record && record->ip)
        open_ports(node, record, service);
    if (gateway && text_eq(obj_str(service, "spec.type"), "LoadBalancer"))
        obj_set(service, "status.loadBalancer.ingress",
                json_pack("[{s:s}]", "ip", node->bridge_ip.text));

    json_auto_t *endpoints = sync_endpoints(pass, service, err);
    if (endpoints)
        network_put(node->network, service_new(service, endpoints));
    return endpoints != NULL;
}

static bool ensure(struct node *node, enum kind_id kind, json_t *object, struct err *err)
{
    json_auto_t *owned = object;
    if (cluster_has(node->cluster, kind, obj_namespace(owned), obj_name(owned)))
        return true;
    json_auto_t *stored = cluster_create(node->cluster, kind, owned, NULL, err);
    return stored ||
           err_wrap(err, "cannot create %s \"%s\"", kind_get(kind)->name, obj_name(owned));
}

static json_t *gateway_service(const char *name, const char *type)
{
    json_t *service = obj_new(KIND_CORE_SERVICE, INGRESS_NAMESPACE, name);
    obj_set(service, "spec",
            json_pack("{s:s, s:[{s:s, s:i, s:i, s:s}]}", "type", type, "ports", "name", "http2",
                      "port", GATEWAY_PORT, "targetPort", GATEWAY_PORT, "protocol", "TCP"));
    return service;
}

static bool ensure_gateway_services(struct node *node, struct err *err)
{
    return ensure(node, KIND_NAMESPACE, obj_new(KIND_NAMESPACE, NULL, INGRESS_NAMESPACE), err) &&
           ensure(node, KIND_CORE_SERVICE, gateway_service("kourier", "LoadBalancer"), err) &&
           ensure(node, KIND_CORE_SERVICE, gateway_service("kourier-internal", "ClusterIP"), err);
}

static void gone(struct pass *pass)
{
    struct node *node = pass->context;
    forget(node, pass->ns, pass->name);
    network_remove(node->network, pass->ns, pass->name);
    scoped(err_fini) struct err err = {0};
    if (is_gateway(pass->ns, pass->name) && !ensure_gateway_services(node, &err))
        pass_requeue_after(pass, 1000); /* its namespace is still being emptied */
}

static bool remember_item(void *node, const struct cluster_item *item)
{
    json_auto_t *service = obj_load(item->bytes);
    remember(node, service);
    return true;
}

static bool publish_item(void *arg, const struct cluster_item *item)
{
    struct node *node = arg;
    scoped(err_fini) struct err err = {0};
    json_auto_t *service = obj_parse(item->bytes, &err);
    json_auto_t *endpoints = cluster_get(node->cluster, KIND_ENDPOINTS, item->ns, item->name);
    network_put(node->network, service_new(service, endpoints));
    return true;
}

/* Pods that outlived the last server look names up before the first pass is over. */
static void start_dns(struct node *node)
{
    scoped(err_fini) struct err err = {0};
    scoped(selector_drop) struct selector *live =
        selector_parse("!" LABEL_SERVERLESS_SERVICE, &err);
    if (keeper_info(node->keeper)->inherited)
        cluster_scan(node->cluster,
                     &(struct cluster_query){.kind = KIND_CORE_SERVICE, .labels = live},
                     publish_item, node);
    network_start_dns(node->network);
}

/* Learns which cluster IPs are taken. Knative's own Services are many, and have none. */
bool services_begin(struct node *node, struct err *err)
{
    scoped(selector_drop) struct selector *plain =
        selector_parse("!" LABEL_SERVERLESS_SERVICE ",!" LABEL_ROUTE, err);
    cluster_scan(node->cluster, &(struct cluster_query){.kind = KIND_CORE_SERVICE, .labels = plain},
                 remember_item, node);
    start_dns(node);
    /* A namespace that was deleted just before the last stop refuses new objects for a while. */
    json_auto_t *ns = cluster_get(node->cluster, KIND_NAMESPACE, NULL, INGRESS_NAMESPACE);
    return obj_deleting(ns) || ensure_gateway_services(node, err);
}

json_t *services_links(struct node *node, const char *ns)
{
    json_t *links = json_object();
    map_foreach(entry, &node->services_seen) {
        const struct service_record *record = entry->value;
        if (!text_eq(record->ns, ns))
            continue;
        json_auto_t *service = cluster_get(node->cluster, KIND_CORE_SERVICE, ns, record->name);
        if (service && wants_ip(service) && obj_str(service, "spec.clusterIP"))
            endpoints_add_links(links, service);
    }
    return links;
}

static void on_service_change(struct controller *controller, void *node,
                              const struct cluster_change *change)
{
    (void)controller;
    const json_t *service = change->after ?: change->before;
    if (accepts(service) && wants_ip(service) &&
        !obj_equal(obj_get(change->before, "spec"), obj_get(change->after, "spec")))
        planner_on_links_change(node, change->ns);
}

static void on_pod_change(struct controller *controller, void *context,
                          const struct cluster_change *change)
{
    struct node *node = context;
    map_foreach(entry, &node->services_seen) {
        const struct service_record *record = entry->value;
        const json_t *selector = record->selector;
        if (text_eq(record->ns, change->ns) && json_object_size(selector) &&
            (labels_contain(obj_labels(change->before), selector) ||
             labels_contain(obj_labels(change->after), selector)))
            controller_enqueue(controller, change->ns, record->name);
    }
}

static void on_endpoints_change(struct controller *controller, void *context,
                                const struct cluster_change *change)
{
    (void)context;
    if (accepts(change->after ?: change->before))
        controller_enqueue(controller, change->ns, change->name);
}

void services_fini(struct node *node)
{
    map_foreach(entry, &node->services_seen) {
        const struct service_record *record = entry->value;
        forget(node, record->ns, record->name);
    }
    map_fini(&node->services_seen);
    map_fini(&node->cluster_ips);
}

const struct controller_type core_service_controller = {
    .name = "node",
    .kind = KIND_CORE_SERVICE,
    .reconcile = reconcile,
    .accepts = accepts,
    .gone = gone,
    .watches = CONTROLLER_WATCHES({KIND_CORE_SERVICE, .map = on_service_change},
                                  {KIND_POD, .map = on_pod_change},
                                  {KIND_ENDPOINTS, .map = on_endpoints_change}),
};
