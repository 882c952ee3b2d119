#include "gateway/gateway.h"
#include "api/names.h"
#include "autoscale/autoscale.h"
#include "cli/standalone/eventing.h"
#include "cli/standalone/parts.h"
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

bool standalone_start_gateway(struct standalone *s, const struct standalone_options *options,
                              struct err *err)
{
    const struct keeper_info *host = keeper_info(options->keeper);
    const struct address_text bridge = address_format_ip(&host->bridge);
    const struct gateway_listener listeners[] = {
        {.fd = options->public.fd},
        {.fd = options->internal.fd, .internal = true},
        {.fd = host->gateway_fd, .internal = true},
        {.fd = options->tls.fd, .tls = true}, /* last, since it may be off */
    };
    const struct gateway_guest guest = standalone_plane_guest(s->plane);
    const struct gateway_options gateway = {
        .listeners = listeners,
        .listener_count = countof(listeners) - (options->tls.fd < 0),
        .workers = options->workers,
        .internal_ip = bridge.text,
        .hooks = {.on_waiting = on_waiting, .on_idle = on_idle, .arg = s},
        .guest = &guest,
    };
    s->gateway = gateway_new(s->cluster, &gateway, err);
    return s->gateway;
}
