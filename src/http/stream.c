/* What is the same in every version: the order of a message's parts, its length, holding input
 * while the owner pauses, and the rule that no call of the owner's calls back inline. Input goes
 * straight from the read buffer to the owner when it can; all else waits for the stream's task. */
#include <assert.h>

#include "http/stream_private.h"

enum {
    MAX_INTERIM_HEADS = 32
};

static void wake(struct http_stream *stream)
{
    task_post(&stream->task, stream->loop);
}

static void stream_free(struct http_stream *stream)
{
    struct http_loop *loop = stream->loop;
    gatherer_free(stream->gatherer);
    block_free(loop, stream->in_head.block, stream->in_head.size);
    kept_head_free(loop, stream->in_trailers);
    kept_head_free(loop, stream->out_head);
    kept_head_free(loop, stream->out_trailers);
    fifo_clear(&stream->held, loop);
    fifo_clear(&stream->out, loop);
    block_free(loop, stream, sizeof *stream);
    loop_unref(loop);
}

static bool flowing(const struct http_stream *stream)
{
    return stream->events && !stream->paused;
}

/* A body of unknown length may be a conversation with long silences, so it is not timed unless the
 * owner waits for all of it. */
static void time_input(struct http_stream *stream)
{
    if (stream->stall_queue && !stream->in_ended && flowing(stream) &&
        (stream->in_head.head.length || stream->gatherer))
        timeout_start(&stream->in_stall, stream->stall_queue);
    else if (timeout_running(&stream->in_stall))
        timeout_stop(&stream->in_stall);
}

static void deliver_data(struct http_stream *stream, struct slice data)
{
    if (stream->ops && stream->ops->consumed)
        stream->ops->consumed(stream, data.len);
    if (!stream->closed && stream->events->on_data)
        stream->events->on_data(stream->arg, data);
}

static void deliver_end(struct http_stream *stream, struct http_fields trailers)
{
    stream->end_delivered = true;
    if (stream->events->on_end)
        stream->events->on_end(stream->arg, trailers);
}

static bool has_undelivered(const struct http_stream *stream)
{
    return fifo_len(&stream->held) || stream->in_ended != stream->end_delivered;
}

static bool error_is_next(const struct http_stream *stream)
{
    return stream->error_due && ((stream->server && !stream->tunnel) || !has_undelivered(stream));
}

static void deliver_held(struct http_stream *stream)
{
    if (flowing(stream) && fifo_len(&stream->held)) {
        struct fifo held = stream->held;
        stream->held = (struct fifo){0};
        deliver_data(stream, fifo_slice(&held));
        fifo_clear(&held, stream->loop);
    }
    if (flowing(stream) && stream->in_ended && !stream->end_delivered)
        deliver_end(stream, kept_fields(stream->in_trailers));
}

static void deliver_room(struct http_stream *stream)
{
    if (!stream->events || !stream->wants_room ||
        (stream->ops && stream->ops->backlog(stream) >= LOW_WATER))
        return;
    stream->wants_room = false;
    if (stream->events->on_room && !stream->out_ended)
        stream->events->on_room(stream->arg);
}

static void on_turn_end(struct task *task)
{
    struct http_stream *stream = container_of(task, struct http_stream, task);
    if (stream->closed) {
        if (!stream->ops)
            stream_free(stream);
        return;
    }
    if (!error_is_next(stream))
        deliver_held(stream);
    if (!error_is_next(stream))
        deliver_room(stream);
    if (error_is_next(stream) && stream->events) {
        const struct http_events *events = take(stream->events);
        stream->error_delivered = true;
        stream->error_due = stream->wants_room = false;
        stream->in_ended = stream->end_delivered = true;
        fifo_clear(&stream->held, stream->loop);
        if (events->on_error)
            events->on_error(stream->arg, &stream->failure);
    }
}

static void note_failure(struct http_stream *stream, struct http_failure failure)
{
    if (stream->failed)
        return;
    bool harmless = stream->in_ended && (stream->out_ended || (!stream->server && !stream->tunnel));
    stream->failed = true;
    stream->error_due = !harmless;
    stream->failure = failure;
    wake(stream);
}

/* A failure that starts here and not at the peer. Returns false. */
static bool abort_stream(struct http_stream *stream, enum http_error error, const char *message)
{
    note_failure(stream, (struct http_failure){.error = error, .message = message});
    if (stream->ops)
        stream->ops->leave(stream);
    return false;
}

