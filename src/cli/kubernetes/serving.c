/* serving.c: pods to the gateway on every replica, and Serving's controllers on the leader. */
#include "base/alloc.h"
#include "cli/kubernetes/table.h"
#include "image/image.h"
#include "kube/operator/workload.h"
#include "kube/peers/peers.h"
#include "kube/pods/give_way.h"
#include "kube/pods/shrink.h"

enum {
    HTTP_PORT = 80, /* of the gateway's Service */
    HTTPS_PORT = 443,
};

static void on_pod_ready(void *arg, const char *ns, const char *revision, const char *pod,
                         const union address *address)
{
    const struct kubernetes *k = arg;
    gateway_pod_ready(k->gateway, ns, revision, pod, address);
}

static void on_pod_retire(void *arg, const char *ns, const char *revision, const char *pod)
{
    const struct kubernetes *k = arg;
    gateway_pod_retire(k->gateway, ns, revision, pod, NULL, NULL);
}

static void on_pod_failed(void *arg, const char *ns, const char *revision, const char *reason,
                          const char *message)
{
    const struct kubernetes *k = arg;
    gateway_pod_failed(k->gateway, ns, revision, reason, message);
}

static uint32_t read_pod_load(void *arg, const char *ns, const char *revision, const char *pod)
{
    const struct kubernetes *k = arg;
    return gateway_pod_load(k->gateway, ns, revision, pod) +
           peers_pod_load(k->peers, ns, revision, pod);
}

static bool drain_pods(void *arg, const json_t *deployment, int32_t *replicas, struct err *err)
{
    const struct kubernetes *k = arg;
    return shrink_step(k->cluster, &k->pods_hooks, deployment, replicas, err);
}

static struct autoscale_demand read_demand(void *arg, const char *ns, const char *revision)
{
    const struct kubernetes *k = arg;
    struct gateway_demand seen = gateway_read_demand(k->gateway, ns, revision);
    struct ledger_demand others = peers_demand(k->peers, ns, revision);
    return (struct autoscale_demand){.requests = seen.requests + others.requests,
                                     .request_us = seen.request_us + others.request_us,
                                     .open = seen.open + others.open,
                                     .waiting = seen.waiting + others.waiting};
}

void kubernetes_preset_serving(struct kubernetes *k)
{
    const struct kubernetes_options *options = k->options;
    k->pods_hooks =
        (struct pods_hooks){on_pod_ready, on_pod_retire, on_pod_failed, read_pod_load, k};
    k->autoscale_hooks =
        (struct autoscale_hooks){.demand = read_demand, .drain = drain_pods, .arg = k};
    k->serving_options.kubernetes = true;
    k->serving_options.sidecar_image = getenv("KNAP_IMAGE");
    k->serving_options.http_port = k->in_pod ? HTTP_PORT : address_port(&options->public.address);
    if (options->tls.fd >= 0)
        k->serving_options.https_port =
            k->in_pod ? HTTPS_PORT : address_port(&options->tls.address);
}

static void *start_pods(struct kubernetes *k, struct err *err)
{
    (void)err;
    k->pods = pods_new(k->cluster, &k->pods_hooks);
    return k->pods;
}

static void stop_pods(struct kubernetes *k, void *state)
{
    k->pods = NULL;
    pods_free(state);
}

const struct part pods_part = {PART_REPLICA, PART_SERVING, start_pods, .stop = stop_pods};

void kubernetes_poke(struct kubernetes *k, const char *ns, const char *revision)
{
    pthread_mutex_lock(&k->autoscale_lock);
    if (k->autoscale)
        autoscale_poke(k->autoscale, ns, revision);
    pthread_mutex_unlock(&k->autoscale_lock);
}

static void set_autoscale(struct kubernetes *k, struct autoscale *autoscale)
{
    pthread_mutex_lock(&k->autoscale_lock);
    k->autoscale = autoscale;
    pthread_mutex_unlock(&k->autoscale_lock);
}

static void *start_autoscale(struct kubernetes *k, struct err *err)
{
    (void)err;
    set_autoscale(k, autoscale_new(k->cluster, &k->autoscale_hooks));
    return k->autoscale;
}

static void stop_autoscale(struct kubernetes *k, void *state)
{
    set_autoscale(k, NULL);
    autoscale_free(state);
}

const struct part autoscale_part = {PART_LEADER, PART_SERVING, start_autoscale,
                                    .stop = stop_autoscale};

/* This replica's share of the requests stands for all. */
static int64_t read_last_use(void *arg, const char *ns, const char *revision, const char *pod)
{
    const struct kubernetes *k = arg;
    return gateway_pod_watch(k->gateway, ns, revision, pod).last_end_ms;
}

static void on_yield(void *arg, const char *ns, const char *revision, int32_t pods)
{
    const struct kubernetes *k = arg;
    autoscale_yield(k->autoscale, ns, revision, pods);
}

static void *start_give_way(struct kubernetes *k, struct err *err)
{
    (void)err;
    return give_way_new(k->cluster,
                        &(struct give_way_options){&k->pods_hooks, read_last_use, on_yield, k});
}

static void stop_give_way(struct kubernetes *k, void *state)
{
    (void)k;
    give_way_free(state);
}

const struct part give_way_part = {PART_LEADER, PART_SERVING, start_give_way,
                                   .stop = stop_give_way};

static void *start_workload(struct kubernetes *k, struct err *err)
{
    (void)err;
    return controller_new(k->cluster, &workload_controller, NULL);
}

static void stop_workload(struct kubernetes *k, void *state)
{
    (void)k;
    controller_free(state);
}

const struct part workload_part = {PART_LEADER, PART_SERVING, start_workload,
                                   .stop = stop_workload};

/* The image store only resolves tags, and stays empty. */
static void *start_serving(struct kubernetes *k, struct err *err)
{
    scoped(free_drop) char *dir = xasprintf("%s/images", k->options->data_dir);
    k->serving_options.images = image_store_open(dir, err);
    return k->serving_options.images ? serving_new(k->cluster, &k->serving_options) : NULL;
}

static void stop_serving(struct kubernetes *k, void *state)
{
    serving_free(state);
    image_store_close(take(k->serving_options.images));
}

const struct part serving_part = {PART_LEADER, PART_SERVING, start_serving, .stop = stop_serving};
