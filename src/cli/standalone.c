/* The folders of floor 5 do not know each other. Each states what it needs as hooks, and the
 * functions here pass those on.
 *
 * Gateway and node call each other from their own threads. The gateway's side of that wire is
 * guarded, so that it can be connected after both exist and cut before either goes. */
#include "cli/standalone.h"

#include <pthread.h>

#include "api/names.h"
#include "apiserver/apiserver.h"
#include "autoscale/autoscale.h"
#include "base/alloc.h"
#include "base/log_history.h"
#include "cluster/local.h"
#include "gateway/gateway.h"
#include "image/image.h"
#include "node/keeper/keeper.h"
#include "node/node.h"
#include "serving/serving.h"

struct standalone {
    struct keeper *keeper;
    struct cluster *cluster;
    struct image_store *images;
    struct gateway *gateway;
    struct node *node;
    struct autoscale *autoscale;
    struct serving *serving;
    struct apiserver *apiserver;

    pthread_mutex_t wire_lock;
    pthread_cond_t wire_changed;
    enum {
        WIRE_PENDING,
        WIRE_CONNECTED,
        WIRE_CUT
    } wire;

    void (*stopped)(void *);
    void *stopped_arg;
};

static void set_wire(struct standalone *s, bool connected)
{
    pthread_mutex_lock(&s->wire_lock);
    s->wire = connected ? WIRE_CONNECTED : WIRE_CUT;
    pthread_cond_broadcast(&s->wire_changed);
    pthread_mutex_unlock(&s->wire_lock);
}

static void on_waiting(void *arg, const char *ns, const char *revision, uint32_t pods)
{
    struct standalone *s = arg;
    pthread_mutex_lock(&s->wire_lock);
    while (s->wire == WIRE_PENDING) /* a request that came during start-up */
        pthread_cond_wait(&s->wire_changed, &s->wire_lock);
    if (s->wire == WIRE_CONNECTED) {
        if (pods == 0)
            node_wake(s->node, ns, child_name(revision, "-deployment").text);
        autoscale_poke(s->autoscale, ns, revision);
    }
    pthread_mutex_unlock(&s->wire_lock);
}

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

static struct autoscale_demand read_demand(void *arg, const char *ns, const char *revision)
{
    struct standalone *s = arg;
    struct gateway_demand seen = gateway_read_demand(s->gateway, ns, revision);
    return (struct autoscale_demand){.requests = seen.requests,
                                     .request_us = seen.request_us,
                                     .open = seen.open,
                                     .waiting = seen.waiting};
}

static bool read_usage(void *arg, const char *ns, const char *pod, struct autoscale_usage *usage)
{
    struct standalone *s = arg;
    struct node_usage seen;
    if (!node_pod_usage(s->node, ns, pod, &seen))
        return false;
    *usage = (struct autoscale_usage){.cpu_us = seen.cpu_us, .memory_bytes = seen.memory_bytes};
    return true;
}

static void *open_log(void *node, const char *ns, const char *pod,
                      const struct apiserver_log_query *asked, void (*on_more)(void *), void *arg,
                      struct err *err)
{
    const struct node_log_query query = {
        .container = asked->container,
        .follow = asked->follow,
        .previous = asked->previous,
        .timestamps = asked->timestamps,
        .gone = asked->gone,
        .tail_lines = asked->tail_lines,
        .since_wall_ms = asked->since_wall_ms,
        .limit_bytes = asked->limit_bytes,
    };
    return node_log_open(node, ns, pod, &query, on_more, arg, err);
}

static json_t *list_gone_logs(void *node, const char *ns)
{
    return node_log_list_gone(node, ns);
}

static bool read_log(void *log, struct slice *piece)
{
    return node_log_read(log, piece);
}

static void close_log(void *log)
{
    node_log_close(log);
}

static void *start_exec(void *node, const json_t *pod, const struct command_spec *spec,
                        command_started_fn *started, void *arg, struct err *err)
{
    return node_exec_start(node, pod, spec, started, arg, err);
}

static void cancel_exec(void *exec)
{
    node_exec_cancel(exec);
}

static void on_images_changed(void *arg)
{
    struct standalone *s = arg;
    serving_images_changed(s->serving);
    node_prune_layers(s->node);
}

