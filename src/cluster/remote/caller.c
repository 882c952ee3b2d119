#include "cluster/remote/caller.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/json.h"

enum {
    TIMEOUT_MS = 5000,
    REST_MS = 500,
    ANSWER_BYTES_MAX = 64 << 20,
};

struct caller {
    uv_loop_t loop, *blocked;
    struct link *link;
    struct delay *deadline;
    int64_t rest_until_ms;
    char *trouble; /* why it rests */

    /* Of the call that is under way. */
    bool done, repeatable;
    struct slice method;
    struct link_answer answer;
    struct err *err;
};

static void on_deadline(void *arg)
{
    struct caller *caller = arg;
    if (caller->done)
        return;
    caller->done = true;
    uv_stop(&caller->loop);
    err_set(caller->err, ERR_UNAVAILABLE, "no answer from the API server within %d s",
            TIMEOUT_MS / 1000);
}

struct caller *caller_new(uv_loop_t *blocked, const struct remote_access *access, struct err *err)
{
    struct caller *caller = xcalloc(1, sizeof *caller);
    int failure = uv_loop_init(&caller->loop);
    if (failure) {
        err_set(err, ERR_SYSTEM, "cannot make an event loop: %s", uv_strerror(failure));
        free(caller);
        return NULL;
    }
    caller->blocked = blocked;
    caller->deadline = delay_new(&caller->loop, on_deadline, caller);
    caller->link = link_new(&caller->loop, access, err);
    if (caller->link)
        return caller;
    caller_free(caller);
    return NULL;
}

void caller_free(struct caller *caller)
{
    if (!caller)
        return;
    link_free(caller->link);
    delay_free(caller->deadline);
    uv_run(&caller->loop, UV_RUN_DEFAULT);
    uv_loop_close(&caller->loop);
    free(caller->trouble);
    free(caller);
}

static void on_answer(void *arg, struct http_stream *stream, const struct http_body *body)
{
    struct caller *caller = arg;
    if (caller->done)
        return;
    caller->done = true;
    caller->answer = link_read_answer(stream, body, caller->err);
    const struct http_failure *failure = body->failure;
    caller->repeatable =
        caller->answer.status == 401 ||
        (failure && failure->error != HTTP_ERROR_CONNECT &&
         (failure->unseen || (failure->reused && http_method_idempotent(caller->method))));
    uv_stop(&caller->loop);
}

static void attempt(struct caller *caller, const struct link_request *request, struct err *err)
{
    /* The loop has not run since the last call, so the server may have closed the connection. */
    uv_run(&caller->loop, UV_RUN_NOWAIT);
    caller->done = caller->repeatable = false;
    caller->method = slice_of(request->method);
    caller->answer = (struct link_answer){0};
    caller->err = err;
    struct http_stream *stream = link_send(caller->link, request, err);
    if (!stream)
        return;
    http_stream_collect(stream, ANSWER_BYTES_MAX, on_answer, caller);
    delay_start(caller->deadline, TIMEOUT_MS);
    while (!caller->done)
        uv_run(&caller->loop, UV_RUN_ONCE);
    delay_stop(caller->deadline);
    http_stream_close(stream);
    if (!caller->answer.status || caller->answer.status == 401)
        link_reset(caller->link);
}

json_t *caller_call(struct caller *caller, const char *method, const char *path, const json_t *body,
                    struct err *err)
{
    int64_t start_ms = clock_mono_ms();
    if (start_ms < caller->rest_until_ms) {
        err_set(err, ERR_UNAVAILABLE, "%s", caller->trouble);
        return NULL;
    }
    scoped(buf_fini) struct buf text = {0};
    if (body)
        obj_write(&text, body);
    const struct link_request request = {.method = method, .path = path, .body = buf_slice(&text)};
    attempt(caller, &request, err);
    if (caller->repeatable) {
        err_fini(err);
        attempt(caller, &request, err);
    }
    uv_update_time(caller->blocked); /* or the timers that it starts next would be short */
    const struct link_answer *answer = &caller->answer;
    if (!answer->status || answer->status == 429) {
        /* Resting as long as it has waited leaves the control loop half of its time. */
        int64_t now_ms = clock_mono_ms(), rest_ms = MAX(now_ms - start_ms, REST_MS);
        caller->rest_until_ms = now_ms + MAX(rest_ms, answer->retry_after_ms);
        free(caller->trouble);
        caller->trouble = xstrdup(err->message);
    }
    return answer->body;
}