static void on_in_stall(struct timeout *timeout)
{
    abort_stream(container_of(timeout, struct http_stream, in_stall), HTTP_ERROR_TIMEOUT,
                 "the client stopped sending the body");
}

static void on_out_stall(struct timeout *timeout)
{
    abort_stream(container_of(timeout, struct http_stream, out_stall), HTTP_ERROR_TIMEOUT,
                 "the peer stopped reading");
}

struct http_stream *stream_new(struct http_loop *loop)
{
    struct http_stream *stream = block_new(loop, sizeof *stream);
    *stream = (struct http_stream){.loop = loop_ref(loop)};
    task_init(&stream->task, on_turn_end);
    list_init(&stream->link);
    timeout_init(&stream->in_stall, on_in_stall);
    timeout_init(&stream->out_stall, on_out_stall);
    return stream;
}

static void keep_head(struct http_stream *stream, const struct http_head *head, bool end)
{
    kept_head_init(&stream->in_head, stream->loop, head);
    stream->has_head = true;
    stream->in_ended = stream->end_delivered = end;
}

static void note_request(struct http_stream *stream, const struct http_head *head)
{
    stream->is_head_request = slice_eq(head->method, SLICE("HEAD"));
    stream->offers_upgrade = head->upgrade.len > 0;
}

struct http_stream *stream_accept(struct conn *conn, const struct stream_ops *ops,
                                  const struct http_head *head, bool end)
{
    struct http_stream *stream = stream_new(conn->loop);
    stream->ops = ops;
    stream->conn = conn;
    stream->server = true;
    stream->secure = conn->tls;
    stream->peer = conn->peer;
    stream->stall_queue = conn->stall_queue;
    note_request(stream, head);
    keep_head(stream, head, end);
    return stream;
}

bool stream_got_head(struct http_stream *stream, const struct http_head *head, bool end)
{
    if (head->status >= 200 || head->status == 101) {
        keep_head(stream, head, end);
        head = &stream->in_head.head;
    } else if (++stream->interim_count > MAX_INTERIM_HEADS) {
        return false;
    }
    if (stream->events && stream->events->on_head)
        stream->events->on_head(stream->arg, head, end);
    return true;
}

void stream_got_data(struct http_stream *stream, struct slice data)
{
    time_input(stream);
    if (data.len == 0)
        return;
    if (stream->closed || (flowing(stream) && fifo_len(&stream->held) == 0))
        deliver_data(stream, data);
    else
        fifo_add(&stream->held, stream->loop, data);
}

size_t stream_splice(struct http_stream *stream, uint64_t most)
{
    if (!flowing(stream) || fifo_len(&stream->held) || !stream->events->splice_to)
        return 0;
    struct http_stream *to = stream->events->splice_to(stream->arg);
    if (!to || !to->ops || !to->ops->splice || !to->out_sized || to->out_ended)
        return 0;
    size_t count = to->ops->splice(to, stream->conn, MIN(most, to->out_left));
    to->out_left -= count;
    return count;
}

void stream_got_spliced(struct http_stream *stream, size_t count)
{
    time_input(stream);
    stream->events->on_spliced(stream->arg, count);
}

void stream_got_end(struct http_stream *stream, struct http_fields trailers)
{
    stream->in_ended = true;
    time_input(stream);
    if (flowing(stream) && fifo_len(&stream->held) == 0)
        deliver_end(stream, trailers);
    else
        stream->in_trailers = kept_trailers_new(stream->loop, trailers);
}

void stream_end_input(struct http_stream *stream)
{
    stream->in_ended = true;
    wake(stream);
}

void stream_got_room(struct http_stream *stream)
{
    if (stream->wants_room)
        wake(stream);
}

void stream_detach(struct http_stream *stream)
{
    stream->ops = NULL;
    stream->conn = NULL;
    stream->stall_queue = NULL;
    list_remove(&stream->link);
    timeout_stop(&stream->in_stall);
    timeout_stop(&stream->out_stall);
    if (stream->closed || stream->wants_room)
        wake(stream);
}

void stream_fail(struct http_stream *stream, struct http_failure failure)
{
    note_failure(stream, failure);
    stream_detach(stream);
}

void http_stream_watch(struct http_stream *stream, const struct http_events *events, void *arg)
{
    stream->events = events;
    stream->arg = arg;
    time_input(stream);
    if (has_undelivered(stream) || stream->error_due || stream->wants_room)
        wake(stream);
}

