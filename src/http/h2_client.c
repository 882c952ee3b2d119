#include "http/h2.h"

static void on_head(struct h2 *h2, int32_t id, struct http_stream *stream,
                    const struct http_head *head, bool end, const struct refusal *refusal)
{
    (void)h2, (void)id;
    if (refusal)
        h2_reject(stream, refusal->message);
    else if (!stream_got_head(stream, head, end))
        h2_reject(stream, "too many 1xx responses came");
}

static void on_idle(struct h2 *h2)
{
    struct client_side *side = h2->conn->owner;
    if (!h2->conn->was_open)
        conn_close(h2->conn);
    else if (side->retired)
        h2_close(h2->conn);
    else
        timeout_start(&h2->conn->timeout, &side->idle_timeouts);
}

static void on_retire(struct conn *conn)
{
    struct h2 *h2 = conn->protocol;
    if (h2->stream_count == 0)
        on_idle(h2);
}

static void on_timed_out(struct conn *conn)
{
    list_remove(&conn->owner_link);
    h2_close(conn);
}

void h2_client_start(struct conn *conn)
{
    static const struct h2_role role = {
        .on_head = on_head,
        .on_idle = on_idle,
        .retire = on_retire,
        .timed_out = on_timed_out,
    };
    h2_start(conn, &role);
    list_push_back(&((struct client_side *)conn->owner)->shared, &conn->owner_link);
    if (conn->was_open)
        on_idle(conn->protocol);
}

bool h2_client_has_room(const struct conn *conn)
{
    const struct h2 *h2 = conn->protocol;
    return conn_alive(conn) && nghttp2_session_check_request_allowed(h2->session) &&
           h2->stream_count < nghttp2_session_get_remote_settings(
                                  h2->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

void h2_client_request(struct conn *conn, struct http_stream *stream, const struct http_head *head,
                       bool end)
{
    struct h2 *h2 = conn->protocol;
    int32_t id = h2_send_head(h2, stream, head, end);
    if (id < 0) {
        stream_fail(stream, (struct http_failure){.error = HTTP_ERROR_INVALID,
                                                  .message = nghttp2_strerror(id)});
        return;
    }
    if (conn->was_open)
        timeout_stop(&conn->timeout);
    stream->mark = conn->sent;
    stream->reused = h2->used;
    h2_attach(h2, stream, id);
}
