/* A call keeps its whole request until it is over, so it can wait for a lookup and be sent again.
 * An origin keeps the addresses of its host and a pool to one of them. It moves on to the next when
 * that one cannot be reached, and is dropped when it has had no call for a while. */
#include "http/client.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/encode.h"
#include "base/map.h"
#include "http/pool.h"
#include "http/resolver.h"
#include "http/stream_private.h"
#include "http/tls.h"
#include "http/url.h"

enum {
    TIMEOUT_MS = 30 * 1000,
    MAX_BODY = 1024 * 1024,
    ORIGIN_IDLE_MS = 90 * 1000,
    MAX_IDLE_ORIGINS = 256,
    MIN_TTL_MS = 1000,
    MAX_TTL_MS = 60 * 1000,
    /* Kept connections that turn out to be closed, before a call gives up. */
    MAX_RESENDS = 3,
};

struct http_client {
    struct http_loop *loop;
    struct map origins;
    struct timeout_queue idle_origins;
    struct list calls;
    struct buf scratch;
};

struct origin {
    struct http_client *client;
    const char *key;
    char *host;
    uint16_t port;
    struct tls_context *tls;

    struct resolved resolved; /* none until the first lookup has succeeded */
    int64_t fresh_until_ms;
    struct lookup *lookup;
    struct list waiting; /* calls, for the lookup */

    size_t current; /* the pool's address */
    struct http_pool *pool;
    uint64_t moves; /* to another address */

    size_t call_count;
    struct timeout idle;
};

struct http_call {
    struct http_client *client;
    struct list link, waiting_link;
    struct origin *origin;
    struct kept_head *head;
    struct fifo body;
    size_t max_body;
    bool repeatable;

    struct http_stream *stream;
    uint64_t moves; /* the origin's, when the stream was made */
    unsigned unreachable, resends;

    /* The timer ends the call with this outcome. */
    struct delay *timer;
    int64_t timeout_ms;
    enum http_outcome outcome;
    char *error;

    void (*done)(void *arg, const struct http_response *response);
    void *arg;
};

static void send_call(struct http_call *call);

static void origin_free(void *arg)
{
    struct origin *origin = arg;
    timeout_stop(&origin->idle);
    lookup_cancel(origin->lookup);
    http_pool_free(origin->pool);
    tls_context_free(origin->tls);
    free(origin->host);
    free(origin);
}

static void on_origin_idle(struct timeout *timeout)
{
    struct origin *origin = container_of(timeout, struct origin, idle);
    origin_free(map_remove(&origin->client->origins, origin->key));
}

static struct origin *find_origin(struct http_client *client, const struct http_url *url,
                                  struct slice ca, struct err *err)
{
    struct buf *key = &client->scratch;
    buf_truncate(key, 0);
    buf_add_text(key, url->secure ? "https " : "http ");
    buf_add_slice(key, url->authority);
    buf_add_char(key, ' ');
    if (url->secure && ca.len)
        base64_encode(key, ca.data, ca.len);
    struct origin *origin = map_get(&client->origins, key->data);
    if (origin)
        return origin;

    struct tls_client_options trust = {.ca = ca, .system_too = true};
    struct tls_context *tls = url->secure ? tls_client_new(&trust, err) : NULL;
    if (url->secure && !tls)
        return NULL;
    if (client->origins.count >= MAX_IDLE_ORIGINS)
        timeout_queue_hasten(&client->idle_origins);
    origin = xmalloc(sizeof *origin);
    *origin = (struct origin){
        .client = client,
        .key = map_put(&client->origins, key->data, origin),
        .host = slice_dup(url->host),
        .port = url->port,
        .tls = tls,
    };
    list_init(&origin->waiting);
    timeout_init(&origin->idle, on_origin_idle);
    return origin;
}

static void move_to(struct origin *origin, size_t index)
{
    http_pool_free(take(origin->pool));
    origin->current = index;
    origin->moves++;
}

static struct http_pool *pool_of(struct origin *origin)
{
    if (origin->pool)
        return origin->pool;
    /* A final dot is no part of the name in a certificate. */
    size_t len = strlen(origin->host);
    scoped(free_drop) char *name = xmemdup(origin->host, len - (origin->host[len - 1] == '.'));
    struct http_pool_options options = {
        .address = origin->resolved.addresses[origin->current],
        .protocol = HTTP_PROTOCOL_ALPN,
        .tls = origin->tls,
        .server_name = name,
    };
    return origin->pool = http_pool_new(origin->client->loop, &options);
}

/* Takes the call out of its client, which may then be freed before it. */
static void detach(struct http_call *call)
{
    list_remove(&call->link);
    list_remove(&call->waiting_link);
    struct origin *origin = take(call->origin);
    if (origin && --origin->call_count == 0)
        timeout_start(&origin->idle, &call->client->idle_origins);
}

