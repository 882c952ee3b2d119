#include "gateway/backends.h"

#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/json_tree.h"
#include "base/text.h"
#include "cluster/watch.h"
#include "gateway/queue.h"
#include "telemetry/meter.h"

enum {
    SERVICE_TIMEOUT_S = 300 /* a core Service has no field for it */
};

struct service_port {
    struct service_port *next; /* of the same Service */
    json_t *port;
    struct queue *queue;
    json_t *pods; /* an object whose keys are the addresses that the queue knows */
};

struct backends {
    struct cluster *cluster;
    struct queues *queues;
    struct cluster_subscription *subscriptions[3];
    struct map services; /* "namespace/name" to its first service_port */
    size_t sweep_at;     /* the size of `services` at which to forget those that nothing uses */
};

static uint32_t spec_number(const json_t *revision, const char *path)
{
    int64_t value = obj_int(revision, path, 0);
    return MIN(MAX(value, 0), INT32_MAX);
}

static struct queue_limits revision_limits(const json_t *revision)
{
    struct queue_limits limits = {
        .exists = revision != NULL,
        .concurrency = spec_number(revision, "spec.containerConcurrency"),
        .timeout_s = spec_number(revision, "spec.timeoutSeconds"),
        .response_start_s = spec_number(revision, "spec.responseStartTimeoutSeconds"),
        .idle_s = spec_number(revision, "spec.idleTimeoutSeconds"),
    };
    const json_t *containers = obj_get(revision, "spec.containers");
    obj_each(container, containers)
        limits.h2c |= obj_find(obj_get(container, "ports"), "name", "h2c") != NULL;
    return limits;
}

/* A Revision that exists holds a reference, so its totals last while no route or pod does. */
static void set_revision(struct backends *backends, const char *ns, const char *name,
                         const json_t *revision)
{
    scoped(queue_drop) struct queue *queue = queue_open(backends->queues, ns, name);
    if (revision && !queue_meter(queue)) {
        const struct meter_name meter = {METER_REVISION, ns, name,
                                         .parent = obj_label(revision, LABEL_CONFIGURATION),
                                         .detail = obj_label(revision, LABEL_SERVICE)};
        queue_set_meter(queue, meter_open(&meter));
    }
    bool existed = queue_limits(queue).exists;
    queue_set_limits(queue, revision_limits(revision));
    if (revision && !existed)
        queue_ref(queue);
    else if (!revision && existed)
        queue_unref(queue);
}

static void on_revision(void *arg, const struct cluster_change *change)
{
    set_revision(arg, change->ns, change->name, change->after);
}

static bool load_revision(void *arg, const struct cluster_item *item)
{
    json_auto_t *revision = obj_load(item->bytes);
    set_revision(arg, item->ns, item->name, revision);
    return true;
}

static const json_t *find_port(const json_t *service, const json_t *wanted)
{
    const json_t *ports = obj_get(service, "spec.ports");
    obj_each(port, ports)
        if (obj_equal(obj_get(port, json_is_string(wanted) ? "name" : "port"), wanted))
            return port;
    return NULL;
}

/* The ready addresses behind a Service's port, as the keys of an object. */
static json_t *list_addresses(const json_t *endpoints, const json_t *port)
{
    json_t *found = json_object();
    const json_t *subsets = port ? obj_get(endpoints, "subsets") : NULL;
    obj_each(subset, subsets) {
        int64_t number = 0;
        obj_each(candidate, obj_get(subset, "ports"))
            if (text_eq(obj_str(candidate, "name"), obj_str(port, "name")))
                number = obj_int(candidate, "port", 0);
        obj_each(item, obj_get(subset, "addresses")) {
            union address address;
            if (number && address_from_ip(obj_str(item, "ip") ?: "", number, &address))
                json_object_set_new(found, address_format(&address).text, json_true());
        }
    }
    return found;
}

static void sync_port(struct service_port *entry, const json_t *service, const json_t *endpoints)
{
    const json_t *port = find_port(service, entry->port);
    const char *name = obj_str(port, "name");
    struct queue_limits limits = {
        .exists = port != NULL,
        .h2c = text_eq(name, "h2c") || text_eq(name, "http2") ||
               text_eq(obj_str(port, "appProtocol"), "kubernetes.io/h2c"),
        .unscaled = true,
        .timeout_s = SERVICE_TIMEOUT_S,
    };
    queue_set_limits(entry->queue, limits);

    json_auto_t *before = entry->pods;
    entry->pods = list_addresses(endpoints, port);
    obj_each_key(pod, entry->pods) {
        scoped(err_fini) struct err err = {0};
        union address address;
        if (!json_object_get(before, pod) && address_parse(pod, &address, &err))
            queue_pod_ready(entry->queue, pod, &address);
    }
    obj_each_key(pod, before)
        if (!json_object_get(entry->pods, pod))
            queue_pod_retire(entry->queue, pod, NULL, NULL);
}

