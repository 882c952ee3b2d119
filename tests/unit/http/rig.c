#include "http/rig.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "http/proxy.h"

enum {
    PATTERN_PERIOD = 251,
    PUMP_BYTES = PATTERN_PERIOD * 100,
};

static const char *pattern_at(uint64_t offset)
{
    static char pattern[PUMP_BYTES + PATTERN_PERIOD];
    for (size_t i = 0; !pattern[sizeof pattern - 1]; i++)
        pattern[i] = (char)(i % PATTERN_PERIOD + 1);
    return pattern + offset % PATTERN_PERIOD;
}

static void on_head(void *arg, const struct http_head *head, bool ended)
{
    struct end *end = arg;
    assert_false(end->has_head || end->failed);
    if (head->status < 200 && head->status != 101)
        buf_printf(&end->interim, "%d ", head->status);
    else
        end->has_head = true;
    end->ended = ended;
}

static void on_data(void *arg, struct slice data)
{
    struct end *end = arg;
    assert_true(data.len && end->has_head && !end->ended && !end->failed);
    for (size_t i = 0; end->expects_pattern && i < data.len; i += PUMP_BYTES)
        assert_int_equal(
            memcmp(data.data + i, pattern_at(end->received + i), MIN(PUMP_BYTES, data.len - i)), 0);
    if (!end->expects_pattern)
        buf_add_slice(&end->data, data);
    end->received += data.len;
}

static void on_end(void *arg, struct http_fields trailers)
{
    struct end *end = arg;
    assert_false(end->ended || end->failed);
    end->ended = true;
    for (size_t i = 0; i < trailers.count; i++)
        buf_printf(&end->trailers, "%.*s=%.*s;", SLICE_ARG(trailers.items[i].name),
                   SLICE_ARG(trailers.items[i].value));
}

static void on_room(void *arg)
{
    struct end *end = arg;
    end->blocked = false;
    while (!end->blocked && end->pumped < end->pump_total) {
        struct slice data = {pattern_at(end->pumped),
                             MIN(PUMP_BYTES, end->pump_total - end->pumped)};
        end->pumped += data.len;
        end->blocked = !http_stream_send(end->stream, data);
    }
    if (end->pump_total && end->pumped == end->pump_total)
        http_stream_end(end->stream, NO_FIELDS);
}

static void on_error(void *arg, const struct http_failure *failure)
{
    struct end *end = arg;
    assert_false(end->failed);
    end->failed = true;
    end->failure = *failure;
}

static const struct http_events events = {on_head, on_data, on_end, on_room, on_error};

static void on_request(void *arg, struct http_stream *stream, const struct http_head *head,
                       bool ended)
{
    struct rig *rig = arg;
    assert_true(rig->server_count < RIG_MAX_ENDS);
    struct end *end = rig->servers[rig->server_count++] = xmalloc(sizeof *end);
    *end = (struct end){.stream = stream, .has_head = true, .ended = ended};
    http_stream_watch(stream, &events, end);
}

static void make_tls(struct rig *rig)
{
    scoped(err_fini) struct err err = {0};
    scoped(tls_identity_fini) struct tls_identity server = {0};
    assert_true(tls_make_authority("test", 1, &rig->authority, &err));
    assert_true(tls_make_server(&rig->authority, (const char *[]){"knap.test", "127.0.0.1", NULL},
                                1, &server, &err));
    rig->server_tls = tls_server_new(slice_of(server.cert), slice_of(server.key), &err);
    rig->client_tls =
        tls_client_new(&(struct tls_client_options){.ca = slice_of(rig->authority.cert)}, &err);
    assert_true(rig->server_tls && rig->client_tls);
}

static int listen_anywhere(union address *address)
{
    scoped(err_fini) struct err err = {0};
    assert_true(address_from_ip("127.0.0.1", 0, address));
    int fd = address_listen(address, &err);
    assert_true(fd >= 0);
    return fd;
}

/* Makes a server, and a pool that reaches it. */
static struct http_pool *make_link(struct rig *rig, enum link link, struct rig_options options,
                                   struct http_server **server)
{
    scoped(err_fini) struct err err = {0};
    options.server.fd = listen_anywhere(&rig->address);
    options.server.reason_field = "Knap-Reason";
    options.pool.address = rig->address;
    options.pool.protocol = link == LINK_TLS_ALPN                    ? HTTP_PROTOCOL_ALPN
                            : link == LINK_H2 || link == LINK_TLS_H2 ? HTTP_PROTOCOL_2
                                                                     : HTTP_PROTOCOL_1;
    if (link >= LINK_TLS_H1) {
        options.server.tls = rig->server_tls;
        options.pool.tls = options.pool.tls ?: rig->client_tls;
    }
    *server = http_server_new(rig->loop, &options.server, &err);
    assert_non_null(*server);
    close(options.server.fd);
    return http_pool_new(rig->loop, &options.pool);
}

static void on_tick(uv_timer_t *timer)
{
}

struct rig *rig_new(struct rig_options options)
{
    struct rig *rig = xcalloc(1, sizeof *rig);
    signal(SIGPIPE, SIG_IGN);
    uv_loop_init(&rig->uv);
    uv_timer_init(&rig->uv, &rig->tick);
    uv_timer_start(&rig->tick, on_tick, 2, 2);
    rig->loop = http_loop_new(&rig->uv);
    if (options.front >= LINK_TLS_H1 || options.back >= LINK_TLS_H1)
        make_tls(rig);

