/* An idle connection keeps reading, so that it leaves the pool as soon as the server closes it. */
#include "http/h1.h"

static void unpark(struct conn *conn)
{
    struct h1 *h1 = conn->protocol;
    if (!h1->idle)
        return;
    h1->idle = false;
    ((struct client_side *)conn->owner)->idle_count--;
    list_remove(&conn->owner_link);
    timeout_stop(&conn->timeout);
}

void h1_client_park(struct conn *conn)
{
    struct client_side *side = conn->owner;
    if (side->retired || side->idle_count >= side->max_idle) {
        conn_finish(conn, CONN_CLOSE);
        return;
    }
    ((struct h1 *)conn->protocol)->idle = true;
    side->idle_count++;
    list_push_front(&side->idle, &conn->owner_link);
    timeout_start(&conn->timeout, &side->idle_timeouts);
}

static void send_data(struct http_stream *stream, struct slice data)
{
    if (!stream->offers_upgrade || stream->tunnel)
        h1_send(stream, data);
}

/* Spliced bytes cannot be sent again. So none go to a kept connection that the server has closed.
 * To wait for its acknowledgement would be surer, but the body would be copied meanwhile. */
static size_t splice_data(struct http_stream *stream, struct conn *from, uint64_t most)
{
    struct h1 *h1 = stream->conn->protocol;
    if (h1->used && !h1->seen_open && conn_peer_closed(stream->conn))
        return 0;
    h1->seen_open = true;
    return h1_splice_output(stream, from, most);
}

static void send_end(struct http_stream *stream, struct http_fields trailers)
{
    struct conn *conn = stream->conn;
    if (stream->tunnel) {
        h1_tunnel_end(conn);
        return;
    }
    h1_write_end(conn, trailers);
    if (stream->in_ended) {
        h1_detach(conn);
        conn_finish(conn, CONN_CLOSE);
    }
}

static void leave(struct http_stream *stream)
{
    struct conn *conn = stream->conn;
    h1_detach(conn);
    if (stream->tunnel) {
        conn_finish(conn, stream->out_ended ? CONN_LINGER : CONN_RESET);
        return;
    }
    /* A FIN would wait behind the part of the body that the server has not read. */
    if (!stream->out_ended || conn_backlog(conn))
        conn->ending = CONN_RESET;
    conn_close(conn);
}

/* Runs before the owner hears of the end, so that its next request finds the connection idle. A
 * server that answered before it had the whole request may be anywhere in it: that connection is
 * not used again. */
static void end_response(struct conn *conn, struct slice surplus)
{
    struct h1 *h1 = conn->protocol;
    h1->stream->out_ended |= h1->stream->offers_upgrade;
    if (!h1->stream->out_ended)
        return;
    h1_detach(conn);
    h1->used = true;
    if (h1->keep_alive && !surplus.len && !conn_backlog(conn) && !conn->write_errno)
        h1_client_park(conn);
    else
        conn_finish(conn, CONN_CLOSE);
}

static void got_head(struct conn *conn, struct slice rest, const struct h1_piece *piece)
{
    struct h1 *h1 = conn->protocol;
    struct http_stream *stream = h1->stream;
    const struct http_head *head = &piece->head;
    bool end = head->status >= 200 && h1->parser.state == H1_AT_HEAD;
    h1->keep_alive = piece->keep_alive;
    if (head->status == 101) {
        if (!stream->offers_upgrade || head->upgrade.len == 0) {
            conn_fail(conn, HTTP_ERROR_PROTOCOL, "a 101 came that picks no offered protocol");
            return;
        }
        stream->tunnel = true;
        if (stream->out_ended)
            conn_shutdown(conn);
    }
    if (end)
        end_response(conn, rest);
    if (!stream_got_head(stream, head, end))
        conn_fail(conn, HTTP_ERROR_PROTOCOL, "too many 1xx responses came");
}

