/* Events that come by HTTP. A request is read whole, checked, and answered once its intake is. */
#include "base/alloc.h"
#include "base/clock.h"
#include "cloudevent/json_format.h"
#include "eventing/plane/early.h"
#include "eventing/plane/intake.h"
#include "eventing/plane/message.h"
#include "eventing/plane/station.h"
#include "telemetry/meter.h"
#include "telemetry/span.h"

enum {
    BODY_BYTES_MAX = 256 << 20, /* of all requests that one loop is reading */
};

struct arrival {
    struct lodger lodger;
    struct http_stream *stream;
    struct intake intake;
    struct buf body;
    int64_t start_us;
    struct span span;
    struct slice id, source, type; /* unless it is a batch */
    struct buf facts;              /* their bytes, if they came in the body */
};

static const struct http_field allow = {SLICE_INIT("Allow"), SLICE_INIT("POST, OPTIONS")};

static void respond(struct http_stream *stream, const struct intake_result *result)
{
    struct http_field fields[3] = {allow};
    size_t count = 1;
    scoped(buf_fini) struct buf text = {0};
    if (result->reason) {
        fields[count++] = (struct http_field){SLICE("Knap-Reason"), slice_of(result->reason)};
        buf_printf(&text, "The request is refused: %s.\n", result->message);
    }
    if (result->status == 429 || result->status == 503)
        fields[count++] = (struct http_field){SLICE("Retry-After"), SLICE("1")};
    http_stream_respond(stream, result->status, text.len ? "text/plain; charset=utf-8" : NULL,
                        (struct http_fields){fields, count}, buf_slice(&text));
}

static void forget_body(struct arrival *arrival)
{
    arrival->intake.station->body_bytes -= arrival->body.len;
    buf_fini(&arrival->body);
    arrival->body = (struct buf){0};
}

static void arrival_free(struct arrival *arrival)
{
    list_remove(&arrival->lodger.link);
    arrival->intake.station->arriving--;
    forget_body(arrival);
    http_stream_close(arrival->stream);
    intake_fini(&arrival->intake);
    buf_fini(&arrival->facts);
    free(arrival);
}

static void measure(struct arrival *arrival, int status)
{
    int64_t now_us = clock_mono_ns() / 1000;
    struct meter *meter = arrival->intake.entrance->meter;
    meter_record_event(meter, MEASURE_DISPATCH, status, arrival->type, now_us - arrival->start_us);
    if (!span_sampled(&arrival->span))
        return;
    struct span_attribute attributes[] = {{"cloudevents.id", arrival->id},
                                          {"cloudevents.source", arrival->source},
                                          {"cloudevents.type", arrival->type}};
    span_end(&arrival->span,
             &(struct span_facts){"receive", SPAN_SERVER, meter, status, status >= 500, attributes,
                                  countof(attributes)},
             now_us);
}

static void answer(struct arrival *arrival, const struct intake_result *result)
{
    measure(arrival, result->status);
    respond(take(arrival->stream), result);
    arrival_free(arrival);
}

static void refuse(struct arrival *arrival, const struct err *err)
{
    struct intake_result result = intake_refusal(err);
    answer(arrival, &result);
}

static void on_taken(struct intake *intake, const struct intake_result *result)
{
    answer(container_of(intake, struct arrival, intake), result);
}

/* Attributes from a body are gone by the time of the answer; those from headers are not. */
static void remember(struct arrival *arrival, const struct ce_event *event, bool copy)
{
    struct slice *facts[] = {&arrival->id, &arrival->source, &arrival->type};
    arrival->id = event->core[CE_ID];
    arrival->source = event->core[CE_SOURCE];
    arrival->type = event->core[CE_TYPE];
    if (!copy)
        return;
    char *at =
        buf_reserve(&arrival->facts, arrival->id.len + arrival->source.len + arrival->type.len);
    for (size_t i = 0; i < countof(facts); i++) {
        facts[i]->data = memcpy(at, facts[i]->data, facts[i]->len);
        at += facts[i]->len;
    }
}

static bool add_events(struct arrival *arrival, struct slice body, struct err *err)
{
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    message_read_fields(&event, http_stream_head(arrival->stream)->fields);
    struct trace_text trace;
    if (trace_exists(&arrival->span.context)) {
        trace = trace_traceparent(&arrival->span.context);
        ce_carry(&event, CARRIED_TRACE, slice_of(trace.text));
    }

    enum ce_mode mode = ce_read_mode(&event);
    if (mode != CE_BATCH) {
        if (!ce_read_body(&event, body, err))
            return false;
        remember(arrival, &event, mode != CE_BINARY);
        return intake_add(&arrival->intake, &event, err);
    }

    struct ce_batch batch;
    if (!ce_batch_open(&batch, body, err))
        return false;
    for (size_t i = 0; i < batch.count; i++) {
        scoped(ce_fini) struct ce_event item;
        ce_init(&item);
        for (size_t j = 0; j < event.carried_count; j++)
            ce_carry(&item, event.carried[j].name, event.carried[j].value);
        if (ce_batch_next(&batch, &item) && !intake_add(&arrival->intake, &item, err))
            return false;
    }
    return true;
}

static void on_error(void *arg, const struct http_failure *failure)
{
    (void)failure;
    arrival_free(arg);
}

