/* An nghttp2 session on a connection.
 *
 * A stream's window opens only as its owner takes the data, which is the backpressure. The
 * connection's window opens at once: otherwise paused streams, such as requests that wait for a
 * pod, would starve the very streams that they wait for. Held input is thus bounded by
 * H2_MAX_STREAMS windows. nghttp2 itself bounds resets, CONTINUATION frames and unanswered pings.
 */
#include "http/h2.h"

#include "base/alloc.h"
#include "http/census.h"
#include "http/tls_session.h"

enum {
    STREAM_WINDOW = 256 * 1024,
    CONNECTION_WINDOW = 16 * 1024 * 1024,
    /* Frames that make us reset a stream. Each can start work that a limit on streams misses. */
    MAX_FAULTS = 1000,
    /* Frames that wait for a client that does not read. */
    MAX_QUEUED_FRAMES = 4096,
    /* Estimates of what nghttp2 keeps. */
    SESSION_BYTES = 32 * 1024,
    QUEUED_FRAME_BYTES = 256,
};

static struct http_stream *find(struct h2 *h2, int32_t id)
{
    return nghttp2_session_get_stream_user_data(h2->session, id);
}

static struct slice bytes(const uint8_t *data, size_t len)
{
    return (struct slice){(const char *)data, len};
}

static int on_begin_block(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    (void)session, (void)frame;
    h2_block_clear(arg);
    return 0;
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                    void *arg)
{
    (void)session, (void)frame, (void)flags;
    h2_block_add(arg, bytes(name, name_len), bytes(value, value_len));
    return 0;
}

static void got_block(struct h2 *h2, const nghttp2_frame *frame, bool end)
{
    struct http_field fields[HTTP_MAX_FIELDS];
    struct http_head head;
    const struct refusal *refusal = h2_block_read(h2, &head, fields);
    struct http_stream *stream = find(h2, frame->hd.stream_id);
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST || (stream && !stream->has_head))
        h2->role->on_head(h2, frame->hd.stream_id, stream, &head, end, refusal);
    else if (stream && refusal)
        h2_reject(stream, refusal->message);
    else if (stream)
        stream_got_end(stream, head.fields);
    h2_block_clear(h2);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    (void)session;
    struct h2 *h2 = arg;
    if (!conn_alive(h2->conn))
        return 0;
    bool end = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.type == NGHTTP2_HEADERS) {
        got_block(h2, frame, end);
    } else if (frame->hd.type == NGHTTP2_DATA && end) {
        struct http_stream *stream = find(h2, frame->hd.stream_id);
        if (stream)
            stream_got_end(stream, (struct http_fields){0});
    } else if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) &&
               h2->role->on_ping_answered) {
        h2->role->on_ping_answered(h2);
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t len, void *arg)
{
    (void)flags;
    nghttp2_session_consume_connection(session, len);
    struct http_stream *stream = find(arg, id);
    if (stream)
        stream_got_data(stream, bytes(data, len));
    return 0;
}

