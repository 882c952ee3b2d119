/* One exchange at a time: a pipelined request stays unparsed until the one before it has ended both
 * ways and its response has room. With no stream and the parser inside a body, the connection is
 * discarding the rest of a request that was answered early. */
#include "http/census.h"
#include "http/h1.h"

enum {
    /* Up to here, reading an unwanted body is cheaper than a new connection. */
    MAX_DISCARDED = 256 * 1024,
};

static const struct stream_ops stream_ops;

static bool in_body(const struct h1 *h1)
{
    return h1->parser.state != H1_AT_HEAD;
}

static bool may_continue(const struct conn *conn)
{
    const struct server_side *side = conn->owner;
    return ((struct h1 *)conn->protocol)->keep_alive && (!side->draining || side->shedding);
}

static void await_request(struct conn *conn)
{
    struct h1 *h1 = conn->protocol;
    struct server_side *side = conn->owner;
    if (!may_continue(conn)) {
        conn_finish(conn, CONN_LINGER);
        return;
    }
    h1->used = h1->idle = true;
    timeout_start(&conn->timeout, side->shedding ? &side->head_timeouts : &side->idle_timeouts);
    conn_reoffer(conn);
}

static void end_exchange_if_over(struct conn *conn)
{
    struct h1 *h1 = conn->protocol;
    if (!h1->stream || !h1->stream->out_ended || in_body(h1))
        return;
    h1_detach(conn);
    await_request(conn);
}

/* Answers on a stream of its own, and closes the connection. */
static void refuse(struct conn *conn, const struct refusal *refusal, bool is_head_request)
{
    struct h1 *h1 = conn->protocol;
    struct server_side *side = conn->owner;
    *h1 = (struct h1){0};
    h1->stream = stream_accept(conn, &stream_ops, &(struct http_head){0}, true);
    h1->stream->is_head_request = is_head_request;
    stream_refuse(h1->stream, refusal, side->options.reason_field);
}

/* The request cannot be read to its end. Says why, unless an answer has begun. */
static void break_off(struct conn *conn, enum http_error error, const struct refusal *refusal)
{
    struct h1 *h1 = conn->protocol;
    struct http_stream *stream = take(h1->stream);
    if (stream)
        stream_fail(stream, (struct http_failure){.error = error, .message = refusal->message});
    if (stream ? !stream->head_sent : !in_body(h1))
        refuse(conn, refusal, stream && stream->is_head_request);
    else
        conn_finish(conn,
                    stream && h1->until_close && !stream->out_ended ? CONN_RESET : CONN_LINGER);
}

static void send_end(struct http_stream *stream, struct http_fields trailers)
{
    struct conn *conn = stream->conn;
    if (stream->tunnel) {
        h1_tunnel_end(conn);
        return;
    }
    h1_write_end(conn, trailers);
    if (((struct h1 *)conn->protocol)->until_close)
        conn_shutdown(conn);
    end_exchange_if_over(conn);
}

static void start_tunnel(struct http_stream *stream, const struct http_head *head)
{
    struct conn *conn = stream->conn;
    struct h1 *h1 = conn->protocol;
    h1_write_head(conn, head, (struct h1_framing){0});
    h1->parser.state = H1_IN_RAW;
    h1->until_close = stream->tunnel = conn->duplex = true;
    conn_reoffer(conn);
}

static struct h1_framing choose_framing(const struct http_stream *stream,
                                        const struct http_head *head, bool end)
{
    struct h1 *h1 = stream->conn->protocol;
    struct h1_framing framing = {.length = head->sized ? head->length : 0};
    if (syntax_bodiless(head->status, stream->is_head_request)) {
        framing.sized = head->sized && head->status != 204;
    } else {
        framing.sized = end || h1_sends_length(head, end || h1->http10);
        framing.chunked = !framing.sized && !h1->http10;
        h1->until_close = !framing.sized && h1->http10;
    }

    /* A client that was not told to continue may never send its body. */
    bool unwanted = head->status >= 400 && h1->parser.left > MAX_DISCARDED;
    const struct server_side *side = stream->conn->owner;
    if (side->shedding || h1->until_close || (in_body(h1) && (h1->awaits_continue || unwanted)))
        h1->keep_alive = false;
    if (!may_continue(stream->conn))
        framing.connection = SLICE("close");
    else if (h1->http10)
        framing.connection = SLICE("keep-alive");
    return framing;
}

