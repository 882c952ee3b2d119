/* Sending and receiving a body as one buffer. */
#include <assert.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "http/stream_private.h"

struct gatherer {
    struct http_stream *stream;
    struct task task;
    struct buf body;
    size_t limit;
    void (*done)(void *arg, struct http_stream *stream, const struct http_body *body);
    void *arg;
};

void http_stream_respond(struct http_stream *stream, int status, const char *content_type,
                         struct http_fields fields, struct slice body)
{
    size_t size = (fields.count + 1) * sizeof *fields.items, count = 0;
    struct http_field *items = block_new(stream->loop, size);
    if (content_type)
        items[count++] = (struct http_field){SLICE("Content-Type"), slice_of(content_type)};
    for (size_t i = 0; i < fields.count; i++)
        items[count++] = fields.items[i];

    struct http_head head = {
        .status = status,
        .fields = {items, count},
        .sized = status != 304,
        .length = body.len,
    };
    http_stream_send_head(stream, &head, false);
    block_free(stream->loop, items, size);
    http_stream_send(stream, body);
    http_stream_end(stream, (struct http_fields){0});
    http_stream_close(stream);
}

void stream_refuse(struct http_stream *stream, const struct refusal *refusal,
                   const char *reason_field)
{
    struct http_field reason = {slice_of(reason_field), slice_of(refusal->reason)};
    scoped(buf_fini) struct buf text = {0};
    buf_printf(&text, "The request is refused: %s.\n", refusal->message);
    http_stream_respond(stream, refusal->status, "text/plain; charset=utf-8",
                        (struct http_fields){&reason, reason_field ? 1 : 0}, buf_slice(&text));
}

static void finish(struct gatherer *gatherer, struct http_body body)
{
    task_cancel(&gatherer->task);
    http_stream_watch(gatherer->stream, NULL, NULL);
    body.data = buf_slice(&gatherer->body);
    gatherer->done(gatherer->arg, gatherer->stream, &body);
}

static bool declares_too_much(const struct gatherer *gatherer)
{
    const struct http_stream *stream = gatherer->stream;
    return stream->has_head && stream->in_head.head.length > gatherer->limit;
}

static void on_head(void *arg, const struct http_head *head, bool end)
{
    if (end)
        finish(arg, (struct http_body){.result = HTTP_COLLECTED});
    else if (head->status >= 200 && declares_too_much(arg))
        finish(arg, (struct http_body){.result = HTTP_COLLECT_TOO_LARGE});
}

static void on_data(void *arg, struct slice data)
{
    struct gatherer *gatherer = arg;
    if (data.len > gatherer->limit - gatherer->body.len)
        finish(gatherer, (struct http_body){.result = HTTP_COLLECT_TOO_LARGE});
    else
        buf_add_slice(&gatherer->body, data);
}

static void on_end(void *arg, struct http_fields trailers)
{
    finish(arg, (struct http_body){.result = HTTP_COLLECTED, .trailers = trailers});
}

static void on_error(void *arg, const struct http_failure *failure)
{
    finish(arg, (struct http_body){.result = HTTP_COLLECT_FAILED, .failure = failure});
}

/* A request that offers an upgrade has no body, though it does not end until it is answered. */
static bool expects_nothing(const struct http_stream *stream)
{
    return stream->end_delivered || (stream->server && stream->offers_upgrade);
}

static void on_known_ahead(struct task *task)
{
    struct gatherer *gatherer = container_of(task, struct gatherer, task);
    bool empty = expects_nothing(gatherer->stream);
    if (!gatherer->stream->closed)
        finish(gatherer,
               (struct http_body){.result = empty ? HTTP_COLLECTED : HTTP_COLLECT_TOO_LARGE});
}

void http_stream_collect(struct http_stream *stream, size_t limit,
                         void (*done)(void *arg, struct http_stream *stream,
                                      const struct http_body *body),
                         void *arg)
{
    static const struct http_events events = {
        .on_head = on_head,
        .on_data = on_data,
        .on_end = on_end,
        .on_error = on_error,
    };
    assert(!stream->gatherer);
    struct gatherer *gatherer = stream->gatherer = xmalloc(sizeof *gatherer);
    *gatherer = (struct gatherer){.stream = stream, .limit = limit, .done = done, .arg = arg};
    task_init(&gatherer->task, on_known_ahead);

    if (expects_nothing(stream) || declares_too_much(gatherer)) {
        http_stream_watch(stream, NULL, NULL);
        task_post(&gatherer->task, stream->loop);
        return;
    }
    if (stream->server && !stream->head_sent && syntax_expects_continue(&stream->in_head.head))
        http_stream_send_head(stream, &(struct http_head){.status = 100}, false);
    stream->paused = false;
    http_stream_watch(stream, &events, gatherer);
}

size_t gatherer_weight(const struct gatherer *gatherer)
{
    return gatherer ? gatherer->body.len : 0;
}

void gatherer_free(struct gatherer *gatherer)
{
    if (!gatherer)
        return;
    task_cancel(&gatherer->task);
    buf_fini(&gatherer->body);
    free(gatherer);
}
