#include "telemetry/span_export.h"

#include "base/alloc.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/text.h"
#include "http/client.h"
#include "telemetry/span_queue.h"

enum {
    GATHER_MS = 250,
    TIMEOUT_MS = 10000,
    FIRST_PAUSE_MS = 1000, /* after a failure; it doubles */
    TRIES = 4,
    LAST_TIMEOUT_MS = 1000,
};

struct span_export {
    uv_async_t spans_came;
    struct http_loop *http;
    struct http_client *client; /* made by the first batch */
    struct delay *delay;
    enum span_wire wire;
    char *url;
    bool failing;

    /* The batch under way. */
    struct span_batch batch;
    struct http_call *call;
    unsigned tries;
};

static void end_batch(struct span_export *export, bool delivered)
{
    if (!delivered)
        span_queue_count_dropped(export->batch.count);
    http_call_cancel(take(export->call));
    buf_fini(&export->batch.pieces);
    export->batch = (struct span_batch){0};
    export->tries = 0;
}

static void schedule(struct span_export *export)
{
    if (export->batch.count)
        return;
    if (span_queue_urgent())
        delay_start(export->delay, 0);
    else if (!delay_armed(export->delay))
        delay_start(export->delay, GATHER_MS);
}

static void note_health(struct span_export *export, const struct http_response *response, bool ok)
{
    if (ok && export->failing)
        log_info("tracing", "the collector takes spans again");
    else if (!ok && !export->failing && response->head)
        log_warn("tracing",
                 "spans are being lost: the collector answers %d; check the endpoint's path",
                 response->head->status);
    else if (!ok && !export->failing)
        log_warn("tracing", "spans are being lost: %s", response->error);
    export->failing = !ok;
}

static void on_answer(void *arg, const struct http_response *response)
{
    struct span_export *export = arg;
    export->call = NULL;
    int status = response->head ? response->head->status : 0;
    bool ok = status / 100 == 2;
    bool may_pass = status ? status == 429 || status >= 500 : response->outcome != HTTP_BAD_REQUEST;
    note_health(export, response, ok);
    if (may_pass && export->tries < TRIES) {
        delay_start(export->delay, FIRST_PAUSE_MS << (export->tries - 1));
        return;
    }
    end_batch(export, ok);
    schedule(export);
}

/* The batch under way, or else the queue. NULL if there is no span. */
static struct http_call *post(struct span_export *export, struct http_loop *http,
                              int64_t timeout_ms,
                              void (*done)(void *arg, const struct http_response *response))
{
    if (!export->batch.count)
        export->batch = span_queue_take();
    if (!export->batch.count)
        return NULL;
    scoped(buf_fini) struct buf body = {0};
    const char *type = span_wire_batch(&body, export->wire, buf_slice(&export->batch.pieces));
    /* A collector behind knap must not make spans of its own export. */
    const struct http_field fields[] = {{SLICE("Content-Type"), slice_of(type)},
                                        {SLICE("b3"), SLICE("0")}};
    const struct http_request request = {
        .method = "POST",
        .url = export->url,
        .fields = {fields, countof(fields)},
        .body = buf_slice(&body),
        .repeatable = true,
        .timeout_ms = timeout_ms,
    };
    if (!export->client)
        export->client = http_client_new(http);
    export->tries++;
    return http_client_call(export->client, &request, done, export);
}

static void send_batch(void *arg)
{
    struct span_export *export = arg;
    export->call = post(export, export->http, TIMEOUT_MS, on_answer);
}

static void on_spans_came(uv_async_t *async)
{
    schedule(async->data);
}

static void on_spans(void *arg)
{
    struct span_export *export = arg;
    uv_async_send(&export->spans_came);
}

struct span_export *span_export_new(uv_loop_t *loop, struct http_loop *http)
{
    struct span_export *export = xcalloc(1, sizeof *export);
    export->http = http;
    export->delay = delay_new(loop, send_batch, export);
    uv_async_init(loop, &export->spans_came, on_spans_came);
    export->spans_came.data = export;
    return export;
}

void span_export_set(struct span_export *export, enum span_wire wire, const char *url, double rate)
{
    span_queue_set(&(struct span_setting){wire, rate, on_spans, export});
    if (wire == export->wire && text_eq(url, export->url))
        return;
    end_batch(export, false);
    free(export->url);
    export->url = xstrdup(url);
    export->wire = wire;
    export->failing = false;
    delay_start(export->delay, 0);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void on_last_answer(void *arg, const struct http_response *response)
{
    struct span_export *export = arg;
    export->call = NULL;
    bool ok = response->head && response->head->status / 100 == 2;
    note_health(export, response, ok);
    end_batch(export, ok);
}

/* On a loop of its own, since the control loop has stopped. A batch that was under way may arrive
 * twice. */
static void send_the_rest(struct span_export *export)
{
    uv_loop_t loop;
    if (!export->url || export->failing || uv_loop_init(&loop) < 0)
        return;
    http_call_cancel(take(export->call));
    http_client_free(take(export->client));
    struct http_loop *http = http_loop_new(&loop);
    for (int batches = 0; batches < 2 && !export->failing; batches++) {
        export->call = post(export, http, LAST_TIMEOUT_MS, on_last_answer);
        while (export->call)
            uv_run(&loop, UV_RUN_ONCE);
    }
    http_client_free(take(export->client));
    http_loop_free(http);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}

void span_export_free(struct span_export *export)
{
    send_the_rest(export);
    span_queue_set(&(struct span_setting){0});
    end_batch(export, false);
    http_client_free(export->client);
    delay_free(export->delay);
    free(export->url);
    uv_close((uv_handle_t *)&export->spans_came, on_closed);
}
