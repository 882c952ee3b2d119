#include "kube/webhook/server.h"

#include "base/alloc.h"
#include "base/delay.h"
#include "base/json.h"
#include "base/log.h"
#include "base/loop_thread.h"
#include "http/certificate.h"
#include "http/server.h"
#include "http/tls.h"

enum {
    /* An object and its old state, each as large as the API server takes. */
    REVIEW_MAX_BYTES = 7 * 1024 * 1024,
    /* Anyone in the cluster can connect, so this bounds the memory of bodies. */
    CALLS_MAX = 256,
    READ_MS = 15000,
    DRAIN_MS = 1000,
};

struct webhook_server {
    struct loop_thread thread;
    int fd;

    /* The rest is the thread's. */
    struct reviewer reviewer;
    struct tls_certificate *certificate;
    struct http_loop *http;
    struct tls_context *tls;
    struct http_server *listener;
    struct delay *deadline;
    struct call *calls[CALLS_MAX];
};

/* One whose body is still arriving. */
struct call {
    struct call **slot;
    struct webhook_server *server;
    struct http_stream *stream;
    struct delay *deadline;
};

static void call_free(struct call *call)
{
    *call->slot = NULL;
    delay_free(call->deadline);
    free(call);
}

static void cut_call(void *arg)
{
    struct call *call = arg;
    http_stream_close(call->stream);
    call_free(call);
}

static void refuse(struct http_stream *stream, int status, const char *why)
{
    http_stream_respond(stream, status, "text/plain", (struct http_fields){0}, slice_of(why));
}

static void on_body(void *arg, struct http_stream *stream, const struct http_body *body)
{
    const struct reviewer *reviewer = &((struct call *)arg)->server->reviewer;
    call_free(arg);
    if (body->result != HTTP_COLLECTED) {
        refuse(stream, 413, "the review is too large, or did not arrive whole");
        return;
    }
    struct slice target = http_stream_head(stream)->target;
    scoped(err_fini) struct err err = {0};
    json_auto_t *review = obj_parse(body->data, &err);
    json_auto_t *answer =
        review ? review_answer(reviewer, slice_cut(&target, '?'), review, &err) : NULL;
    if (!answer) {
        refuse(stream, err.code == ERR_NOT_FOUND ? 404 : 400, err.message);
        return;
    }
    scoped(buf_fini) struct buf text = {0};
    obj_write(&text, answer);
    http_stream_respond(stream, 200, "application/json", (struct http_fields){0}, buf_slice(&text));
}

static void on_request(void *arg, struct http_stream *stream, const struct http_head *head,
                       bool end)
{
    (void)head, (void)end;
    struct webhook_server *server = arg;
    for (struct call **slot = server->calls; slot < server->calls + CALLS_MAX; slot++) {
        if (*slot)
            continue;
        struct call *call = *slot = xmalloc(sizeof *call);
        *call =
            (struct call){slot, server, stream, delay_new(&server->thread.loop, cut_call, call)};
        delay_start(call->deadline, READ_MS);
        http_stream_collect(stream, REVIEW_MAX_BYTES, on_body, call);
        return;
    }
    refuse(stream, 503, "too many reviews are arriving at once");
}

static struct tls_certificate *pick(void *arg, struct slice name)
{
    (void)name;
    return ((struct webhook_server *)arg)->certificate;
}

static void open_listener(void *arg)
{
    struct webhook_server *server = arg;
    server->http = http_loop_new(&server->thread.loop);
    server->tls = tls_server_by_name(pick, server);
    const struct http_server_options options = {
        .fd = server->fd, .tls = server->tls, .on_request = on_request, .arg = server};
    scoped(err_fini) struct err err = {0};
    server->listener = http_server_new(server->http, &options, &err);
    if (!server->listener)
        log_error("webhook", "cannot answer the API server: %s", err.message);
}

static void close_listener(void *arg)
{
    struct webhook_server *server = arg;
    for (size_t i = 0; i < CALLS_MAX; i++)
        if (server->calls[i])
            cut_call(server->calls[i]);
    delay_free(server->deadline);
    http_server_free(server->listener);
    http_loop_free(server->http);
}

static void drain(void *arg)
{
    struct webhook_server *server = arg;
    server->deadline = delay_new(&server->thread.loop, close_listener, server);
    delay_start(server->deadline, DRAIN_MS);
    if (server->listener)
        http_server_drain(server->listener, close_listener, server);
}

static void forget_config(struct webhook_server *server)
{
    struct config *config = (struct config *)server->reviewer.config;
    config_fini(config);
    free(config);
}

static void release(struct webhook_server *server)
{
    tls_context_free(server->tls);
    tls_certificate_unref(server->certificate);
    forget_config(server);
    free(server);
}

struct webhook_server *webhook_server_new(int fd, const struct reviewer *reviewer, struct err *err)
{
    struct webhook_server *server = xcalloc(1, sizeof *server);
    server->fd = fd;
    server->reviewer = *reviewer;
    if (!loop_thread_start(&server->thread, "webhook", err)) {
        release(server);
        return NULL;
    }
    mailbox_post(server->thread.mailbox, open_listener, server);
    return server;
}

void webhook_server_free(struct webhook_server *server)
{
    if (!server)
        return;
    loop_thread_join(&server->thread, drain, server);
    release(server);
}

struct update {
    struct webhook_server *server;
    struct config *config;
    struct tls_certificate *certificate;
};

static void on_update(void *arg)
{
    scoped(free_drop) struct update *update = arg;
    struct webhook_server *server = update->server;
    if (update->config) {
        forget_config(server);
        server->reviewer.config = update->config;
    } else {
        tls_certificate_unref(server->certificate);
        server->certificate = update->certificate;
    }
}

static void post(struct update update)
{
    struct update *copy = xmalloc(sizeof *copy);
    *copy = update;
    mailbox_post(update.server->thread.mailbox, on_update, copy);
}

void webhook_server_configure(struct webhook_server *server, struct config *config)
{
    post((struct update){server, .config = config});
}

void webhook_server_certify(struct webhook_server *server, struct tls_certificate *certificate)
{
    post((struct update){server, .certificate = certificate});
}
