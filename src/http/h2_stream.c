/* The sending side of an HTTP/2 stream. Its body waits in stream->out until the peer's windows let
 * nghttp2 take it. nghttp2 finds a stream only through its user data, which detaching clears. */
#include "http/h2.h"

static struct h2 *h2_of(const struct http_stream *stream)
{
    return stream->conn->protocol;
}

void h2_attach(struct h2 *h2, struct http_stream *stream, int32_t id)
{
    stream->ops = &h2_stream_ops;
    stream->conn = h2->conn;
    stream->id = id;
    list_push_back(&h2->streams, &stream->link);
    h2->stream_count++;
    nghttp2_session_set_stream_user_data(h2->session, id, stream);
}

void h2_detach(struct http_stream *stream, const struct http_failure *failure)
{
    struct h2 *h2 = h2_of(stream);
    nghttp2_session_set_stream_user_data(h2->session, stream->id, NULL);
    fifo_clear(&stream->out, stream->loop);
    if (failure)
        stream_fail(stream, *failure);
    else
        stream_detach(stream);
    h2->used = true;
    if (--h2->stream_count == 0)
        h2->role->on_idle(h2);
}

static void reset(struct http_stream *stream, uint32_t code, const struct http_failure *failure)
{
    nghttp2_submit_rst_stream(h2_of(stream)->session, 0, stream->id, code);
    conn_flush(stream->conn);
    h2_detach(stream, failure);
}

void h2_reject(struct http_stream *stream, const char *message)
{
    reset(stream, NGHTTP2_PROTOCOL_ERROR,
          &(struct http_failure){.error = HTTP_ERROR_PROTOCOL, .message = message});
}

static bool sent_last_frame(const struct http_stream *stream)
{
    return nghttp2_session_get_stream_local_close(h2_of(stream)->session, stream->id) == 1;
}

void h2_linger(struct http_stream *stream)
{
    timeout_start(&stream->out_stall, &stream->loop->grace);
}

static void time_output(struct http_stream *stream)
{
    if (stream->stall_queue && fifo_len(&stream->out))
        timeout_start(&stream->out_stall, stream->stall_queue);
    else
        timeout_stop(&stream->out_stall);
}

static ssize_t read_body(nghttp2_session *session, int32_t id, uint8_t *to, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *arg)
{
    (void)source;
    struct http_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (!stream || (fifo_len(&stream->out) == 0 && !stream->out_ended))
        return NGHTTP2_ERR_DEFERRED;

    size_t count = MIN(room, fifo_len(&stream->out));
    memcpy(to, fifo_slice(&stream->out).data, count);
    fifo_consume(&stream->out, stream->loop, count);
    time_output(stream);
    if (fifo_len(&stream->out) < LOW_WATER)
        stream_got_room(stream);
    if (fifo_len(&stream->out) || !stream->out_ended)
        return (ssize_t)count;

    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->out_trailers) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (h2_submit_trailers(arg, id, kept_fields(stream->out_trailers)) < 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)count;
}

int32_t h2_send_head(struct h2 *h2, struct http_stream *stream, const struct http_head *head,
                     bool end)
{
    static const nghttp2_data_provider body = {.read_callback = read_body};
    conn_flush(h2->conn);
    return h2_submit_head(h2, stream, head, end ? NULL : &body);
}

static void send_response_head(struct http_stream *stream, const struct http_head *head, bool end)
{
    int32_t result = h2_send_head(h2_of(stream), stream, head, end);
    if (result < 0)
        reset(stream, NGHTTP2_INTERNAL_ERROR,
              &(struct http_failure){.error = HTTP_ERROR_INVALID,
                                     .message = nghttp2_strerror(result)});
}

static void wake_body(struct http_stream *stream)
{
    nghttp2_session_resume_data(h2_of(stream)->session, stream->id);
    conn_flush(stream->conn);
}

static void send_data(struct http_stream *stream, struct slice data)
{
    fifo_add(&stream->out, stream->loop, data);
    if (!timeout_running(&stream->out_stall))
        time_output(stream);
    wake_body(stream);
}

static void send_end(struct http_stream *stream, struct http_fields trailers)
{
    stream->out_trailers = kept_trailers_new(stream->loop, trailers);
    wake_body(stream);
}

static size_t backlog(const struct http_stream *stream)
{
    return fifo_len(&stream->out);
}

static void consumed(struct http_stream *stream, size_t count)
{
    nghttp2_session_consume_stream(h2_of(stream)->session, stream->id, count);
    conn_flush(stream->conn);
}

static void leave(struct http_stream *stream)
{
    if (!stream->server) {
        if (stream->in_ended && sent_last_frame(stream))
            h2_detach(stream, NULL);
        else
            reset(stream, NGHTTP2_CANCEL, NULL);
    } else if (stream->failed || !stream->out_ended) {
        reset(stream, sent_last_frame(stream) ? NGHTTP2_NO_ERROR : NGHTTP2_INTERNAL_ERROR, NULL);
    } else {
        consumed(stream, fifo_len(&stream->held));
        if (sent_last_frame(stream))
            h2_linger(stream);
        else if (!timeout_running(&stream->out_stall)) /* even an empty last frame needs a window */
            timeout_start(&stream->out_stall, stream->stall_queue);
    }
}

const struct stream_ops h2_stream_ops = {
    .send_head = send_response_head,
    .send = send_data,
    .end = send_end,
    .backlog = backlog,
    .consumed = consumed,
    .leave = leave,
};
