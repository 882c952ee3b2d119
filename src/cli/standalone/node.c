#include "node/node.h"
#include "cli/standalone/parts.h"
#include "gateway/gateway.h"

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

static uint32_t read_pod_load(void *gateway, const char *ns, const char *revision, const char *pod)
{
    return gateway_pod_load(gateway, ns, revision, pod);
}

static void on_pod_failed(void *gateway, const char *ns, const char *revision, const char *reason,
                          const char *message)
{
    gateway_pod_failed(gateway, ns, revision, reason, message);
}

bool standalone_start_node(struct standalone *s, const struct standalone_options *options,
                           struct err *err)
{
    const struct node_options node = {
        .keeper = options->keeper,
        .images = s->images,
        .hooks = {on_pod_ready, on_pod_retire, read_pod_load, on_pod_failed, s->gateway},
    };
    s->node = node_new(s->cluster, &node, err);
    return s->node;
}
