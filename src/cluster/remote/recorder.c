#include "cluster/remote/recorder.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/text.h"

enum {
    QUEUE_MAX = 1000,
    TIMEOUT_MS = 10 * 1000,
    ANSWER_BYTES_MAX = 1 << 20,
};

struct recorder {
    struct link *link;
    json_t *queue; /* the first is under way */
    const char *method;
    struct http_stream *stream;
    struct delay *timer; /* the next Event; with a stream, the limit on its answer */
};

static void finish_first(struct recorder *recorder, int64_t wait_ms)
{
    http_stream_close(take(recorder->stream));
    json_array_remove(recorder->queue, 0);
    delay_start(recorder->timer, wait_ms);
}

static void on_answer(void *arg, struct http_stream *stream, const struct http_body *body);

static void call(struct recorder *recorder, const char *method, const json_t *body)
{
    const json_t *event = json_array_get(recorder->queue, 0);
    scoped(buf_fini) struct buf path = {0}, text = {0};
    scoped(err_fini) struct err err = {0};
    link_add_path(&path, KIND_EVENT, obj_namespace(event),
                  text_eq(method, "POST") ? NULL : obj_name(event));
    if (body)
        obj_write(&text, body);
    const struct link_request request = {
        .method = method, .path = path.data, .body = buf_slice(&text)};
    http_stream_close(recorder->stream);
    recorder->method = method;
    recorder->stream = link_send(recorder->link, &request, &err);
    if (!recorder->stream) {
        finish_first(recorder, 0);
        return;
    }
    http_stream_collect(recorder->stream, ANSWER_BYTES_MAX, on_answer, recorder);
    delay_start(recorder->timer, TIMEOUT_MS);
}

static void on_answer(void *arg, struct http_stream *stream, const struct http_body *body)
{
    struct recorder *recorder = arg;
    scoped(err_fini) struct err err = {0};
    struct link_answer answer = link_read_answer(stream, body, &err);
    json_auto_t *stored = answer.body;
    if (err.code == ERR_EXISTS) {
        call(recorder, "GET", NULL);
    } else if (stored && text_eq(recorder->method, "GET")) {
        json_auto_t *patch = json_pack(
            "{s:I, s:O*}", "count", (json_int_t)obj_int(stored, "count", 0) + 1, "lastTimestamp",
            obj_get(json_array_get(recorder->queue, 0), "lastTimestamp"));
        call(recorder, "PATCH", patch);
    } else {
        if (!stored)
            log_debug("cluster", "an Event is dropped: %s", err.message);
        finish_first(recorder, answer.retry_after_ms);
    }
}

static void on_timer(void *arg)
{
    struct recorder *recorder = arg;
    if (recorder->stream)
        finish_first(recorder, 0);
    else if (json_array_size(recorder->queue))
        call(recorder, "POST", json_array_get(recorder->queue, 0));
}

struct recorder *recorder_new(uv_loop_t *loop, struct link *link)
{
    struct recorder *recorder = xmalloc(sizeof *recorder);
    *recorder = (struct recorder){
        .link = link, .queue = json_array(), .timer = delay_new(loop, on_timer, recorder)};
    return recorder;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    http_stream_close(recorder->stream);
    delay_free(recorder->timer);
    json_decref(recorder->queue);
    free(recorder);
}

void recorder_add(struct recorder *recorder, json_t *event)
{
    if (json_array_size(recorder->queue) == QUEUE_MAX)
        return;
    json_array_append(recorder->queue, event);
    if (!delay_armed(recorder->timer))
        delay_start(recorder->timer, 0);
}