void http_stream_pause(struct http_stream *stream)
{
    stream->paused = true;
    time_input(stream);
}

void http_stream_resume(struct http_stream *stream)
{
    if (!stream->paused)
        return;
    stream->paused = false;
    http_stream_watch(stream, stream->events, stream->arg);
}

static const char *head_fault(const struct http_stream *stream, const struct http_head *head)
{
    if (!syntax_fields_valid(head->fields) || syntax_value_span(head->upgrade) != head->upgrade.len)
        return "a field has a character that HTTP does not allow";
    if (stream->server && (head->status < 100 || head->status > 999))
        return "the status is not a number of three digits";
    if (stream->server && head->status == 101 && !(stream->offers_upgrade && head->upgrade.len))
        return "a 101 must pick a protocol for a request that offers one";
    if (!stream->server && !(syntax_request_valid(head) && syntax_authority_valid(head->authority)))
        return "the request's method, target or host has a character that HTTP does not allow";
    return NULL;
}

static bool check_head(struct http_stream *stream, const struct http_head *head)
{
    const char *fault = head_fault(stream, head);
    return !fault || abort_stream(stream, HTTP_ERROR_INVALID, fault);
}

static bool check_complete(struct http_stream *stream)
{
    return !stream->out_sized || stream->out_left == 0 ||
           abort_stream(stream, HTTP_ERROR_INVALID, "the body is shorter than its stated length");
}

bool stream_start_sending(struct http_stream *stream, const struct http_head *head, bool end)
{
    if (!stream->server)
        note_request(stream, head);
    stream->out_sized =
        head->sized && !(stream->server ? syntax_bodiless(head->status, stream->is_head_request)
                                        : stream->offers_upgrade);
    stream->out_left = head->length;
    if (!check_head(stream, head) || (end && !check_complete(stream)))
        return false;
    stream->head_sent = true;
    stream->out_ended = end;
    return true;
}

void http_stream_send_head(struct http_stream *stream, const struct http_head *head, bool end)
{
    assert(stream->server && !stream->head_sent);
    if (!stream->ops)
        return;
    if (head->status < 200 && head->status != 101) {
        if (check_head(stream, head))
            stream->ops->send_head(stream, head, false);
        return;
    }
    end |= head->status != 101 && syntax_bodiless(head->status, stream->is_head_request);
    if (stream_start_sending(stream, head, end))
        stream->ops->send_head(stream, head, end);
}

bool http_stream_send(struct http_stream *stream, struct slice data)
{
    /* Data that is dropped takes no room, but a producer need not work for a failed stream. */
    if (!stream->ops || stream->out_ended)
        return !error_is_next(stream) && !stream->error_delivered;
    assert(stream->head_sent);
    if (stream->out_sized && data.len > stream->out_left)
        return abort_stream(stream, HTTP_ERROR_INVALID,
                            "the body is longer than its stated length");
    stream->out_left -= stream->out_sized ? data.len : 0;
    if (data.len)
        stream->ops->send(stream, data);
    bool room = stream->ops->backlog(stream) < HIGH_WATER;
    stream->wants_room |= !room;
    return room;
}

void http_stream_end(struct http_stream *stream, struct http_fields trailers)
{
    if (!stream->ops || stream->out_ended)
        return;
    assert(stream->head_sent);
    if (!syntax_fields_valid(trailers)) {
        abort_stream(stream, HTTP_ERROR_INVALID,
                     "a trailer has a character that HTTP does not allow");
    } else if (check_complete(stream)) {
        stream->out_ended = true;
        stream->ops->end(stream, trailers);
    }
}

bool http_stream_failed(const struct http_stream *stream)
{
    return stream->failed || (stream->ops && stream->conn->write_errno);
}

void http_stream_close(struct http_stream *stream)
{
    if (!stream)
        return;
    assert(!stream->closed);
    stream->closed = true;
    stream->events = NULL;
    time_input(stream);
    wake(stream);
    if (stream->ops)
        stream->ops->leave(stream);
}

const struct http_head *http_stream_head(const struct http_stream *stream)
{
    return stream->has_head ? &stream->in_head.head : NULL;
}

const union address *http_stream_peer(const struct http_stream *stream)
{
    return &stream->peer;
}

bool http_stream_secure(const struct http_stream *stream)
{
    return stream->secure;
}