static void send_head(struct http_stream *stream, const struct http_head *head, bool end)
{
    struct conn *conn = stream->conn;
    struct h1 *h1 = conn->protocol;
    if (head->status == 101) {
        start_tunnel(stream, head);
    } else if (head->status < 200) {
        h1->awaits_continue &= head->status != 100;
        if (!h1->http10)
            h1_write_head(conn, head, (struct h1_framing){0});
    } else {
        h1_write_head(conn, head, choose_framing(stream, head, end));
        if (stream->offers_upgrade)
            stream_end_input(stream);
    }
    if (end)
        send_end(stream, (struct http_fields){0});
}

static void leave(struct http_stream *stream)
{
    static const struct refusal slow = {408, "RequestTimeout", "its body did not arrive in time"};
    struct conn *conn = stream->conn;
    struct h1 *h1 = conn->protocol;
    struct server_side *side = conn->owner;
    if (stream->failed && stream->failure.error == HTTP_ERROR_TIMEOUT) {
        break_off(conn, HTTP_ERROR_TIMEOUT, &slow);
        return;
    }
    h1_detach(conn);
    if (!stream->out_ended)
        conn_finish(conn, h1->until_close ? CONN_RESET : CONN_LINGER);
    else if (stream->tunnel || !may_continue(conn))
        conn_finish(conn, CONN_LINGER);
    else
        timeout_start(&conn->timeout, &side->head_timeouts);
}

static const struct stream_ops stream_ops = {
    .send_head = send_head,
    .send = h1_send,
    .splice = h1_splice_output,
    .end = send_end,
    .backlog = h1_backlog,
    .consumed = h1_consumed,
    .leave = leave,
};

static void start_exchange(struct conn *conn, const struct h1_piece *piece)
{
    struct h1 *h1 = conn->protocol;
    struct server_side *side = conn->owner;
    bool end = !in_body(h1) && piece->head.upgrade.len == 0;
    timeout_stop(&conn->timeout);
    h1->idle = false;
    h1->discarded = 0;
    h1->keep_alive = piece->keep_alive;
    /* RFC 9112, section 9.6. But an empty line may follow a body, and TLS has its own messages. */
    conn->expects_silence = !piece->keep_alive && end && !conn->tls;
    h1->http10 = piece->head.version == HTTP_1_0;
    h1->awaits_continue = in_body(h1) && syntax_expects_continue(&piece->head);
    h1->stream = stream_accept(conn, &stream_ops, &piece->head, end);
    side->options.on_request(side->options.arg, h1->stream, http_stream_head(h1->stream), end);
}

static bool read_head(struct conn *conn, struct slice *input, struct h1_piece *piece)
{
    struct h1 *h1 = conn->protocol;
    struct server_side *side = conn->owner;
    if (h1->stream || conn_backlog(conn) >= HIGH_WATER)
        return false;
    /* RFC 9112, section 2.2: some clients send an empty line after a body. */
    while (slice_has_prefix(*input, SLICE("\r\n")))
        *input = slice_skip(*input, 2);
    if (input->len == 0 || slice_eq(*input, SLICE("\r")))
        return false;

    bool is_head_request = slice_has_prefix(*input, SLICE("HEAD "));
    enum h1_step step = h1_parse_request(&h1->parser, input, piece);
    if (step == H1_HEAD) {
        start_exchange(conn, piece);
    } else if (step == H1_BAD) {
        refuse(conn, &piece->refusal, is_head_request);
    } else if (h1->idle && !side->draining) {
        h1->idle = false;
        timeout_start(&conn->timeout, &side->head_timeouts);
    }
    return step == H1_HEAD;
}

