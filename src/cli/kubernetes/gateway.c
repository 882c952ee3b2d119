/* gateway.c: the gateway, and the telemetry that it reports to. */
#include "base/alloc.h"
#include "base/delay.h"
#include "cli/kubernetes/table.h"
#include "cli/wiring/metrics.h"
#include "cli/wiring/observer.h"
#include "eventing/plane/plane.h"
#include "kube/peers/peers.h"

enum {
    /* How long kube-proxy and load balancers may still send connections to a pod that is going. */
    LINGER_MS = 5000
};

struct front {
    struct kubernetes *k;
    struct delay *linger;
};

static void write_backlogs(void *arg, struct buf *out)
{
    const struct kubernetes *k = arg;
    json_auto_t *topics = k->plane ? plane_report(k->plane) : NULL;
    if (topics)
        metrics_write_backlogs(out, topics);
}

static void *start_telemetry(struct kubernetes *k, struct err *err)
{
    return observer_new(k->cluster, k->options->metrics.fd, write_backlogs, k, err);
}

static void stop_telemetry(struct kubernetes *k, void *state)
{
    (void)k;
    observer_free(state);
}

const struct part telemetry_part = {
    .stage = PART_REPLICA, .start = start_telemetry, .stop = stop_telemetry};

static void on_waiting(void *arg, const char *ns, const char *revision, uint32_t pods)
{
    struct kubernetes *k = arg;
    (void)pods;
    kubernetes_poke(k, ns, revision);
    peers_hurry(k->peers);
}

void kubernetes_preset_gateway(struct kubernetes *k)
{
    k->gateway_options = (struct gateway_options){
        .workers = k->options->workers,
        .classes = k->options->serving ? GATEWAY_OWN_CLASSES : GATEWAY_NO_CLASS,
        .hooks = {.on_waiting = on_waiting, .arg = k},
    };
}

static void on_drained(void *k)
{
    kubernetes_drained(k);
}

static void on_lingered(void *arg)
{
    struct kubernetes *k = ((struct front *)arg)->k;
    gateway_drain(k->gateway, k->drain_ms, on_drained, k);
}

static void *start_gateway(struct kubernetes *k, struct err *err)
{
    const struct gateway_listener listeners[] = {
        {.fd = k->options->public.fd},
        {.fd = k->options->internal.fd, .internal = true},
        {.fd = k->options->peers.fd, .peers = true},
        {.fd = k->options->tls.fd, .tls = true}, /* last, since it may be off */
    };
    struct gateway_options options = k->gateway_options;
    options.listeners = listeners;
    options.listener_count = countof(listeners) - (k->options->tls.fd < 0);
    k->gateway = gateway_new(k->cluster, &options, err);
    if (!k->gateway)
        return NULL;
    struct front *front = xmalloc(sizeof *front);
    *front = (struct front){k, delay_new(k->loop, on_lingered, front)};
    return front;
}

static void drain_gateway(struct kubernetes *k, void *state)
{
    const struct front *front = state;
    delay_start(front->linger, k->in_pod ? LINGER_MS : 0);
}

static void stop_gateway(struct kubernetes *k, void *state)
{
    struct front *front = state;
    delay_free(front->linger);
    free(front);
    gateway_free(k->gateway);
    k->gateway = NULL;
}

const struct part gateway_part = {
    .stage = PART_REPLICA, .start = start_gateway, .drain = drain_gateway, .stop = stop_gateway};