static void call_free(struct http_call *call, struct http_loop *loop)
{
    http_stream_close(call->stream);
    delay_free(call->timer);
    kept_head_free(loop, call->head);
    fifo_clear(&call->body, loop);
    free(call->error);
    block_free(loop, call, sizeof *call);
}

static void finish(struct http_call *call, struct http_response response)
{
    struct http_loop *loop = loop_ref(call->client->loop);
    detach(call);
    response.error = call->error;
    if (!response.body.data)
        response.body = SLICE("");
    call->done(call->arg, &response);
    call_free(call, loop);
    loop_unref(loop);
}

static void on_timer(void *arg)
{
    struct http_call *call = arg;
    if (call->outcome == HTTP_TIMED_OUT) {
        free(call->error);
        call->error = xasprintf(
            call->stream ? "%.*s did not answer within %s" : "cannot resolve %.*s within %s",
            SLICE_ARG(call->head->head.authority), duration_format(call->timeout_ms).text);
    }
    /* A stream that waits for a handshake must not outlive its origin's TLS context. */
    http_stream_close(take(call->stream));
    finish(call, (struct http_response){.outcome = call->outcome});
}

static void fail_soon(struct http_call *call, enum http_outcome outcome, const struct err *err)
{
    call->outcome = outcome;
    call->error = xstrdup(err->message);
    delay_start(call->timer, 0);
}

static bool may_send_again(struct http_call *call, const struct http_failure *failure)
{
    struct origin *origin = call->origin;
    if (failure->error == HTTP_ERROR_CONNECT) {
        origin->fresh_until_ms = 0;
        if (call->moves == origin->moves && origin->resolved.count > 1)
            move_to(origin, (origin->current + 1) % origin->resolved.count);
        return ++call->unreachable < origin->resolved.count;
    }
    return (failure->error == HTTP_ERROR_CLOSED || failure->error == HTTP_ERROR_RESET) &&
           (failure->unseen || (failure->reused && call->repeatable)) &&
           call->resends++ < MAX_RESENDS;
}

static void on_failure(struct http_call *call, const struct http_failure *failure)
{
    /* Of a host's addresses, the first is the one most likely to have been meant. */
    if (!call->error || failure->error != HTTP_ERROR_CONNECT || !call->unreachable) {
        const char *what = failure->error == HTTP_ERROR_CONNECT ? "cannot connect to"
                           : failure->error == HTTP_ERROR_TLS   ? "TLS failed with"
                                                                : "the request failed with";
        free(call->error);
        call->error =
            xasprintf("%s %.*s: %s", what, SLICE_ARG(call->head->head.authority), failure->message);
    }
    if (may_send_again(call, failure)) {
        http_stream_close(take(call->stream));
        send_call(call);
        return;
    }
    bool invalid = failure->error == HTTP_ERROR_INVALID;
    finish(call, (struct http_response){.outcome = invalid ? HTTP_BAD_REQUEST : HTTP_FAILED});
}

static void on_collected(void *arg, struct http_stream *stream, const struct http_body *body)
{
    struct http_call *call = arg;
    if (body->result == HTTP_COLLECT_FAILED) {
        on_failure(call, body->failure);
        return;
    }
    free(take(call->error));
    struct http_response response = {.head = http_stream_head(stream)};
    if (body->result == HTTP_COLLECTED) {
        response.body = body->data;
    } else {
        response.outcome = HTTP_TOO_LARGE;
        call->error = xasprintf("the response of %.*s is larger than %zu bytes",
                                SLICE_ARG(call->head->head.authority), call->max_body);
    }
    finish(call, response);
}

static void send_call(struct http_call *call)
{
    bool has_body = fifo_len(&call->body);
    call->moves = call->origin->moves;
    call->stream =
        http_pool_request(pool_of(call->origin), &call->head->head, !has_body, NULL, NULL);
    http_stream_collect(call->stream, call->max_body, on_collected, call);
    if (has_body) {
        http_stream_send(call->stream, fifo_slice(&call->body));
        http_stream_end(call->stream, (struct http_fields){0});
    }
}

/* The pool stays if its address is still one of the host's. */
static void take_addresses(struct origin *origin, const struct resolved *resolved)
{
    const union address *in_use = &origin->resolved.addresses[origin->current];
    size_t index = 0;
    while (index < resolved->count && memcmp(in_use, &resolved->addresses[index],
                                             address_size(&resolved->addresses[index])) != 0)
        index++;
    if (index < resolved->count)
        origin->current = index;
    else
        move_to(origin, 0);
    origin->resolved = *resolved;
}

static void on_resolved(void *arg, const struct resolved *resolved, const struct err *err)
{
    struct origin *origin = arg;
    origin->lookup = NULL;
    /* While no name server answers, the old addresses are the best guess. */
    if (resolved)
        take_addresses(origin, resolved);
    else if (err->code == ERR_NOT_FOUND)
        origin->resolved.count = 0;
    int64_t ttl_ms = MAX(MIN_TTL_MS, resolved ? MIN(resolved->ttl_ms, MAX_TTL_MS) : 0);
    origin->fresh_until_ms = (int64_t)uv_now(origin->client->loop->uv) + ttl_ms;

    list_foreach(call, &origin->waiting, struct http_call, waiting_link) {
        list_remove(&call->waiting_link);
        if (origin->resolved.count)
            send_call(call);
        else
            fail_soon(call, HTTP_UNRESOLVED, err);
    }
}

