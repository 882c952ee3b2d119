/* The parts, in the order that a request meets them:
 *
 *   worker      a thread, its loop and its listeners
 *   front       probes, redirects, unknown hosts
 *   routes      host -> ingress -> split -> queue; written by reconciler
 *   gate        keys, models and sessions, for the routes that have a policy
 *   queue       a revision's line and pods; given its limits by backends
 *   passage     a request's place in a queue, and the head that forward makes for the pod
 *   proxy       relays both ways; timeouts and retries
 *
 * A guest's claim has a passage too. With several replicas, ownership tells a queue whether its
 * slots are its own to give, and relay carries a request to the replica whose they are. */
#include "gateway/gateway.h"

#include "api/config.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "cluster/watch.h"
#include "gateway/drain.h"
#include "gateway/ownership.h"
#include "gateway/reconciler.h"
#include "gateway/replicas.h"
#include "gateway/succession.h"
#include "http/pool.h"
#include "http/server.h"

struct gateway {
    struct cluster *cluster;
    struct cluster_subscription *config;
    struct queues queues;
    struct routes *routes;
    struct backends *backends;
    struct reconciler *reconciler;
    struct drain *drain;

    struct http_group **groups; /* one for each listener */
    size_t group_count;
    struct worker **workers;
    unsigned worker_count;
};

/* Old routes, on their way past every worker. The last one frees them. */
struct farewell {
    _Atomic unsigned left;
    struct routes_litter *litter;
};

static void pass_farewell(void *arg)
{
    struct farewell *farewell = arg;
    if (--farewell->left)
        return;
    routes_litter_free(farewell->litter);
    free(farewell);
}

static void discard_routes(void *arg, struct routes_litter *litter)
{
    struct gateway *gateway = arg;
    struct farewell *farewell = xmalloc(sizeof *farewell);
    *farewell = (struct farewell){gateway->worker_count + 1, litter};
    for (unsigned i = 0; i < gateway->worker_count; i++)
        worker_post(gateway->workers[i], pass_farewell, farewell);
    pass_farewell(farewell);
}

static void free_pool(void *pool)
{
    http_pool_free(pool);
}

static void on_pool_unused(struct queues *queues, unsigned loop, void *pool)
{
    worker_post(container_of(queues, struct gateway, queues)->workers[loop], free_pool, pool);
}

static void on_config(void *arg)
{
    struct gateway *gateway = arg;
    const char *proxies = cluster_config(gateway->cluster)->network.trusted_proxies;
    for (unsigned i = 0; i < gateway->worker_count; i++)
        worker_trust(gateway->workers[i], proxies);
}

static bool start_workers(struct gateway *gateway, const struct gateway_options *options,
                          struct err *err)
{
    gateway->groups = xcalloc(options->listener_count, sizeof *gateway->groups);
    while (gateway->group_count < options->listener_count)
        gateway->groups[gateway->group_count++] = http_group_new();

    gateway->workers = xcalloc(gateway->queues.loops, sizeof *gateway->workers);
    for (unsigned i = 0; i < gateway->queues.loops; i++) {
        gateway->workers[i] =
            worker_new(i, options, gateway->groups, gateway->routes, &gateway->queues, err);
        if (!gateway->workers[i])
            return false;
        gateway->worker_count++;
    }
    on_config(gateway);
    gateway->config = cluster_subscribe_config(gateway->cluster, on_config, gateway);
    for (unsigned i = 0; i < gateway->worker_count; i++)
        if (!worker_start(gateway->workers[i], err))
            return false;
    return true;
}

struct gateway *gateway_new(struct cluster *cluster, const struct gateway_options *options,
                            struct err *err)
{
    struct gateway *gateway = xmalloc(sizeof *gateway);
    *gateway = (struct gateway){
        .cluster = cluster,
        .queues = {.loops = MAX(options->workers, 1),
                   .hooks = options->hooks,
                   .on_pool_unused = on_pool_unused,
                   .lock = PTHREAD_MUTEX_INITIALIZER},
        .routes = routes_new(),
    };
    log_note("gateway", "started with %u loops", gateway->queues.loops);
    if (options->peers.tls)
        queues_share(&gateway->queues);
    gateway->backends = backends_new(cluster, &gateway->queues);
    struct reconciler_options reconciler = {
        .routes = gateway->routes,
        .backends = gateway->backends,
        .internal_ip = options->internal_ip,
        .classes = options->classes,
        .discard = discard_routes,
        .arg = gateway,
    };
    gateway->reconciler = reconciler_new(cluster, &reconciler);

    /* Only now, so that no request after a restart meets routes that are incomplete. */
    if (start_workers(gateway, options, err))
        return gateway;
    err_wrap(err, "cannot start the gateway's workers");
    gateway_free(gateway);
    return NULL;
}

void gateway_drain(struct gateway *gateway, int64_t deadline_ms, void (*done)(void *), void *arg)
{
    gateway->drain = drain_new(cluster_loop(gateway->cluster), gateway->workers,
                               gateway->worker_count, deadline_ms, done, arg);
}

