#include "cli/kubernetes/health.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/loop_thread.h"
#include "http/server.h"

enum {
    STUCK_MS = 5 * 60 * 1000
};

struct health {
    struct loop_thread thread;
    int fd;
    struct http_loop *http;
    struct http_server *server;

    _Atomic(const char *) unready;
    uv_async_t ping;
    _Atomic int64_t pinged_ms; /* 0 once the watched loop has answered */
};

static void on_ping(uv_async_t *ping)
{
    struct health *health = ping->data;
    health->pinged_ms = 0;
}

static const char *check_loop(struct health *health)
{
    int64_t now_ms = clock_mono_ms(), since_ms = 0;
    if (atomic_compare_exchange_strong(&health->pinged_ms, &since_ms, now_ms))
        uv_async_send(&health->ping);
    return since_ms && now_ms - since_ms > STUCK_MS ? "the control loop is stuck" : NULL;
}

static void on_request(void *arg, struct http_stream *stream, const struct http_head *head,
                       bool end)
{
    (void)end;
    struct health *health = arg;
    struct slice target = head->target;
    struct slice path = slice_cut(&target, '?');
    bool live = slice_eq(path, SLICE("/healthz")), known = live || slice_eq(path, SLICE("/readyz"));
    const char *fault = !known ? "ask for /healthz or /readyz"
                        : live ? check_loop(health)
                               : atomic_load(&health->unready);
    int status = known ? 503 : 404;
    http_stream_respond(stream, fault ? status : 200, "text/plain", (struct http_fields){0},
                        slice_of(fault ?: "ok"));
}

static void open_server(void *arg)
{
    struct health *health = arg;
    scoped(err_fini) struct err err = {0};
    health->http = http_loop_new(&health->thread.loop);
    health->server = http_server_new(
        health->http,
        &(struct http_server_options){.fd = health->fd, .on_request = on_request, .arg = health},
        &err);
    if (!health->server)
        log_error("serve", "cannot answer health checks: %s", err.message);
}

static void close_server(void *arg)
{
    struct health *health = arg;
    http_server_free(health->server);
    http_loop_free(health->http);
}

struct health *health_new(uv_loop_t *watched, int fd, struct err *err)
{
    struct health *health = xcalloc(1, sizeof *health);
    health->fd = fd;
    health->unready = "knap is starting";
    if (!loop_thread_start(&health->thread, "health", err)) {
        free(health);
        return NULL;
    }
    uv_async_init(watched, &health->ping, on_ping);
    health->ping.data = health;
    mailbox_post(health->thread.mailbox, open_server, health);
    return health;
}

void health_set_unready(struct health *health, const char *why)
{
    health->unready = why;
}

static void on_closed(uv_handle_t *ping)
{
    free(ping->data);
}

void health_free(struct health *health)
{
    if (!health)
        return;
    loop_thread_join(&health->thread, close_server, health);
    uv_close((uv_handle_t *)&health->ping, on_closed);
}