static bool read_body(struct conn *conn, struct slice *input, struct h1_piece *piece)
{
    struct h1 *h1 = conn->protocol;
    size_t offered = input->len;
    enum h1_step step = h1_parse_body(&h1->parser, input, piece);
    if (step == H1_BAD) {
        break_off(conn, HTTP_ERROR_PROTOCOL, &piece->refusal);
    } else if (!h1->stream) {
        h1->discarded += offered - input->len;
        if (step == H1_END)
            await_request(conn);
        else if (h1->discarded > MAX_DISCARDED)
            conn_finish(conn, CONN_LINGER);
    } else if (step == H1_DATA) {
        h1->awaits_continue = false;
        stream_got_data(h1->stream, piece->data);
    } else if (step == H1_END) {
        stream_got_end(h1->stream, piece->head.fields);
        if (conn_alive(conn))
            end_exchange_if_over(conn);
    }
    return step != H1_MORE;
}

static bool read_piece(struct conn *conn, struct slice *input, struct h1_piece *piece)
{
    return in_body(conn->protocol) ? read_body(conn, input, piece) : read_head(conn, input, piece);
}

static size_t on_input(struct conn *conn, struct slice input)
{
    return h1_read(conn, input, read_piece);
}

static void on_failed(struct conn *conn, enum http_error error, const char *message)
{
    struct h1 *h1 = conn->protocol;
    if (!h1->stream)
        return;
    if (h1->until_close)
        conn->ending = CONN_RESET;
    stream_fail(take(h1->stream), (struct http_failure){.error = error, .message = message});
}

static void on_eof(struct conn *conn)
{
    static const struct refusal cut = {400, "MalformedRequest",
                                       "the client closed the connection within the request"};
    struct h1 *h1 = conn->protocol;
    if (h1->stream && h1->stream->tunnel) {
        h1_tunnel_eof(conn);
    } else if (in_body(h1) || (!h1->stream && h1->parser.seen)) {
        break_off(conn, HTTP_ERROR_CLOSED, &cut);
    } else {
        bool cut_short = h1->stream && h1->until_close;
        on_failed(conn, HTTP_ERROR_CLOSED, "the client closed the connection");
        conn_finish(conn, cut_short ? CONN_RESET : CONN_CLOSE);
    }
}

static void on_drained(struct conn *conn)
{
    struct h1 *h1 = conn->protocol;
    h1_drained(conn);
    /* A whole request may have waited for this room. A part of one has been seen already. */
    if (h1->idle && fifo_len(&conn->in) > MAX(h1->parser.seen, 1))
        conn_reoffer(conn);
}

static void on_timed_out(struct conn *conn)
{
    static const struct refusal slow = {408, "RequestTimeout", "its head did not arrive in time"};
    struct h1 *h1 = conn->protocol;
    if (in_body(h1) || h1->parser.seen)
        break_off(conn, HTTP_ERROR_TIMEOUT, &slow);
    else
        conn_finish(conn, conn_backlog(conn) ? CONN_LINGER : CONN_CLOSE);
}

static void on_retire(struct conn *conn)
{
    struct h1 *h1 = conn->protocol;
    struct server_side *side = conn->owner;
    if (h1->stream)
        return;
    if (side->shedding)
        timeout_start(&conn->timeout, &side->head_timeouts);
    else if (!h1->used || conn_has_input(conn)) /* a request on its way gets a moment to arrive */
        timeout_start(&conn->timeout, &conn->loop->grace);
    else
        on_timed_out(conn);
}

static void survey(struct conn *conn, struct census *census)
{
    struct http_stream *stream = ((struct h1 *)conn->protocol)->stream;
    census_add_conn(census, conn,
                    stream ? census_add_stream(census, stream) : census_conn_weight(conn));
}

static bool deserted(const struct conn *conn)
{
    return !((struct h1 *)conn->protocol)->stream && conn_stalled(conn, &conn->stall);
}

void h1_serve(struct conn *conn)
{
    static const struct conn_ops ops = {
        .input = on_input,
        .splice = h1_splice_input,
        .eof = on_eof,
        .drained = on_drained,
        .retire = on_retire,
        .timed_out = on_timed_out,
        .failed = on_failed,
        .survey = survey,
        .deserted = deserted,
        .free = h1_free,
    };
    h1_start(conn, &ops);
}

void h1_refuse_plain_text(struct conn *conn)
{
    static const struct refusal plain = {400, "TLSRequired", "this port speaks TLS, so use https"};
    h1_serve(conn);
    refuse(conn, &plain, false);
}