/* Addresses that have only just expired serve while they are looked up again, so that a busy origin
 * never waits. */
static void start(struct http_call *call)
{
    struct origin *origin = call->origin;
    uv_loop_t *uv = call->client->loop->uv;
    int64_t stale_ms = (int64_t)uv_now(uv) - origin->fresh_until_ms;
    if (!origin->lookup && (stale_ms >= 0 || origin->resolved.count == 0))
        origin->lookup = lookup_start(uv, origin->host, origin->port, on_resolved, origin);
    if (origin->resolved.count && stale_ms < MIN_TTL_MS)
        send_call(call);
    else
        list_push_back(&origin->waiting, &call->waiting_link);
}

static bool basic_authorization(struct slice userinfo, struct buf *out, struct err *err)
{
    scoped(buf_fini) struct buf plain = {0};
    if (!percent_decode(&plain, userinfo, false))
        return err_set(err, ERR_MALFORMED, "the URL's user or password has a bad escape");
    if (!memchr(userinfo.data, ':', userinfo.len))
        buf_add_char(&plain, ':');
    buf_add_text(out, "Basic ");
    base64_encode(out, plain.data, plain.len);
    return true;
}

static bool keep_request(struct http_call *call, const struct http_request *request,
                         const struct http_url *url, struct err *err)
{
    struct http_head head = {
        .method = slice_of(request->method ?: "GET"),
        .authority = url->authority,
        .target = url->target,
        .fields = request->fields,
        .sized = request->body.len > 0,
        .length = request->body.len,
    };
    if (!slice_has_prefix(url->target, SLICE("/"))) {
        struct buf *target = &call->client->scratch;
        buf_truncate(target, 0);
        buf_add_char(target, '/');
        buf_add_slice(target, url->target);
        head.target = buf_slice(target);
    }

    scoped(buf_fini) struct buf basic = {0};
    scoped(free_drop) struct http_field *fields = NULL;
    if (url->userinfo.len && !http_fields_get(head.fields, SLICE("Authorization")).data) {
        if (!basic_authorization(url->userinfo, &basic, err))
            return false;
        fields = xcalloc(head.fields.count + 1, sizeof *fields);
        for (size_t i = 0; i < head.fields.count; i++)
            fields[i] = head.fields.items[i];
        fields[head.fields.count] = (struct http_field){SLICE("Authorization"), buf_slice(&basic)};
        head.fields = (struct http_fields){fields, head.fields.count + 1};
    }
    call->head = kept_head_new(call->client->loop, &head);
    call->repeatable = request->repeatable || http_method_idempotent(head.method);
    fifo_add(&call->body, call->client->loop, request->body);
    return true;
}

struct http_call *http_client_call(struct http_client *client, const struct http_request *request,
                                   void (*done)(void *arg, const struct http_response *response),
                                   void *arg)
{
    struct http_call *call = block_new(client->loop, sizeof *call);
    *call = (struct http_call){
        .client = client,
        .max_body = request->max_body ?: MAX_BODY,
        .timer = delay_new(client->loop->uv, on_timer, call),
        .timeout_ms = request->timeout_ms ?: TIMEOUT_MS,
        .outcome = HTTP_TIMED_OUT,
        .done = done,
        .arg = arg,
    };
    list_init(&call->waiting_link);
    list_push_back(&client->calls, &call->link);

    scoped(err_fini) struct err err = {0};
    struct http_url url;
    if (http_url_parse(slice_of(request->url), &url, &err) &&
        keep_request(call, request, &url, &err))
        call->origin = find_origin(client, &url, request->ca, &err);
    if (!call->origin) {
        fail_soon(call, HTTP_BAD_REQUEST, &err);
        return call;
    }
    call->origin->call_count++;
    timeout_stop(&call->origin->idle);
    if (call->timeout_ms > 0)
        delay_start(call->timer, call->timeout_ms);
    start(call);
    return call;
}

void http_call_cancel(struct http_call *call)
{
    if (!call)
        return;
    detach(call);
    call_free(call, call->client->loop);
}

struct http_client *http_client_new(struct http_loop *loop)
{
    struct http_client *client = xcalloc(1, sizeof *client);
    client->loop = loop_ref(loop);
    timeout_queue_init(&client->idle_origins, loop->uv, ORIGIN_IDLE_MS);
    list_init(&client->calls);
    return client;
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    list_foreach(call, &client->calls, struct http_call, link)
        http_call_cancel(call);
    map_clear(&client->origins, origin_free);
    timeout_queue_fini(&client->idle_origins);
    buf_fini(&client->scratch);
    loop_unref(client->loop);
    free(client);
}
