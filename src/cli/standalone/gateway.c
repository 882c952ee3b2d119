#include "gateway/gateway.h"
#include "api/names.h"
#include "autoscale/autoscale.h"
#include "base/file.h"
#include "cli/standalone/parts.h"
#include "cli/standalone/remnant.h"
#include "cli/standalone/successor.h"
#include "cli/wiring/plane_guest.h"
#include "cluster/cluster.h"
#include "gateway/replicas.h"
#include "node/keeper/keeper.h"
#include "node/node.h"

void standalone_set_wire(struct standalone *s, bool connected)
{
    pthread_mutex_lock(&s->wire_lock);
    s->wire = connected ? WIRE_CONNECTED : WIRE_CUT;
    pthread_cond_broadcast(&s->wire_changed);
    pthread_mutex_unlock(&s->wire_lock);
}

/* Takes the wire's lock, and tells whether the other parts are there. */
static bool wire_enter(struct standalone *s)
{
    pthread_mutex_lock(&s->wire_lock);
    while (s->wire == WIRE_PENDING) /* a request that came during start-up */
        pthread_cond_wait(&s->wire_changed, &s->wire_lock);
    return s->wire == WIRE_CONNECTED;
}

static void on_waiting(void *arg, const char *ns, const char *revision, uint32_t pods)
{
    struct standalone *s = arg;
    if (wire_enter(s)) {
        if (pods == 0)
            node_wake(s->node, ns, child_name(revision, "-deployment").text);
        else
            node_reconsider(s->node);
        autoscale_poke(s->autoscale, ns, revision);
    }
    pthread_mutex_unlock(&s->wire_lock);
}

static void on_idle(void *arg, const char *ns, const char *revision)
{
    (void)ns;
    (void)revision;
    struct standalone *s = arg;
    if (wire_enter(s))
        node_reconsider(s->node);
    pthread_mutex_unlock(&s->wire_lock);
}

bool standalone_take_relay(struct standalone *s, int fd, const uint8_t key[TLS_SHARED_KEY_BYTES],
                           struct err *err)
{
    scoped(fd_drop) int listener = fd;
    if (!(s->relay_tls = tls_shared_key_new(err)))
        return false;
    tls_shared_key_set(s->relay_tls, key);
    memcpy(s->relay_key, key, sizeof s->relay_key);
    getsockname(listener, &s->relay.address.any, &(socklen_t){sizeof s->relay.address});
    s->relay.fd = take_fd(listener);
    return true;
}

/* A remnant sends nothing but what it relays. */
static void refuse_peer(void *arg, struct http_stream *stream, bool end)
{
    (void)arg, (void)end;
    http_stream_respond(stream, 404, NULL, (struct http_fields){0}, SLICE(""));
}

/* Before the node announces any pod. */
static void count_remnants(struct standalone *s, const struct bequest *bequest)
{
    static const struct shard_owner all_here[SHARD_COUNT];
    s->remnants = remnants_new(cluster_loop(s->cluster), s->gateway, bequest->remnants);
    gateway_set_owners(s->gateway, all_here);
}

bool standalone_start_gateway(struct standalone *s, const struct standalone_options *options,
                              struct err *err)
{
    const struct keeper_info *host = keeper_info(options->keeper);
    const struct address_text bridge = address_format_ip(&host->bridge);
    const struct bequest *bequest = options->bequest;
    if (bequest && !standalone_take_relay(s, bequest->relay_fd, bequest->relay_key, err))
        return false;
    const struct gateway_listener all[] = {
        {.fd = options->public.fd},
        {.fd = options->internal.fd, .internal = true},
        {.fd = host->gateway_fd, .internal = true},
        {.fd = options->tls.fd, .tls = true},
        {.fd = s->relay.fd, .peers = true},
    };
    struct gateway_listener listeners[countof(all)];
    size_t count = 0;
    for (size_t i = 0; i < countof(all); i++)
        if (all[i].fd >= 0)
            listeners[count++] = all[i];
    const struct gateway_guest guest = wiring_plane_guest(s->plane);
    const struct gateway_options gateway = {
        .listeners = listeners,
        .listener_count = count,
        .workers = options->workers,
        .internal_ip = bridge.text,
        .hooks = {.on_waiting = on_waiting, .on_idle = on_idle, .arg = s},
        .guest = &guest,
        .peers = {s->relay_tls, refuse_peer},
    };
    s->gateway = gateway_new(s->cluster, &gateway, err);
    if (s->gateway && bequest)
        count_remnants(s, bequest);
    return s->gateway;
}
