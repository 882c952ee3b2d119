/* Until the first handshake has told which protocol the server speaks, requests wait in the pool
 * with what their owners have sent, and are then replayed. A pool outlives http_pool_free until its
 * last connection has closed. */
#include "http/pool.h"

#include "base/alloc.h"
#include "http/protocol.h"
#include "http/tls_session.h"

enum {
    CONNECT_TIMEOUT_MS = 10 * 1000,
    IDLE_TIMEOUT_MS = 90 * 1000,
    MAX_IDLE = 1024,
};

struct http_pool {
    struct client_side side;
    struct http_loop *loop;
    union address address;
    struct address_text authority;
    enum http_protocol protocol;
    struct tls_context *tls;
    char *server_name;
    struct timeout_queue connect_timeouts;
    size_t conn_count;

    struct conn *scout; /* is finding out the protocol */
    struct list waiting;
    struct task release;
};

static struct http_pool *pool_of(const struct conn *conn)
{
    return container_of(conn->owner, struct http_pool, side);
}

static void on_release(struct task *task)
{
    struct http_pool *pool = container_of(task, struct http_pool, release);
    timeout_queue_fini(&pool->connect_timeouts);
    timeout_queue_fini(&pool->side.idle_timeouts);
    loop_unref(pool->loop);
    free(pool->server_name);
    free(pool);
}

static void release_if_done(struct http_pool *pool)
{
    if (pool->side.retired && pool->conn_count == 0)
        task_post(&pool->release, pool->loop);
}

static void on_conn_closed(struct conn *conn)
{
    struct http_pool *pool = pool_of(conn);
    if (pool->scout == conn)
        pool->scout = NULL;
    pool->conn_count--;
    release_if_done(pool);
}

static struct conn *open_conn(struct http_pool *pool, struct slice alpn)
{
    struct conn *conn =
        conn_connect(pool->loop, &pool->address, pool->tls, pool->server_name, alpn);
    conn->owner = &pool->side;
    conn->closed = on_conn_closed;
    pool->conn_count++;
    uv_update_time(pool->loop->uv); /* a program may have blocked before its first request */
    timeout_start(&conn->timeout, &pool->connect_timeouts);
    return conn;
}

static struct conn *pick_h1(struct http_pool *pool)
{
    struct conn *conn = list_first(&pool->side.idle, struct conn, owner_link);
    if (!conn) {
        conn = open_conn(pool, SLICE(ALPN_H1));
        h1_client_start(conn);
    }
    return conn;
}

static struct conn *pick_h2(struct http_pool *pool)
{
    list_foreach(conn, &pool->side.shared, struct conn, owner_link)
        if (h2_client_has_room(conn))
            return conn;
    struct conn *conn = open_conn(pool, SLICE(ALPN_H2));
    h2_client_start(conn);
    return conn;
}

static void dispatch(struct http_pool *pool, struct http_stream *stream,
                     const struct http_head *head, bool end)
{
    if (pool->protocol == HTTP_PROTOCOL_2 && !stream->offers_upgrade)
        h2_client_request(pick_h2(pool), stream, head, end);
    else
        h1_client_request(pick_h1(pool), stream, head, end);
}

static void replay(struct http_pool *pool, struct http_stream *stream)
{
    struct fifo body = stream->out;
    struct kept_head *trailers = take(stream->out_trailers);
    bool head_only = stream->out_ended && fifo_len(&body) == 0 && !trailers;
    stream->out = (struct fifo){0};
    list_remove(&stream->link);

    dispatch(pool, stream, &stream->out_head->head, head_only);
    if (stream->ops && fifo_len(&body))
        stream->ops->send(stream, fifo_slice(&body));
    if (stream->ops && stream->out_ended && !head_only)
        stream->ops->end(stream, kept_fields(trailers));
    fifo_clear(&body, pool->loop);
    kept_head_free(pool->loop, trailers);
}

static void on_scout_opened(struct conn *conn)
{
    struct http_pool *pool = pool_of(conn);
    pool->scout = NULL;
    if (tls_session_chose_h2(conn->tls)) {
        pool->protocol = HTTP_PROTOCOL_2;
        h2_client_start(conn);
    } else {
        pool->protocol = HTTP_PROTOCOL_1;
        h1_client_start(conn);
        h1_client_park(conn);
    }
    list_foreach(stream, &pool->waiting, struct http_stream, link)
        replay(pool, stream);
}

