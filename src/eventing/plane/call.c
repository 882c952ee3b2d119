#include "eventing/plane/call.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/text.h"
#include "cloudevent/stored.h"
#include "eventing/plane/message.h"
#include "http/client.h"

enum {
    TIMEOUT_MS = 15 * 60 * 1000, /* where nothing else sets one; upstream gives up then too */
    STARTUP_MS = 10 * 1000,      /* for the routes of a restarted knap to come back */
    ANSWER_BYTES = 64 * 1024,    /* of an answer that cannot be a reply */
};

static const struct stop *stop_of(const struct call *call)
{
    return &call->itinerary->stops[call->stage];
}

static size_t answer_limit(const struct call *call)
{
    return MAX(call->stage == STAGE_SUBSCRIBER ? call->itinerary->max_reply_bytes : 0,
               ANSWER_BYTES);
}

static bool is_starting(const struct call *call)
{
    return clock_mono_ms() - call->station->born_ms < STARTUP_MS;
}

void call_cancel(struct call *call)
{
    http_call_cancel(take(call->request));
    http_stream_close(take(call->stream));
    if (call->claim)
        call->station->host.claim_free(take(call->claim), 0);
    intake_fini(&call->intake);
    delay_free(take(call->timer));
    free(take(call->later_error));
}

bool call_is_waiting(const struct call *call)
{
    return call->claim && !call->stream;
}

/* The answer may point into the stream and the error, so they outlast the callback. The slot goes
 * first, or the next event would seem to be demand for one more. */
static void conclude(struct call *call, const struct answer *answer)
{
    struct http_stream *stream = take(call->stream);
    scoped(free_drop) char *error = take(call->later_error);
    int unanswered = error ? 504 : 502;
    if (stream)
        call->station->host.claim_free(take(call->claim), answer->status ?: unanswered);
    call_cancel(call);
    call->done(call, answer);
    http_stream_close(stream);
}

static void on_timer(void *arg)
{
    struct call *call = arg;
    struct answer answer = call->later;
    if (call->stream)
        answer.error = call->later_error =
            xasprintf("no answer within %s", duration_format(call->limit_ms).text);
    conclude(call, &answer);
}

static void start_timer(struct call *call, int64_t ms)
{
    call->timer = call->timer ?: delay_new(call->station->uv, on_timer, call);
    delay_start(call->timer, ms);
}

static void refuse_soon(struct call *call, int status, const char *message, bool excused)
{
    call->later_error = xstrdup(message);
    call->later = (struct answer){.status = status, .error = call->later_error, .excused = excused};
    start_timer(call, 0);
}

/* Within the plane. A topic that is full holds the event back, as a busy subscriber does. */

static bool is_backpressure(const struct entrance *entrance, int status)
{
    return entrance->kind != ENTRANCE_SINK && (status == 429 || status == 503);
}

static void on_taken(struct intake *intake, const struct intake_result *result)
{
    conclude(container_of(intake, struct call, intake),
             &(struct answer){.status = result->status,
                              .error = result->message,
                              .excused = is_backpressure(intake->entrance, result->status)});
}

static void enter(struct call *call, struct entrance *entrance, struct ce_event *event)
{
    struct station *station = call->station;
    struct trace_text trace = trace_traceparent(&call->span.context);
    if (trace.text[0])
        ce_carry(event, CARRIED_TRACE, ce_copy(event, slice_of(trace.text)));
    call->intake = (struct intake){entrance_ref(entrance), station, station_port(station),
                                   entrance->topic == call->itinerary->home, .done = on_taken};
    scoped(err_fini) struct err err = {0};
    if (intake_add(&call->intake, event, &err)) {
        intake_submit(&call->intake);
        return;
    }
    int status = intake_refusal(&err).status;
    refuse_soon(call, status, err.message, is_backpressure(entrance, status));
}

/* By HTTP. */

static struct http_head prepare(const struct call *call, struct ce_event *event,
                                struct message *message)
{
    const struct itinerary *itinerary = call->itinerary;
    bool first = call->stage == STAGE_SUBSCRIBER;
    message_init(message, event, first && itinerary->policy.spec.structured, itinerary->ns,
                 first && (itinerary->home || itinerary->replies != REPLIES_DROPPED));
    return (struct http_head){
        .method = SLICE("POST"),
        .authority = stop_of(call)->parts.authority,
        .target = slice_of(stop_of(call)->target),
        .fields = span_inject(&call->span, message->fields),
        .sized = true,
        .length = message->body.len,
    };
}

static void on_settled(void *arg);