    if (!options.server.on_request) {
        options.server.on_request = on_request;
        options.server.arg = rig;
    }
    rig->pool = make_link(rig, options.back ?: options.front, options, &rig->server);
    if (options.back) {
        options.server.on_request = proxy_request;
        options.server.arg = rig->proxy_pool = rig->pool;
        rig->pool = make_link(rig, options.front, options, &rig->proxy);
    }
    return rig;
}

static void free_ends(struct end **ends, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        end_close(ends[i]);
        buf_fini(&ends[i]->data);
        buf_fini(&ends[i]->trailers);
        buf_fini(&ends[i]->interim);
        free(ends[i]);
    }
}

void rig_drop(struct rig **pointer)
{
    struct rig *rig = *pointer;
    free_ends(rig->clients, rig->client_count);
    free_ends(rig->servers, rig->server_count);
    http_server_free(rig->server);
    http_server_free(rig->proxy);
    http_pool_free(rig->pool);
    http_pool_free(rig->proxy_pool);
    http_loop_free(rig->loop);
    uv_close((uv_handle_t *)&rig->tick, NULL);
    uv_run(&rig->uv, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&rig->uv), 0);
    tls_context_free(rig->server_tls);
    tls_context_free(rig->client_tls);
    tls_identity_fini(&rig->authority);
    free(rig);
}

int64_t rig_deadline_ms(void)
{
    return clock_mono_ms() + 30 * 1000;
}

void rig_turn(struct rig *rig, int64_t deadline_ms, const char *condition, int line)
{
    if (clock_mono_ms() > deadline_ms)
        fail_msg("line %d: waited in vain for %s", line, condition);
    uv_run(&rig->uv, UV_RUN_ONCE);
}

void rig_settle(struct rig *rig)
{
    struct pollfd backend = {.fd = uv_backend_fd(&rig->uv), .events = POLLIN};
    for (int quiet = 0; quiet < 3; quiet = poll(&backend, 1, 2) ? 0 : quiet + 1)
        uv_run(&rig->uv, UV_RUN_NOWAIT);
}

struct end *rig_request(struct rig *rig, struct http_head head, bool ended)
{
    assert_true(rig->client_count < RIG_MAX_ENDS);
    struct end *end = rig->clients[rig->client_count++] = xcalloc(1, sizeof *end);
    head.method = head.method.len ? head.method : SLICE("GET");
    head.target = head.target.len ? head.target : SLICE("/");
    end->stream = http_pool_request(rig->pool, &head, ended, &events, end);
    assert_false(end->failed);
    return end;
}

struct end *rig_get(struct rig *rig)
{
    return rig_request(rig, (struct http_head){0}, true);
}

struct end *rig_post(struct rig *rig)
{
    return rig_request(rig, (struct http_head){.method = SLICE("POST")}, false);
}

struct end *rig_accept(struct rig *rig)
{
    rig_until(rig, rig->server_count > rig->accepted_count);
    return rig->servers[rig->accepted_count++];
}

void end_respond(struct end *end, int status, const char *body)
{
    http_stream_respond(take(end->stream), status, NULL, NO_FIELDS, slice_of(body));
}

void end_start_response(struct end *end)
{
    http_stream_send_head(end->stream, &(struct http_head){.status = 200}, false);
}

void end_close(struct end *end)
{
    http_stream_close(take(end->stream));
}

void end_pump(struct end *end, uint64_t total)
{
    end->pump_total = total;
    on_room(end);
}

const struct http_head *end_head(const struct end *end)
{
    return http_stream_head(end->stream);
}

void assert_slice(struct slice got, const char *want)
{
    if (!slice_eq(got, slice_of(want)))
        fail_msg("got \"%.*s\", want \"%s\"", SLICE_ARG(got), want);
}

void raw_fini(struct raw *raw)
{
    if (raw->fd >= 0)
        close(take_fd(raw->fd));
    buf_fini(&raw->in);
}

struct raw raw_dial(const union address *address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, &address->any, address_size(address)), 0);
    return (struct raw){.fd = fd};
}

struct raw raw_listen(struct rig *rig, enum http_protocol protocol)
{
    struct http_pool_options options = {.protocol = protocol};
    struct raw listener = {.fd = listen_anywhere(&options.address)};
    http_pool_free(rig->pool);
    rig->pool = http_pool_new(rig->loop, &options);
    return listener;
}

struct raw raw_accept(struct rig *rig, const struct raw *listener)
{
    int fd;
    rig_until(rig, (fd = accept(listener->fd, NULL, NULL)) >= 0);
    return (struct raw){.fd = fd};
}

static bool send_some(struct raw *raw, struct slice *data)
{
    ssize_t count = send(raw->fd, data->data, data->len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0)
        return errno != EAGAIN;
    *data = slice_skip(*data, (size_t)count);
    return data->len == 0;
}

void raw_send(struct rig *rig, struct raw *raw, struct slice data)
{
    rig_until(rig, send_some(raw, &data));
}

bool raw_closed(struct raw *raw)
{
    ssize_t count;
    while ((count = recv(raw->fd, buf_reserve(&raw->in, 65536), 65536, MSG_DONTWAIT)) > 0)
        buf_commit(&raw->in, (size_t)count);
    raw->reset |= count < 0 && errno == ECONNRESET;
    raw->closed |= count == 0 || raw->reset;
    buf_commit(&raw->in, 0);
    return raw->closed;
}

bool raw_has(struct raw *raw, const char *text)
{
    raw_closed(raw);
    return memmem(raw->in.data, raw->in.len, text, strlen(text));
}
