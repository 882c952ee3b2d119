/* A drain follows RFC 9113, section 6.8: a first GOAWAY that refuses nothing, then a ping, whose
 * answer proves that no request is still on its way, and then the GOAWAY that names the last one.
 */
#include "http/h2.h"

static const struct refusal *check_request(const struct http_head *head)
{
    static const struct refusal connect = {501, "UnsupportedMethod", "CONNECT is not supported"};
    static const struct refusal malformed = {400, "MalformedRequest",
                                             "its method, path or authority is not valid"};
    if (slice_eq(head->method, SLICE("CONNECT")))
        return &connect;
    return syntax_request_valid(head) && syntax_authority_valid(head->authority) ? NULL
                                                                                 : &malformed;
}

static void on_head(struct h2 *h2, int32_t id, struct http_stream *stream,
                    const struct http_head *head, bool end, const struct refusal *refusal)
{
    struct server_side *side = h2->conn->owner;
    if (!side->draining)
        timeout_stop(&h2->conn->timeout);
    stream = stream_accept(h2->conn, &h2_stream_ops, head, end);
    h2_attach(h2, stream, id);
    if (refusal || (refusal = check_request(head)))
        stream_refuse(stream, refusal, side->options.reason_field);
    else
        side->options.on_request(side->options.arg, stream, http_stream_head(stream), end);
}

static void on_idle(struct h2 *h2)
{
    struct server_side *side = h2->conn->owner;
    timeout_start(&h2->conn->timeout,
                  side->draining ? &h2->conn->loop->grace : &side->idle_timeouts);
}

static void say_goodbye(struct h2 *h2)
{
    if (!((struct server_side *)h2->conn->owner)->draining || h2->said_goodbye)
        return;
    h2->said_goodbye = true;
    nghttp2_submit_goaway(h2->session, 0, nghttp2_session_get_last_proc_stream_id(h2->session),
                          NGHTTP2_NO_ERROR, NULL, 0);
    conn_flush(h2->conn);
}

static void on_retire(struct conn *conn)
{
    struct h2 *h2 = conn->protocol;
    nghttp2_submit_shutdown_notice(h2->session);
    nghttp2_submit_ping(h2->session, 0, NULL);
    timeout_start(&conn->timeout, &conn->loop->grace);
    conn_flush(conn);
}

static void on_timed_out(struct conn *conn)
{
    struct h2 *h2 = conn->protocol;
    if (h2->stream_count)
        say_goodbye(h2);
    else
        h2_close(conn);
}

void h2_serve(struct conn *conn)
{
    static const struct h2_role role = {
        .on_head = on_head,
        .on_idle = on_idle,
        .on_ping_answered = say_goodbye,
        .retire = on_retire,
        .timed_out = on_timed_out,
    };
    h2_start(conn, &role);
    if (((struct server_side *)conn->owner)->draining)
        on_retire(conn);
}