static void sync_service(struct backends *backends, const char *ns, const char *name,
                         struct service_port *ports)
{
    json_auto_t *service = cluster_get(backends->cluster, KIND_CORE_SERVICE, ns, name);
    json_auto_t *endpoints = cluster_get(backends->cluster, KIND_ENDPOINTS, ns, name);

    /* A Route's placeholder leads back to the gateway, so a request would go round and round. */
    bool placeholder = text_eq(obj_str(obj_controller(service), "kind"), "Route");
    for (struct service_port *entry = ports; entry; entry = entry->next)
        sync_port(entry, placeholder ? NULL : service, endpoints);
}

static void free_ports(void *first)
{
    for (struct service_port *entry = first, *next = NULL; entry; entry = next) {
        next = entry->next;
        queue_unref(entry->queue);
        json_decref(entry->port);
        json_decref(entry->pods);
        free(entry);
    }
}

static void on_service(void *arg, const struct cluster_change *change)
{
    struct backends *backends = arg;
    scoped(free_drop) char *key = xasprintf("%s/%s", change->ns, change->name);
    struct service_port *ports = map_get(&backends->services, key);
    if (ports)
        sync_service(backends, change->ns, change->name, ports);
}

static bool in_use(const struct service_port *ports)
{
    for (const struct service_port *entry = ports; entry; entry = entry->next)
        if (queue_is_shared(entry->queue))
            return true;
    return false;
}

static void sweep_services(struct backends *backends)
{
    map_foreach(item, &backends->services) {
        if (in_use(item->value))
            continue;
        for (struct service_port *entry = item->value; entry; entry = entry->next)
            sync_port(entry, NULL, NULL);
        free_ports(map_remove(&backends->services, item->key));
    }
    backends->sweep_at = 2 * backends->services.count + 1;
}

static struct queue *open_service(struct backends *backends, const struct ingress_backend *backend)
{
    if (backends->services.count >= backends->sweep_at)
        sweep_services(backends);
    scoped(free_drop) char *key = xasprintf("%s/%s", backend->ns, backend->name);
    struct service_port *first = map_get(&backends->services, key);
    for (struct service_port *entry = first; entry; entry = entry->next)
        if (obj_equal(entry->port, backend->port))
            return queue_ref(entry->queue);

    /* No revision has a colon in its name. */
    const char *port_name = json_string_value(backend->port);
    scoped(free_drop) char *name =
        port_name ? xasprintf("%s:%s", backend->name, port_name)
                  : xasprintf("%s:%lld", backend->name, json_integer_value(backend->port));
    struct service_port *entry = xmalloc(sizeof *entry);
    *entry = (struct service_port){
        .next = first,
        .port = json_deep_copy(backend->port),
        .queue = queue_open(backends->queues, backend->ns, name),
    };
    map_put(&backends->services, key, entry);
    sync_service(backends, backend->ns, backend->name, entry);
    return queue_ref(entry->queue);
}

struct queue *backends_open(void *arg, const struct ingress_backend *backend)
{
    struct backends *backends = arg;
    if (backend->port && !cluster_has(backends->cluster, KIND_REVISION, backend->ns, backend->name))
        return open_service(backends, backend);
    return queue_open(backends->queues, backend->ns, backend->name);
}

struct backends *backends_new(struct cluster *cluster, struct queues *queues)
{
    struct backends *backends = xmalloc(sizeof *backends);
    *backends = (struct backends){
        .cluster = cluster,
        .queues = queues,
        .subscriptions = {cluster_subscribe(cluster, KIND_REVISION, on_revision, backends),
                          cluster_subscribe(cluster, KIND_CORE_SERVICE, on_service, backends),
                          cluster_subscribe(cluster, KIND_ENDPOINTS, on_service, backends)},
    };
    cluster_scan(cluster, &(struct cluster_query){.kind = KIND_REVISION}, load_revision, backends);
    return backends;
}

void backends_free(struct backends *backends)
{
    if (!backends)
        return;
    for (size_t i = 0; i < countof(backends->subscriptions); i++)
        cluster_unsubscribe(backends->subscriptions[i]);
    map_clear(&backends->services, free_ports);
    free(backends);
}
