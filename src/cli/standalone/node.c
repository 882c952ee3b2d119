#include "node/node.h"
#include "api/keys.h"
#include "autoscale/autoscale.h"
#include "cli/standalone/parts.h"
#include "gateway/gateway.h"
#include "http/resolver.h"
#include "node/keeper/keeper.h"

static void on_pod_ready(void *gateway, const char *ns, const char *revision, const char *pod,
                         const union address *address)
{
    gateway_pod_ready(gateway, ns, revision, pod, address);
}

static void on_pod_retire(void *gateway, const char *ns, const char *revision, const char *pod,
                          void (*drained)(void *), void *arg)
{
    gateway_pod_retire(gateway, ns, revision, pod, drained, arg);
}

/* With the requests of remnants, which gateway_pod_load leaves out. */
static uint32_t read_pod_load(void *gateway, const char *ns, const char *revision, const char *pod)
{
    return gateway_pod_watch(gateway, ns, revision, pod).load;
}

static void on_pod_failed(void *gateway, const char *ns, const char *revision, const char *reason,
                          const char *message)
{
    gateway_pod_failed(gateway, ns, revision, reason, message);
}

static struct node_pod_use watch_pod(void *gateway, const char *ns, const char *revision,
                                     const char *pod)
{
    struct gateway_pod_use use = gateway_pod_watch(gateway, ns, revision, pod);
    return (struct node_pod_use){.load = use.load, .last_end_ms = use.last_end_ms};
}

static int64_t read_waiting_since(void *gateway, const char *ns, const char *revision)
{
    return gateway_read_demand(gateway, ns, revision).waiting_since_ms;
}

static void on_yield(void *arg, const char *ns, const char *revision, int32_t pods)
{
    struct standalone *s = arg;
    if (s->autoscale)
        autoscale_yield(s->autoscale, ns, revision, pods);
}

static void on_found_awake(void *arg, const char *ns, const char *revision)
{
    struct standalone *s = arg;
    if (s->autoscale)
        autoscale_poke(s->autoscale, ns, revision);
}

bool standalone_start_node(struct standalone *s, const struct standalone_options *options,
                           struct err *err)
{
    const struct node_options node = {
        .keeper = options->keeper,
        .images = s->images,
        .hooks = {.ready = on_pod_ready,
                  .retire = on_pod_retire,
                  .load = read_pod_load,
                  .failed = on_pod_failed,
                  .watch = watch_pod,
                  .waiting_since = read_waiting_since,
                  .arg = s->gateway},
        .on_yield = on_yield,
        .on_found_awake = on_found_awake,
        .arg = s,
    };
    union address dns = keeper_info(options->keeper)->bridge;
    dns.v4.sin_port = htons(53);
    resolver_use_cluster(&dns, CLUSTER_DOMAIN);
    s->node = node_new(s->cluster, &node, err);
    return s->node;
}