static void on_pod_answer(void *arg, struct http_stream *stream, const struct http_body *body)
{
    struct call *call = arg;
    const struct http_head *head = http_stream_head(stream);
    if (body->result != HTTP_COLLECT_FAILED) {
        bool cut = body->result == HTTP_COLLECT_TOO_LARGE;
        conclude(call, &(struct answer){head->status, head->fields, cut ? SLICE("") : body->data,
                                        .cut = cut});
        return;
    }
    /* An event may arrive twice, so a connection that the app had just closed costs no retry. */
    bool again = call->station->host.claim_retry(call->claim, body->failure);
    if (!again && (!body->failure->reused || call->resent)) {
        conclude(call, &(struct answer){.error = body->failure->message});
        return;
    }
    call->resent |= !again;
    http_stream_close(take(call->stream));
    delay_stop(call->timer);
    on_settled(call);
}

/* The time limit runs from here, so neither a cold start nor a busy subscriber uses up a retry. */
static void send_to_pod(struct call *call, const struct http_head *head, struct slice body)
{
    const struct plane_host *host = &call->station->host;
    int64_t own_ms = call->itinerary->policy.spec.timeout_ms;
    int64_t revision_ms = (int64_t)host->claim_timeout_s(call->claim) * 1000;
    call->limit_ms = own_ms && revision_ms ? MIN(own_ms, revision_ms)
                                           : MAX(own_ms, revision_ms) ?: TIMEOUT_MS;
    start_timer(call, call->limit_ms);

    call->sent_us = clock_mono_ns() / 1000;
    call->stream = host->claim_send(call->claim, head, !body.len, NULL, NULL);
    if (body.len) {
        http_stream_send(call->stream, body);
        http_stream_end(call->stream, (struct http_fields){0});
    }
    http_stream_collect(call->stream, answer_limit(call), on_pod_answer, call);
}

/* Returns whether the claim is granted. */
static bool heed_claim(struct call *call)
{
    struct plane_refusal refusal;
    enum plane_claim_state state = call->station->host.claim_state(call->claim, &refusal);
    if (state == PLANE_CLAIM_REFUSED)
        refuse_soon(call, refusal.status, refusal.message,
                    text_eq(refusal.reason, "QueueFull") ||
                        text_eq(refusal.reason, "ShuttingDown") ||
                        (refusal.status == 404 && is_starting(call)));
    return state == PLANE_CLAIM_GRANTED;
}

static void on_settled(void *arg)
{
    struct call *call = arg;
    if (!heed_claim(call))
        return;
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    ce_load(&event, eventlog_record_bytes(call->record));
    scoped(message_fini) struct message message;
    struct http_head head = prepare(call, &event, &message);
    send_to_pod(call, &head, message.body);
}

/* Right after a start, the route of a Service may not be back yet. */
static bool came_too_early(const struct call *call, const struct http_response *response)
{
    struct slice authority = stop_of(call)->parts.authority;
    bool unrouted = response->head
                        ? http_fields_get(response->head->fields, SLICE("Knap-Reason")).data != NULL
                        : response->outcome == HTTP_UNRESOLVED;
    return unrouted && is_starting(call) && authority.len > entrance_service_of(authority).len &&
           entrance_service_of(authority).data;
}

static void on_response(void *arg, const struct http_response *response)
{
    struct call *call = arg;
    struct answer answer = {.error = response->error};
    call->request = NULL;
    if (response->head)
        answer = (struct answer){response->head->status, response->head->fields, response->body,
                                 .cut = response->outcome == HTTP_TOO_LARGE};
    answer.excused = answer.status / 100 != 2 && came_too_early(call, response);
    conclude(call, &answer);
}

void call_start(struct call *call, struct ce_event *event)
{
    struct station *station = call->station;
    const struct stop *stop = stop_of(call);
    bool plain = stop->target && !stop->parts.secure && !stop->parts.userinfo.len;
    call->sent_us = clock_mono_ns() / 1000;

    struct entrance *entrance = NULL;
    enum entrance_found found =
        plain ? entrance_find(station_entrances(station), stop->parts.authority,
                              slice_of(stop->target), &entrance)
              : ENTRANCE_FOREIGN;
    if (found == ENTRANCE_FOUND) {
        enter(call, entrance, event);
        return;
    }
    if (found != ENTRANCE_FOREIGN) {
        struct intake_result result = intake_misaddressed(found);
        refuse_soon(call, result.status, result.message,
                    found == ENTRANCE_MISSING && is_starting(call));
        return;
    }

    scoped(message_fini) struct message message;
    struct http_head head = prepare(call, event, &message);
    call->claim = plain ? station->host.claim_new(station->loop, &head, on_settled, call) : NULL;
    if (call->claim) {
        if (heed_claim(call))
            send_to_pod(call, &head, message.body);
        return;
    }
    struct http_request request = {
        .method = "POST",
        .url = stop->url,
        .fields = head.fields,
        .body = message.body,
        .ca = slice_of(stop->ca_certs),
        .repeatable = true,
        .timeout_ms = call->itinerary->policy.spec.timeout_ms ?: TIMEOUT_MS,
        .max_body = answer_limit(call),
    };
    call->request = http_client_call(station_client(station), &request, on_response, call);
}
