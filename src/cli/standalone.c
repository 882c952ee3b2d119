#include "cli/standalone.h"

#include "apiserver/apiserver.h"
#include "autoscale/autoscale.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/log_history.h"
#include "cli/data/formats.h"
#include "cli/standalone/parts.h"
#include "cli/standalone/remnant.h"
#include "cli/standalone/retreat.h"
#include "cli/wiring/plane_guest.h"
#include "cluster/local.h"
#include "eventing/control/control.h"
#include "eventing/kafka/kafka.h"
#include "eventing/plane/host.h"
#include "eventing/source/sources.h"
#include "gateway/gateway.h"
#include "image/image.h"
#include "node/keeper/keeper.h"
#include "node/node.h"
#include "serving/serving.h"

static bool start_eventing(struct standalone *s, const struct standalone_options *options,
                           struct err *err)
{
    (void)options, (void)err;
    s->eventing_control = eventing_control_new(s->cluster, s->plane);
    return true;
}

/* In the order in which they start. The API is last, since its kubeconfig says that knap is ready.
 */
static standalone_start_fn *const parts[] = {
    standalone_start_telemetry, standalone_start_gateway, standalone_start_node,
    standalone_start_serving,   start_eventing,           standalone_start_sources,
    standalone_start_api,
};

static bool open_storage(struct standalone *s, uv_loop_t *loop,
                         const struct standalone_options *options, struct err *err)
{
    const struct keeper_info *host = keeper_info(options->keeper);
    /* Before any part is upgraded. Damage is for each part to report: Serving needs no events. */
    if (!data_check_formats(host->data_dir, err) && err->code == ERR_UNSUPPORTED)
        return false;
    err_fini(err);
    scoped(free_drop) char *path = xasprintf("%s/objects.db", host->state_dir);
    s->cluster = cluster_open_local(loop, path, err);
    s->images = s->cluster ? image_store_open(host->image_dir, err) : NULL;
    s->plane = wiring_plane_new(loop, host->state_dir, options->workers);
    return s->images;
}

struct standalone *standalone_new(uv_loop_t *loop, const struct standalone_options *options,
                                  struct err *err)
{
    struct standalone *s = xcalloc(1, sizeof *s);
    s->keeper = options->keeper;
    s->relay.fd = -1;
    log_history_enable();
    pthread_mutex_init(&s->wire_lock, NULL);
    pthread_cond_init(&s->wire_changed, NULL);
    bool ok = open_storage(s, loop, options, err);
    for (size_t i = 0; ok && i < countof(parts); i++)
        ok = parts[i](s, options, err);
    if (ok)
        return s;
    retreat_if_armed(err);
    standalone_free(s);
    return NULL;
}

/* Pods that are stopped with knap are no news about their revisions, so nothing may react. */
void standalone_stop_controllers(struct standalone *s)
{
    standalone_set_wire(s, false);
    apiserver_free(take(s->apiserver));
    kafka_free(take(s->kafka));
    sources_free(take(s->sources));
    eventing_control_free(take(s->eventing_control));
    if (s->serving)
        serving_free(take(s->serving));
    if (s->autoscale)
        autoscale_free(take(s->autoscale));
}

static void on_drained(void *arg)
{
    struct standalone *s = arg;
    if (--s->draining)
        return;
    standalone_stop_controllers(s);
    node_stop(s->node, s->stopped, s->stopped_arg);
}

void standalone_stop(struct standalone *s, int64_t drain_ms, void (*done)(void *), void *arg)
{
    s->stopped = done;
    s->stopped_arg = arg;
    s->draining = 2;
    remnants_drain(s->remnants, drain_ms, on_drained, s);
    gateway_drain(s->gateway, drain_ms, on_drained, s);
}

void standalone_free(struct standalone *s)
{
    if (!s)
        return;
    standalone_stop_controllers(s);
    if (s->node)
        node_free(s->node);
    remnants_free(s->remnants);
    if (s->gateway)
        gateway_free(s->gateway);
    tls_context_free(s->relay_tls);
    fd_drop(&s->relay.fd);
    plane_free(s->plane);
    standalone_free_telemetry(s);
    image_store_close(s->images);
    cluster_free(s->cluster);
    pthread_cond_destroy(&s->wire_changed);
    pthread_mutex_destroy(&s->wire_lock);
    free(s);
}