static bool publish_kubeconfig(void *arg, struct slice text, struct err *err)
{
    struct standalone *s = arg;
    return keeper_publish_kubeconfig(s->keeper, text, err);
}

static bool open_storage(struct standalone *s, uv_loop_t *loop, const struct keeper_info *host,
                         struct err *err)
{
    scoped(free_drop) char *path = xasprintf("%s/objects.db", host->state_dir);
    s->cluster = cluster_open_local(loop, path, err);
    s->images = s->cluster ? image_store_open(host->image_dir, err) : NULL;
    return s->images;
}

static bool start_gateway(struct standalone *s, const struct standalone_options *options,
                          struct err *err)
{
    const struct keeper_info *host = keeper_info(options->keeper);
    const struct address_text bridge = address_format_ip(&host->bridge);
    const struct gateway_listener listeners[] = {
        {.fd = options->public.fd},
        {.fd = options->internal.fd, .internal = true},
        {.fd = host->gateway_fd, .internal = true},
    };
    const struct gateway_options gateway = {
        .listeners = listeners,
        .listener_count = countof(listeners),
        .workers = options->workers,
        .internal_ip = bridge.text,
        .hooks = {.on_waiting = on_waiting, .arg = s},
    };
    s->gateway = gateway_new(s->cluster, &gateway, err);
    return s->gateway;
}

static bool start_controllers(struct standalone *s, const struct standalone_options *options,
                              struct err *err)
{
    const struct node_options node = {
        .keeper = options->keeper,
        .images = s->images,
        .hooks = {on_pod_ready, on_pod_retire, read_pod_load, on_pod_failed, s->gateway},
    };
    s->node = node_new(s->cluster, &node, err);
    if (!s->node)
        return false;
    s->autoscale = autoscale_new(s->cluster, &(struct autoscale_hooks){read_demand, read_usage, s});
    s->serving = serving_new(
        s->cluster, &(struct serving_options){s->images, address_port(&options->public.address)});
    set_wire(s, true);
    return true;
}

static bool start_api(struct standalone *s, const struct standalone_options *options,
                      struct err *err)
{
    const struct apiserver_options api = {
        .cluster = s->cluster,
        .images = s->images,
        .logs = {open_log, read_log, close_log, list_gone_logs, s->node},
        .exec = {start_exec, cancel_exec, s->node},
        .on_images_changed = on_images_changed,
        .publish_kubeconfig = publish_kubeconfig,
        .arg = s,
        .fd = options->api.fd,
        .address = options->api.address,
        .state_dir = keeper_info(options->keeper)->state_dir,
    };
    s->apiserver = apiserver_new(&api, err);
    return s->apiserver;
}

struct standalone *standalone_new(uv_loop_t *loop, const struct standalone_options *options,
                                  struct err *err)
{
    struct standalone *s = xcalloc(1, sizeof *s);
    s->keeper = options->keeper;
    log_history_enable();
    pthread_mutex_init(&s->wire_lock, NULL);
    pthread_cond_init(&s->wire_changed, NULL);
    if (open_storage(s, loop, keeper_info(options->keeper), err) &&
        start_gateway(s, options, err) && start_controllers(s, options, err) &&
        start_api(s, options, err))
        return s;
    standalone_free(s);
    return NULL;
}

/* Pods that are stopped with knap are no news about their revisions, so nothing may react. */
static void stop_controllers(struct standalone *s)
{
    set_wire(s, false);
    apiserver_free(take(s->apiserver));
    if (s->serving)
        serving_free(take(s->serving));
    if (s->autoscale)
        autoscale_free(take(s->autoscale));
}

static void on_drained(void *arg)
{
    struct standalone *s = arg;
    stop_controllers(s);
    node_stop(s->node, s->stopped, s->stopped_arg);
}

void standalone_stop(struct standalone *s, int64_t drain_ms, void (*done)(void *), void *arg)
{
    s->stopped = done;
    s->stopped_arg = arg;
    gateway_drain(s->gateway, drain_ms, on_drained, s);
}

void standalone_free(struct standalone *s)
{
    if (!s)
        return;
    stop_controllers(s);
    if (s->node)
        node_free(s->node);
    if (s->gateway)
        gateway_free(s->gateway);
    image_store_close(s->images);
    cluster_free(s->cluster);
    pthread_cond_destroy(&s->wire_changed);
    pthread_mutex_destroy(&s->wire_lock);
    free(s);
}