static void on_scout_failed(struct conn *conn, enum http_error error, const char *message)
{
    list_foreach(stream, &pool_of(conn)->waiting, struct http_stream, link)
        stream_fail(stream,
                    (struct http_failure){.error = error, .message = message, .unseen = true});
}

static void hold_data(struct http_stream *stream, struct slice data)
{
    fifo_add(&stream->out, stream->loop, data);
}

static void hold_end(struct http_stream *stream, struct http_fields trailers)
{
    stream->out_trailers = kept_trailers_new(stream->loop, trailers);
}

static size_t held_bytes(const struct http_stream *stream)
{
    return fifo_len(&stream->out);
}

static void stop_waiting(struct http_stream *stream)
{
    struct conn *scout = stream->conn;
    stream_detach(stream);
    if (list_empty(&pool_of(scout)->waiting))
        conn_close(scout);
}

static void wait_for_protocol(struct http_pool *pool, struct http_stream *stream,
                              const struct http_head *head)
{
    /* It gets no input before it has opened, and other ops then. */
    static const struct conn_ops scout_ops = {.opened = on_scout_opened, .failed = on_scout_failed};
    static const struct stream_ops waiting_ops = {
        .send = hold_data,
        .end = hold_end,
        .backlog = held_bytes,
        .leave = stop_waiting,
    };
    if (!pool->scout) {
        pool->scout = open_conn(pool, SLICE(ALPN_H2 ALPN_H1));
        pool->scout->ops = &scout_ops;
    }
    stream->ops = &waiting_ops;
    stream->conn = pool->scout;
    stream->out_head = kept_head_new(pool->loop, head);
    list_push_back(&pool->waiting, &stream->link);
}

struct http_stream *http_pool_request(struct http_pool *pool, const struct http_head *head,
                                      bool end, const struct http_events *events, void *arg)
{
    struct http_head request = *head;
    if (request.authority.len == 0)
        request.authority = slice_of(pool->authority.text);

    struct http_stream *stream = stream_new(pool->loop);
    http_stream_watch(stream, events, arg);
    if (!stream_start_sending(stream, &request, end))
        return stream;
    if (pool->protocol == HTTP_PROTOCOL_ALPN && !stream->offers_upgrade)
        wait_for_protocol(pool, stream, &request);
    else
        dispatch(pool, stream, &request, end);
    return stream;
}

struct http_pool *http_pool_new(struct http_loop *loop, const struct http_pool_options *options)
{
    struct http_pool *pool = xcalloc(1, sizeof *pool);
    pool->loop = loop_ref(loop);
    pool->address = options->address;
    pool->authority = address_format(&options->address);
    pool->protocol = options->protocol;
    pool->tls = options->tls;
    if (pool->tls)
        pool->server_name = xstrdup(options->server_name ?: address_format_ip(&pool->address).text);
    else if (pool->protocol == HTTP_PROTOCOL_ALPN)
        pool->protocol = HTTP_PROTOCOL_1;

    pool->side.max_idle = options->max_idle ?: MAX_IDLE;
    timeout_queue_init(&pool->connect_timeouts, loop->uv,
                       options->connect_timeout_ms ?: CONNECT_TIMEOUT_MS);
    timeout_queue_init(&pool->side.idle_timeouts, loop->uv,
                       options->idle_timeout_ms ?: IDLE_TIMEOUT_MS);
    list_init(&pool->side.idle);
    list_init(&pool->side.shared);
    list_init(&pool->waiting);
    task_init(&pool->release, on_release);
    return pool;
}

static void retire_all(struct list *conns)
{
    list_foreach(conn, conns, struct conn, owner_link)
        if (conn_alive(conn))
            conn->ops->retire(conn);
}

void http_pool_free(struct http_pool *pool)
{
    if (!pool)
        return;
    pool->side.retired = true;
    retire_all(&pool->side.idle);
    retire_all(&pool->side.shared);
    release_if_done(pool);
}
