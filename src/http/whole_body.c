/* Sending and receiving a body as one buffer. */
#include <assert.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "http/stream_private.h"

struct collector {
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

static void finish(struct collector *collector, struct http_body body)
{
    task_cancel(&collector->task);
    http_stream_watch(collector->stream, NULL, NULL);
    body.data = buf_slice(&collector->body);
    collector->done(collector->arg, collector->stream, &body);
}

static bool declares_too_much(const struct collector *collector)
{
    const struct http_stream *stream = collector->stream;
    return stream->has_head && stream->in_head.head.length > collector->limit;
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
    struct collector *collector = arg;
    if (data.len > collector->limit - collector->body.len)
        finish(collector, (struct http_body){.result = HTTP_COLLECT_TOO_LARGE});
    else
        buf_add_slice(&collector->body, data);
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
    struct collector *collector = container_of(task, struct collector, task);
    bool empty = expects_nothing(collector->stream);
    if (!collector->stream->closed)
        finish(collector,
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
    assert(!stream->collector);
    struct collector *collector = stream->collector = xmalloc(sizeof *collector);
    *collector = (struct collector){.stream = stream, .limit = limit, .done = done, .arg = arg};
    task_init(&collector->task, on_known_ahead);

    if (expects_nothing(stream) || declares_too_much(collector)) {
        http_stream_watch(stream, NULL, NULL);
        task_post(&collector->task, stream->loop);
        return;
    }
    if (stream->server && !stream->head_sent && syntax_expects_continue(&stream->in_head.head))
        http_stream_send_head(stream, &(struct http_head){.status = 100}, false);
    stream->paused = false;
    http_stream_watch(stream, &events, collector);
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    task_cancel(&collector->task);
    buf_fini(&collector->body);
    free(collector);
}
