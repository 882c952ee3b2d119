/* Requests to pods outlast the upgrade in a remnant, and the pods in the keeper. What needs a
 * database cannot, since the successor must have those to itself: deliveries, API calls and
 * arriving events are let finish first, one kind after the other, while the gateway serves as ever.
 */
#include "cli/standalone/upgrade.h"

#include <unistd.h>

#include "apiserver/apiserver.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "cli/standalone/parts.h"
#include "cli/standalone/remnant.h"
#include "cli/standalone/successor.h"
#include "cluster/cluster.h"
#include "eventing/plane/host.h"
#include "gateway/succession.h"
#include "image/image.h"
#include "node/node.h"

enum {
    LOOK_MS = 2,
    API_LINGER_MS = 1000, /* for the next call on a connection that is idle */
};

struct upgrade {
    struct standalone *s;
    char **argv;
    int binary;
    struct trial *trial;
    struct err failure;
    size_t step;
    int64_t step_began_ms;
    bool api_is_empty;
    struct delay *timer;
    void (*done)(void *arg, const struct err *failure);
    void *arg;
};

static void drain_deliveries(struct upgrade *upgrade)
{
    gateway_drain_guest(upgrade->s->gateway);
}

static bool guest_is_idle(struct upgrade *upgrade)
{
    return gateway_guest_is_idle(upgrade->s->gateway);
}

static void on_api_empty(void *arg)
{
    struct upgrade *upgrade = arg;
    upgrade->api_is_empty = true;
}

static void shed_api(struct upgrade *upgrade)
{
    apiserver_shed(upgrade->s->apiserver, on_api_empty, upgrade);
}

static bool api_is_idle(struct upgrade *upgrade)
{
    return upgrade->api_is_empty || (clock_mono_ms() - upgrade->step_began_ms >= API_LINGER_MS &&
                                     !apiserver_is_busy(upgrade->s->apiserver));
}

static void divert_events(struct upgrade *upgrade)
{
    struct standalone *s = upgrade->s;
    gateway_name_successor(s->gateway, &s->relay.address, s->relay_tls);
}

static const struct step {
    const char *what;
    void (*begin)(struct upgrade *);
    bool (*is_over)(struct upgrade *);
    int64_t patience_ms;
} steps[] = {
    {"deliveries of events", drain_deliveries, guest_is_idle, 10 * 1000},
    {"calls to the API", shed_api, api_is_idle, 10 * 1000},
    {"events that are arriving", divert_events, guest_is_idle, 10 * 1000},
};

static void begin_step(struct upgrade *upgrade)
{
    upgrade->step_began_ms = clock_mono_ms();
    steps[upgrade->step].begin(upgrade);
    delay_start(upgrade->timer, 0);
}

void upgrade_abandon(struct upgrade *upgrade)
{
    if (!upgrade)
        return;
    successor_cancel(upgrade->trial);
    fd_drop(&upgrade->binary);
    delay_free(upgrade->timer);
    err_fini(&upgrade->failure);
    free(upgrade);
}

static void fail(struct upgrade *upgrade, const struct err *failure)
{
    upgrade->done(upgrade->arg, failure);
    upgrade_abandon(upgrade);
}

static void on_timer(void *arg)
{
    struct upgrade *upgrade = arg;
    if (upgrade->failure.code) {
        fail(upgrade, &upgrade->failure);
        return;
    }
    const struct step *step = &steps[upgrade->step];
    if (!step->is_over(upgrade)) {
        if (clock_mono_ms() - upgrade->step_began_ms < step->patience_ms) {
            delay_start(upgrade->timer, LOOK_MS);
            return;
        }
        log_warn("serve", "upgrading: %s are cut after %d s", step->what,
                 (int)(step->patience_ms / 1000));
    }
    if (++upgrade->step < countof(steps))
        begin_step(upgrade);
    else
        upgrade->done(upgrade->arg, NULL);
}

/* Made for the first upgrade, and handed from each server to the next. */
static bool open_relay(struct standalone *s, struct err *err)
{
    if (s->relay.fd >= 0)
        return true;
    union address loopback;
    address_from_ip("127.0.0.1", 0, &loopback);
    uint8_t key[TLS_SHARED_KEY_BYTES];
    random_bytes(key, sizeof key);
    int fd = address_listen(&loopback, err);
    return fd >= 0 && standalone_take_relay(s, fd, key, err);
}

static void on_tried(void *arg, const struct err *failure)
{
    struct upgrade *upgrade = arg;
    upgrade->trial = NULL;
    if (failure || !open_relay(upgrade->s, &upgrade->failure))
        fail(upgrade, failure ?: &upgrade->failure);
    else
        begin_step(upgrade);
}

struct upgrade *upgrade_begin(uv_loop_t *loop, struct standalone *s, char **argv,
                              void (*done)(void *arg, const struct err *failure), void *arg)
{
    struct upgrade *upgrade = xmalloc(sizeof *upgrade);
    *upgrade = (struct upgrade){.s = s,
                                .argv = argv,
                                .timer = delay_new(loop, on_timer, upgrade),
                                .done = done,
                                .arg = arg};
    upgrade->binary = keeper_open_binary(s->keeper, &upgrade->failure);
    if (upgrade->binary < 0)
        delay_start(upgrade->timer, 0);
    else
        upgrade->trial = successor_try(loop, upgrade->binary, argv,
                                       keeper_info(s->keeper)->data_dir, on_tried, upgrade);
    return upgrade;
}

/* A remnant must not keep the next server's place after a crash. */
static void close_bequest(void *arg)
{
    struct bequest *bequest = arg;
    keeper_ties_close(&bequest->ties);
    fd_drop(&bequest->relay_fd);
}

/* What is not freed here has no thread of its own, and ends with the execution. */
bool upgrade_finish(struct upgrade *upgrade, struct err *err)
{
    struct standalone *s = upgrade->s;
    standalone_stop_controllers(s);
    struct network *network = node_leave(s->node);
    image_store_close(s->images);
    cluster_free(s->cluster);
    gateway_suspend(s->gateway);
    plane_free(s->plane);

    struct bequest bequest = {.ties = keeper_leave(s->keeper),
                              .relay_fd = s->relay.fd,
                              .remnants = remnants_describe(s->remnants)};
    memcpy(bequest.relay_key, s->relay_key, sizeof bequest.relay_key);
    scoped(err_fini) struct err failure = {0};
    json_t *remnant = remnant_fork(s->gateway, network, close_bequest, &bequest, &failure);
    if (remnant)
        json_array_append_new(bequest.remnants, remnant);
    else
        log_error("serve", "upgrading: the open requests are lost: %s", failure.message);
    return successor_exec(upgrade->binary, upgrade->argv, &bequest, err);
}