void gateway_free(struct gateway *gateway)
{
    if (!gateway)
        return;
    cluster_unsubscribe(gateway->config);
    for (unsigned i = 0; i < gateway->worker_count; i++)
        worker_halt(gateway->workers[i]);
    drain_free(gateway->drain);
    reconciler_free(gateway->reconciler);
    backends_free(gateway->backends);
    routes_free(gateway->routes);
    queues_fini(&gateway->queues); /* hands the workers their pools to free */
    for (unsigned i = 0; i < gateway->worker_count; i++)
        worker_free(gateway->workers[i]);
    for (size_t i = 0; i < gateway->group_count; i++)
        http_group_free(gateway->groups[i]);
    free(gateway->groups);
    free(gateway->workers);
    free(gateway);
}

void gateway_pod_ready(struct gateway *gateway, const char *ns, const char *revision,
                       const char *pod, const union address *address)
{
    scoped(queue_drop) struct queue *queue = queue_open(&gateway->queues, ns, revision);
    queue_pod_ready(queue, pod, address);
}

void gateway_pod_retire(struct gateway *gateway, const char *ns, const char *revision,
                        const char *pod, void (*drained)(void *), void *arg)
{
    scoped(queue_drop) struct queue *queue = queue_open(&gateway->queues, ns, revision);
    queue_pod_retire(queue, pod, drained, arg);
}

uint32_t gateway_pod_load(struct gateway *gateway, const char *ns, const char *revision,
                          const char *pod)
{
    scoped(queue_drop) struct queue *queue = queue_find(&gateway->queues, ns, revision);
    return queue ? queue_pod_load(queue, pod) : 0;
}

struct gateway_pod_use gateway_pod_watch(struct gateway *gateway, const char *ns,
                                         const char *revision, const char *pod)
{
    scoped(queue_drop) struct queue *queue = queue_find(&gateway->queues, ns, revision);
    return queue ? queue_pod_watch(queue, pod) : (struct gateway_pod_use){0};
}

void gateway_pod_failed(struct gateway *gateway, const char *ns, const char *revision,
                        const char *reason, const char *message)
{
    scoped(queue_drop) struct queue *queue = queue_find(&gateway->queues, ns, revision);
    if (queue)
        queue_pod_failed(queue, reason, message);
}

struct gateway_demand gateway_read_demand(struct gateway *gateway, const char *ns,
                                          const char *revision)
{
    scoped(queue_drop) struct queue *queue = queue_find(&gateway->queues, ns, revision);
    return queue ? queue_read_demand(queue, clock_mono_ns() / 1000) : (struct gateway_demand){0};
}

void gateway_set_owners(struct gateway *gateway, const struct shard_owner owners[SHARD_COUNT])
{
    queues_set_owners(&gateway->queues, owners);
}

void gateway_lose_owner(struct gateway *gateway, const union address *owner)
{
    for (unsigned i = 0; i < gateway->worker_count; i++)
        worker_lose_owner(gateway->workers[i], owner);
}

json_t *gateway_read_leftovers(struct gateway *gateway)
{
    return queues_read_leftovers(&gateway->queues);
}

void gateway_set_leftovers(struct gateway *gateway, const json_t *leftovers)
{
    queues_set_leftovers(&gateway->queues, leftovers);
}

json_t *gateway_take_demand(struct gateway *gateway)
{
    return queues_take_demand(&gateway->queues);
}

void gateway_set_leading(struct gateway *gateway, bool leading)
{
    reconciler_mute(gateway->reconciler, !leading);
}

void gateway_drain_guest(struct gateway *gateway)
{
    for (unsigned i = 0; i < gateway->worker_count; i++)
        worker_drain_guest(gateway->workers[i]);
}

void gateway_name_successor(struct gateway *gateway, const union address *address,
                            struct tls_context *tls)
{
    gateway->queues.successor = *address;
    for (unsigned i = 0; i < gateway->worker_count; i++)
        worker_name_successor(gateway->workers[i], tls);
}

bool gateway_guest_is_idle(struct gateway *gateway)
{
    bool idle = true;
    for (unsigned i = 0; i < gateway->worker_count; i++)
        idle = worker_guest_is_idle(gateway->workers[i]) && idle;
    return idle;
}

void gateway_suspend(struct gateway *gateway)
{
    for (unsigned i = 0; i < gateway->worker_count; i++)
        worker_suspend(gateway->workers[i]);
    gateway->queues.hooks = (struct gateway_hooks){0};
    queues_leave(&gateway->queues);
}

bool gateway_resume(struct gateway *gateway, struct err *err)
{
    for (unsigned i = 0; i < gateway->worker_count; i++)
        if (!worker_start(gateway->workers[i], err))
            return false;
    return true;
}

json_t *gateway_read_loads(struct gateway *gateway)
{
    return queues_read_loads(&gateway->queues);
}

void gateway_hurry(struct gateway *gateway)
{
    for (unsigned i = 0; i < gateway->worker_count; i++)
        worker_hurry(gateway->workers[i]);
}

bool gateway_is_empty(const struct gateway *gateway)
{
    for (unsigned i = 0; i < gateway->worker_count; i++)
        if (!worker_is_empty(gateway->workers[i]))
            return false;
    return true;
}