static void accept_body(struct arrival *arrival, struct slice body)
{
    static const struct http_events waiting = {.on_error = on_error};
    scoped(err_fini) struct err err = {0};
    if (!add_events(arrival, body, &err)) {
        refuse(arrival, &err);
        return;
    }
    forget_body(arrival);
    http_stream_watch(arrival->stream, &waiting, arrival);
    intake_submit(&arrival->intake);
}

static bool has_room(const struct arrival *arrival, uint64_t size, struct err *err)
{
    const struct entrance *entrance = arrival->intake.entrance;
    if (entrance->kind == ENTRANCE_EARLY)
        return err_set(err, ERR_UNAVAILABLE, "%s is starting", entrance->label);
    if (size > entrance->max_event_bytes)
        return err_set(err, ERR_TOO_LARGE, "%s takes a body of up to %zu bytes", entrance->label,
                       entrance->max_event_bytes);
    return arrival->intake.station->body_bytes < BODY_BYTES_MAX ||
           err_set(err, ERR_UNAVAILABLE, "too many large events are arriving at once");
}

static void on_data(void *arg, struct slice data)
{
    struct arrival *arrival = arg;
    const struct http_head *head = http_stream_head(arrival->stream);
    scoped(err_fini) struct err err = {0};
    if (head->sized && data.len == head->length) {
        accept_body(arrival, data);
    } else if (has_room(arrival, arrival->body.len + data.len, &err)) {
        buf_add_slice(&arrival->body, data);
        arrival->intake.station->body_bytes += data.len;
    } else {
        refuse(arrival, &err);
    }
}

static void on_end(void *arg, struct http_fields trailers)
{
    (void)trailers;
    struct arrival *arrival = arg;
    accept_body(arrival, buf_slice(&arrival->body));
}

static void on_stop(struct lodger *lodger)
{
    answer(container_of(lodger, struct arrival, lodger),
           &(struct intake_result){503, "ShuttingDown", "knap is stopping"});
}

static void begin(struct station *station, struct entrance *entrance, struct http_stream *stream,
                  bool end)
{
    static const struct http_events reading = {
        .on_data = on_data, .on_end = on_end, .on_error = on_error};
    const struct http_head *head = http_stream_head(stream);
    struct arrival *arrival = xmalloc(sizeof *arrival);
    *arrival = (struct arrival){
        .lodger.stop = on_stop,
        .stream = stream,
        .intake = {entrance_ref(entrance), station, station_port(station), .done = on_taken},
        .start_us = clock_mono_ns() / 1000,
    };
    arrival->span = span_begin_request(head->fields, arrival->start_us);
    list_push_back(&station->lodgers, &arrival->lodger.link);
    station->arriving++;

    scoped(err_fini) struct err err = {0};
    if (!has_room(arrival, head->sized ? head->length : 0, &err)) {
        refuse(arrival, &err);
    } else if (end || head->upgrade.len) {
        accept_body(arrival, SLICE(""));
    } else {
        if (head->version != HTTP_1_0 &&
            slice_eq_nocase(http_fields_get(head->fields, SLICE("Expect")), SLICE("100-continue")))
            http_stream_send_head(stream, &(struct http_head){.status = 100}, false);
        http_stream_watch(stream, &reading, arrival);
    }
}

/* A program on the host reaches the internal listener by its address, which no route has. */
static bool is_bare_address(struct slice authority)
{
    struct slice host = slice_cut(&authority, ':');
    size_t dots = 0;
    for (size_t i = 0; i < host.len; i++) {
        dots += host.data[i] == '.';
        if (host.data[i] != '.' && (host.data[i] < '0' || host.data[i] > '9'))
            return host.data[0] == '[' || slice_eq_nocase(host, SLICE("localhost"));
    }
    return dots == 3;
}

bool station_offer(struct station *station, struct http_stream *stream, bool end)
{
    if (!station->directory->version || station->stopped)
        return false;
    const struct http_head *head = http_stream_head(stream);
    const struct map *entrances = station_entrances(station);
    struct entrance *entrance = NULL;
    enum entrance_found found = entrance_find(entrances, head->authority, head->target, &entrance);
    if (found == ENTRANCE_FOREIGN &&
        !(is_bare_address(head->authority) &&
          (found = entrance_find(entrances, SLICE(BROKER_SERVICE "." SYSTEM_NAMESPACE),
                                 head->target, &entrance)) == ENTRANCE_FOUND))
        return false;

    if (slice_eq(head->method, SLICE("OPTIONS"))) {
        struct http_field fields[] = {allow,
                                      {SLICE("WebHook-Allowed-Origin"), SLICE("*")},
                                      {SLICE("WebHook-Allowed-Rate"), SLICE("*")}};
        http_stream_respond(stream, 200, NULL, (struct http_fields){fields, countof(fields)},
                            SLICE(""));
    } else if (!slice_eq(head->method, SLICE("POST"))) {
        respond(stream,
                &(struct intake_result){405, "MethodNotAllowed", "events are sent by POST"});
    } else if (found == ENTRANCE_FOUND) {
        if (entrance->kind != ENTRANCE_EARLY || !early_hold(station, stream, end))
            begin(station, entrance, stream, end);
    } else {
        struct intake_result result = intake_misaddressed(found);
        respond(stream, &result);
    }
    return true;
}