static bool read_piece(struct conn *conn, struct slice *input, struct h1_piece *piece)
{
    struct h1 *h1 = conn->protocol;
    struct http_stream *stream = h1->stream;
    bool at_head = h1->parser.state == H1_AT_HEAD;
    if (at_head && input->len == 0)
        return false;
    if (!stream || stream->in_ended) {
        conn_fail(conn, HTTP_ERROR_PROTOCOL, "bytes came that no request asked for");
        return false;
    }

    h1->answered = true;
    enum h1_step step = at_head
                            ? h1_parse_response(&h1->parser, input, stream->is_head_request, piece)
                            : h1_parse_body(&h1->parser, input, piece);
    if (step == H1_HEAD) {
        got_head(conn, *input, piece);
    } else if (step == H1_DATA) {
        stream_got_data(stream, piece->data);
    } else if (step == H1_END) {
        end_response(conn, *input);
        stream_got_end(stream, piece->head.fields);
    } else if (step == H1_BAD) {
        conn_fail(conn, HTTP_ERROR_PROTOCOL, piece->refusal.message);
    }
    return step != H1_MORE;
}

static size_t on_input(struct conn *conn, struct slice input)
{
    return h1_read(conn, input, read_piece);
}

static void on_failed(struct conn *conn, enum http_error error, const char *message)
{
    struct h1 *h1 = conn->protocol;
    unpark(conn);
    if (!h1->stream)
        return;
    struct http_failure failure = {
        .error = error,
        .message = message,
        .unseen = !h1->answered && conn_unseen_since(conn, h1->stream->mark),
        .reused = !h1->answered && h1->used,
    };
    stream_fail(take(h1->stream), failure);
}

static void on_eof(struct conn *conn)
{
    struct h1 *h1 = conn->protocol;
    struct http_stream *stream = h1->stream;
    if (stream && stream->tunnel) {
        h1_tunnel_eof(conn);
    } else if (stream && h1->parser.state == H1_IN_RAW) {
        h1_detach(conn);
        conn_close(conn);
        stream_got_end(stream, (struct http_fields){0});
    } else {
        conn_fail(conn, HTTP_ERROR_CLOSED,
                  h1->answered ? "the server closed the connection within its response"
                               : "the server closed the connection without an answer");
    }
}

static void close_idle(struct conn *conn)
{
    unpark(conn);
    conn_finish(conn, CONN_CLOSE);
}

void h1_client_start(struct conn *conn)
{
    static const struct conn_ops ops = {
        .input = on_input,
        .splice = h1_splice_input,
        .eof = on_eof,
        .drained = h1_drained,
        .retire = close_idle,
        .timed_out = close_idle,
        .failed = on_failed,
        .free = h1_free,
    };
    h1_start(conn, &ops);
}

/* RFC 9110, section 8.6: an empty body has a length only if the method expects a body. */
static bool expects_body(struct slice method)
{
    return slice_eq(method, SLICE("POST")) || slice_eq(method, SLICE("PUT")) ||
           slice_eq(method, SLICE("PATCH"));
}

void h1_client_request(struct conn *conn, struct http_stream *stream, const struct http_head *head,
                       bool end)
{
    static const struct stream_ops ops = {
        .send = send_data,
        .splice = splice_data,
        .end = send_end,
        .backlog = h1_backlog,
        .consumed = h1_consumed,
        .leave = leave,
    };
    struct h1 *h1 = conn->protocol;
    unpark(conn);
    h1->stream = stream;
    h1->answered = h1->seen_open = false;
    stream->ops = &ops;
    stream->conn = conn;
    stream->mark = conn->sent;

    struct h1_framing framing = {0};
    if (end || stream->offers_upgrade) {
        framing.sized = head->sized || expects_body(head->method);
    } else {
        framing.sized = h1_sends_length(head, end);
        framing.length = head->length;
        framing.chunked = !framing.sized;
    }
    h1_write_head(conn, head, framing);
}