/* Closing a stream early, or failing to send on it, is no fault of the peer's. */
static bool blames_peer(uint32_t code)
{
    return code != NGHTTP2_NO_ERROR && code != NGHTTP2_CANCEL && code != NGHTTP2_INTERNAL_ERROR;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    struct h2 *h2 = arg;
    struct http_stream *stream = find(h2, frame->hd.stream_id);
    if (frame->hd.type == NGHTTP2_RST_STREAM && blames_peer(frame->rst_stream.error_code)) {
        if (stream)
            h2_detach(stream, &(struct http_failure){.error = HTTP_ERROR_PROTOCOL,
                                                     .message = "the peer sent malformed HTTP/2"});
        if (++h2->fault_count == MAX_FAULTS)
            nghttp2_session_terminate_session(session, NGHTTP2_ENHANCE_YOUR_CALM);
    } else if (stream && stream->closed && !stream->in_ended &&
               (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
               (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) {
        h2_linger(stream);
    }
    return 0;
}

/* nghttp2 drops a head that is too large to send, and would leave its stream open. */
static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int code,
                             void *arg)
{
    struct http_stream *stream = find(arg, frame->hd.stream_id);
    if (!stream || frame->hd.type != NGHTTP2_HEADERS || code != NGHTTP2_ERR_FRAME_SIZE_ERROR)
        return 0;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        nghttp2_submit_rst_stream(session, 0, stream->id, NGHTTP2_INTERNAL_ERROR);
    h2_detach(stream, &(struct http_failure){.error = HTTP_ERROR_INVALID,
                                             .message = "the head is too large to send"});
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *arg)
{
    (void)session;
    struct http_stream *stream = find(arg, id);
    if (!stream)
        return 0;
    /* GOAWAY closes the streams that it leaves unserved with this code too. */
    bool refused = code == NGHTTP2_REFUSED_STREAM && !stream->server;
    struct http_failure failure = {
        .error = HTTP_ERROR_RESET,
        .message = refused ? "the server refused the stream" : "the peer reset the stream",
        .unseen = refused && !stream->has_head && !stream->interim_count,
    };
    h2_detach(stream, stream->in_ended && stream->out_ended ? NULL : &failure);
    return 0;
}

static ssize_t on_send(nghttp2_session *session, const uint8_t *data, size_t len, int flags,
                       void *arg)
{
    (void)session, (void)flags;
    struct h2 *h2 = arg;
    h2->blocked = conn_backlog(h2->conn) >= HIGH_WATER;
    if (h2->blocked)
        return NGHTTP2_ERR_WOULDBLOCK;
    fifo_add(&h2->conn->out, h2->conn->loop, bytes(data, len));
    return (ssize_t)len;
}

static void on_failed(struct conn *conn, enum http_error error, const char *message)
{
    struct h2 *h2 = conn->protocol;
    for (struct http_stream *stream;
         (stream = list_first(&h2->streams, struct http_stream, link));) {
        bool unanswered = !stream->has_head && !stream->interim_count;
        nghttp2_session_set_stream_user_data(h2->session, stream->id, NULL);
        stream_fail(stream, (struct http_failure){
                                .error = error,
                                .message = message,
                                .unseen = unanswered && conn_unseen_since(conn, stream->mark),
                                .reused = unanswered && stream->reused,
                            });
    }
    h2->stream_count = 0;
}

static void on_opened(struct conn *conn)
{
    if (conn->tls && !tls_session_chose_h2(conn->tls))
        conn_fail(conn, HTTP_ERROR_TLS, "the server does not offer HTTP/2");
}

static size_t on_input(struct conn *conn, struct slice input)
{
    struct h2 *h2 = conn->protocol;
    ssize_t result = nghttp2_session_mem_recv(h2->session, (const uint8_t *)input.data, input.len);
    if (result < 0)
        conn_fail(conn, HTTP_ERROR_PROTOCOL, nghttp2_strerror((int)result));
    conn_flush(conn);
    return input.len;
}

static void on_eof(struct conn *conn)
{
    conn_fail(conn, HTTP_ERROR_CLOSED,
              conn->client ? "the server closed the connection"
                           : "the client closed the connection");
}

static void on_produce(struct conn *conn)
{
    struct h2 *h2 = conn->protocol;
    int result = nghttp2_session_send(h2->session);
    if (!conn_alive(conn))
        return;
    if (result < 0) {
        conn_fail(conn, HTTP_ERROR_PROTOCOL, nghttp2_strerror(result));
    } else if (nghttp2_session_want_read(h2->session) || nghttp2_session_want_write(h2->session)) {
        conn_pause(conn,
                   !conn->client && h2->blocked &&
                       nghttp2_session_get_outbound_queue_size(h2->session) > MAX_QUEUED_FRAMES);
    } else {
        /* What waits in `out` is still sent, so no request can be called unseen. */
        list_foreach(stream, &h2->streams, struct http_stream, link)
            h2_detach(stream,
                      &(struct http_failure){.error = HTTP_ERROR_PROTOCOL,
                                             .message = "the peer does not speak valid HTTP/2"});
        conn_finish(conn, conn->client ? CONN_CLOSE : CONN_LINGER);
    }
}

static void on_drained(struct conn *conn)
{
    if (((struct h2 *)conn->protocol)->blocked)
        conn_flush(conn);
}

static void on_retire(struct conn *conn)
{
    ((struct h2 *)conn->protocol)->role->retire(conn);
}

static void on_timed_out(struct conn *conn)
{
    ((struct h2 *)conn->protocol)->role->timed_out(conn);
}

static void survey(struct conn *conn, struct census *census)
{
    struct h2 *h2 = conn->protocol;
    size_t bytes = census_conn_weight(conn) + SESSION_BYTES + h2->block.cap + h2->cookies.cap +
                   QUEUED_FRAME_BYTES * nghttp2_session_get_outbound_queue_size(h2->session);
    list_foreach(stream, &h2->streams, struct http_stream, link)
        bytes += census_add_stream(census, stream);
    census_add_conn(census, conn, bytes);
}

/* A client can also leave a response unread by giving it no window. */
static bool deserted(const struct conn *conn)
{
    struct h2 *h2 = conn->protocol;
    bool stalled = conn_stalled(conn, &conn->stall);
    list_foreach(stream, &h2->streams, struct http_stream, link) {
        if (!stream->closed)
            return false;
        if (nghttp2_session_get_stream_local_close(h2->session, stream->id) == 0)
            stalled |= conn_stalled(conn, &stream->out_stall);
    }
    return stalled;
}

static void on_free(struct conn *conn)
{
    struct h2 *h2 = conn->protocol;
    nghttp2_session_del(h2->session);
    h2_block_clear(h2);
    free(h2);
}

void h2_close(struct conn *conn)
{
    nghttp2_session_terminate_session(((struct h2 *)conn->protocol)->session, NGHTTP2_NO_ERROR);
    if (!conn->stall_queue)
        conn->stall_queue = &conn->loop->last_bytes;
    conn_flush(conn);
}

static nghttp2_session *session_new(struct h2 *h2)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *option;
    if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&option))
        abort(); /* out of memory */
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_block);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
    nghttp2_option_set_no_auto_window_update(option, 1);
    nghttp2_option_set_no_closed_streams(option, 1);
    nghttp2_option_set_max_send_header_block_length(option, 2 * HTTP_MAX_HEAD_BYTES);

    nghttp2_session *session;
    if (h2->conn->client ? nghttp2_session_client_new2(&session, callbacks, h2, option)
                         : nghttp2_session_server_new2(&session, callbacks, h2, option))
        abort();
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return session;
}

void h2_start(struct conn *conn, const struct h2_role *role)
{
    static const struct conn_ops ops = {
        .opened = on_opened,
        .input = on_input,
        .eof = on_eof,
        .produce = on_produce,
        .drained = on_drained,
        .retire = on_retire,
        .timed_out = on_timed_out,
        .failed = on_failed,
        .survey = survey,
        .deserted = deserted,
        .free = on_free,
    };
    struct h2 *h2 = xcalloc(1, sizeof *h2);
    h2->conn = conn;
    h2->role = role;
    h2->session = session_new(h2);
    list_init(&h2->streams);
    conn->ops = &ops;
    conn->protocol = h2;

    const nghttp2_settings_entry settings[] = {
        conn->client
            ? (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0}
            : (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, H2_MAX_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_MAX_HEAD_BYTES},
    };
    nghttp2_submit_settings(h2->session, 0, settings, countof(settings));
    nghttp2_session_set_local_window_size(h2->session, 0, 0, CONNECTION_WINDOW);
    conn_flush(conn);
}
