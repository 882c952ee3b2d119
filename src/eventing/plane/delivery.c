#include "eventing/plane/delivery.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/encode.h"
#include "base/text.h"
#include "cloudevent/stored.h"
#include "eventing/plane/message.h"
#include "telemetry/meter.h"

enum {
    EXCUSED_WAIT_MS = 500,
    ERROR_DATA_BYTES = 768, /* 1024 characters of base64 */
    KAFKA_ERROR_DATA_BYTES = 1024,
    EXCERPT_BYTES = 120,
};

static void load(struct ce_event *event, struct eventlog_record *record)
{
    ce_init(event);
    ce_load(event, eventlog_record_bytes(record));
}

static void replace_onward(struct delivery *delivery, struct eventlog_record *record)
{
    eventlog_record_unref(delivery->onward);
    delivery->onward = record;
}

/* Under the attempt's span, so that what follows from it is traced as its child. */
static struct eventlog_record *store_onward(const struct delivery *delivery, struct ce_event *event)
{
    struct trace_text trace = trace_traceparent(&delivery->call.span.context);
    if (trace.text[0])
        ce_carry(event, CARRIED_TRACE, ce_copy(event, slice_of(trace.text)));
    return message_store(event, 0);
}

/* Sets `onward` if the answer is a reply. Fails if it should have been one. */
static bool read_reply(struct delivery *delivery, const struct ce_event *event,
                       const struct answer *answer, struct err *err)
{
    const struct itinerary *itinerary = delivery->itinerary;
    if (itinerary->replies == REPLIES_DROPPED)
        return true;
    scoped(ce_fini) struct ce_event reply;
    ce_init(&reply);
    for (size_t i = 0; i < event->carried_count; i++)
        ce_carry(&reply, event->carried[i].name, event->carried[i].value);
    message_read_fields(&reply, answer->fields);

    bool has_body = answer->body.len || answer->cut;
    if (ce_read_mode(&reply) == CE_NO_EVENT)
        return !has_body || itinerary->replies == REPLIES_OPTIONAL ||
               err_set(err, ERR_MALFORMED,
                       "its body is no event; answer with a reply or with none");
    if (answer->cut)
        return err_set(err, ERR_TOO_LARGE, "its reply has more than %zu bytes",
                       itinerary->max_reply_bytes);
    if (!ce_read_body(&reply, answer->body, err))
        return err_wrap(err, "its reply is malformed");
    if (message_carried(event, CARRIED_TTL).data)
        ce_remove(&reply, ATTRIBUTE_TTL);
    replace_onward(delivery, store_onward(delivery, &reply));
    return true;
}

static void set_if_absent(struct ce_event *event, struct slice name, struct slice value)
{
    if (!ce_get(event, name).value.data && value.len && ce_value_valid(value))
        ce_set(event, name, value);
}

static bool is_extension_name(struct slice name)
{
    for (size_t i = 0; i < name.len; i++) {
        char c = ascii_lower(name.data[i]);
        if ((c < 'a' || c > 'z') && (c < '0' || c > '9'))
            return false;
    }
    return name.len && !slice_eq_nocase(name, SLICE("data"));
}

static void add_kne_extensions(struct ce_event *event, struct http_fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        struct slice header = fields.items[i].name;
        if (header.len <= 4 || !slice_eq_nocase((struct slice){header.data, 4}, SLICE("kne-")))
            continue;
        char *lower = ce_alloc(event, header.len - 4);
        for (size_t j = 4; j < header.len; j++)
            lower[j - 4] = ascii_lower(header.data[j]);
        struct slice name = {lower, header.len - 4};
        if (is_extension_name(name) && ce_core_find(name) == CE_CORE_COUNT &&
            ce_value_valid(fields.items[i].value))
            ce_set(event, name, fields.items[i].value);
    }
}

static void write_dead_letter(struct delivery *delivery, const struct answer *answer, int status,
                              const char *error)
{
    const struct itinerary *itinerary = delivery->itinerary;
    bool kafka = itinerary->policy.dialect == PLANE_DIALECT_KAFKA;
    struct slice data = answer->error || status != answer->status ? slice_of(error) : answer->body;
    scoped(buf_fini) struct buf encoded = {0};
    base64_encode(&encoded, data.data,
                  MIN(data.len, kafka ? KAFKA_ERROR_DATA_BYTES : ERROR_DATA_BYTES));

    scoped(ce_fini) struct ce_event event;
    load(&event, delivery->record);
    set_if_absent(&event, SLICE("knativeerrordest"),
                  slice_of(itinerary->stops[delivery->stage].shown));
    if (!ce_get(&event, SLICE("knativeerrorcode")).value.data)
        ce_set_integer(&event, SLICE("knativeerrorcode"), status ?: 500);
    set_if_absent(&event, SLICE("knativeerrordata"), buf_slice(&encoded));
    set_if_absent(&event, ATTRIBUTE_TTL, message_carried(&event, CARRIED_TTL));
    if (kafka)
        add_kne_extensions(&event, answer->fields);
    replace_onward(delivery, store_onward(delivery, &event));
}

/* On one line, whatever the body holds. */
static char *describe(const struct answer *answer)
{
    if (answer->error && !answer->status)
        return xstrdup(answer->error);
    struct slice said = answer->error ? slice_of(answer->error) : slice_trim(answer->body);
    said.len = MIN(said.len, answer->error ? (size_t)2 * EXCERPT_BYTES : EXCERPT_BYTES);
    scoped(free_drop) char *excerpt = text_from_bytes(said);
    for (char *c = excerpt; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
    return xasprintf("answered %d%s%s", answer->status, said.len ? ": " : "", excerpt);
}

static void note_problem(struct delivery *delivery, int status, const char *error)
{
    static const char *const names[STAGES] = {"", "the reply to ", "the dead-letter sink "};
    const char *url = delivery->itinerary->stops[delivery->stage].shown;
    free(delivery->problem);
    delivery->problem = xasprintf("%s%.120s: %s", names[delivery->stage], url, error);
    delivery->status = status;
}

static void judge_failure(struct delivery *delivery, const struct answer *answer,
                          struct verdict *verdict)
{
    const struct itinerary *itinerary = delivery->itinerary;
    note_problem(delivery, verdict->status, verdict->error);
    if (answer->excused) {
        verdict->excused = true;
        verdict->wait_ms = EXCUSED_WAIT_MS;
        return;
    }
    int32_t retry = delivery->tries[delivery->stage];
    delivery->tries[delivery->stage] += retry < INT32_MAX;
    if (retry < itinerary->policy.spec.retry &&
        policy_retries(&itinerary->policy, verdict->status)) {
        struct slice asked = http_fields_get(answer->fields, SLICE("Retry-After"));
        verdict->wait_ms =
            policy_wait_ms(&itinerary->policy, retry, verdict->status, asked, clock_wall_ms());
    } else if (delivery->stage != STAGE_DEAD_LETTER && itinerary->stops[STAGE_DEAD_LETTER].url) {
        write_dead_letter(delivery, answer, verdict->status, verdict->error);
        delivery->stage = STAGE_DEAD_LETTER;
        verdict->moves_on = true;
    } else {
        verdict->fate = EVENTLOG_FAILED;
    }
}

static void judge_success(struct delivery *delivery, struct verdict *verdict)
{
    if (delivery->stage == STAGE_SUBSCRIBER && delivery->onward) {
        delivery->stage = STAGE_REPLY;
        verdict->moves_on = true;
    } else {
        verdict->fate =
            delivery->stage == STAGE_DEAD_LETTER ? EVENTLOG_DEAD_LETTERED : EVENTLOG_DELIVERED;
    }
}

static void measure(const struct delivery *delivery, const struct ce_event *event,
                    const struct verdict *verdict, int32_t attempt, int64_t now_us)
{
    const struct call *call = &delivery->call;
    struct meter *meter = delivery->itinerary->meter;
    meter_record_event(meter, MEASURE_DISPATCH, verdict->status, event->core[CE_TYPE],
                       now_us - call->sent_us);
    if (!span_sampled(&call->span))
        return;
    char number[sizeof "-9223372036854775808"];
    snprintf(number, sizeof number, "%lld", (long long)attempt + 1);
    struct span_attribute attributes[] = {
        {"cloudevents.id", event->core[CE_ID]},
        {"cloudevents.source", event->core[CE_SOURCE]},
        {"cloudevents.type", event->core[CE_TYPE]},
        {"url.full", slice_of(delivery->itinerary->stops[call->stage].shown)},
        {"knap.attempt", slice_of(number)},
    };
    span_end(&call->span,
             &(struct span_facts){"deliver", SPAN_CLIENT, meter, verdict->status,
                                  verdict->error != NULL, attributes, countof(attributes)},
             now_us);
}

static void on_answer(struct call *call, const struct answer *answer)
{
    struct delivery *delivery = container_of(call, struct delivery, call);
    int64_t now_us = clock_mono_ns() / 1000;
    struct verdict verdict = {.stage = delivery->stage,
                              .status = answer->status,
                              .duration_ms = (now_us - call->sent_us) / 1000};
    scoped(ce_fini) struct ce_event event;
    load(&event, call->record);
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *error = NULL;
    if (answer->status / 100 != 2) {
        error = describe(answer);
    } else if (delivery->stage == STAGE_SUBSCRIBER && !read_reply(delivery, &event, answer, &err)) {
        error = xasprintf("answered %d, but %.300s", answer->status, err.message);
        verdict.status = 502;
    }
    verdict.error = error;

    if (!answer->excused)
        measure(delivery, &event, &verdict, delivery->tries[delivery->stage], now_us);
    if (error)
        judge_failure(delivery, answer, &verdict);
    else
        judge_success(delivery, &verdict);
    delivery->attempted(delivery, &verdict);
}

static void on_dead_end(void *arg)
{
    struct delivery *delivery = arg;
    struct verdict verdict = {.fate = EVENTLOG_DELIVERED, .stage = delivery->stage};
    delivery_cancel(delivery);
    if (!delivery->record) {
        free(delivery->problem);
        delivery->problem = xstrdup("the log's copy of the event is damaged");
        verdict.fate = EVENTLOG_FAILED;
    } else if (delivery->stage == STAGE_DEAD_LETTER) {
        verdict.fate = EVENTLOG_FAILED;
    }
    verdict.error = verdict.fate == EVENTLOG_FAILED ? delivery->problem : NULL;
    delivery->attempted(delivery, &verdict);
}

void delivery_attempt(struct delivery *delivery, struct itinerary *itinerary)
{
    if (delivery->itinerary != itinerary) {
        itinerary_ref(itinerary);
        itinerary_unref(delivery->itinerary);
        delivery->itinerary = itinerary;
    }
    if (delivery->stage == STAGE_SUBSCRIBER && !itinerary->stops[STAGE_SUBSCRIBER].url)
        delivery->stage = STAGE_REPLY;

    struct eventlog_record *record = delivery->onward ?: delivery->record;
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    if (!delivery->record || delivery->record->damaged ||
        !ce_load(&event, eventlog_record_bytes(record)))
        eventlog_record_unref(take(delivery->record));
    /* The stop may have been taken away since the last attempt. */
    if (!delivery->record || !itinerary->stops[delivery->stage].url) {
        delivery->dead_end = delay_new(delivery->station->uv, on_dead_end, delivery);
        delay_start(delivery->dead_end, 0);
        return;
    }

    if (delivery->stage == STAGE_SUBSCRIBER && !delivery->problem && record->stored_ms)
        meter_record_event(itinerary->meter, MEASURE_PROCESS, 0, event.core[CE_TYPE],
                           MAX(clock_wall_ns() / 1000 - record->stored_ms * 1000, 0));
    delivery->call =
        (struct call){delivery->station, itinerary, delivery->stage, record, .done = on_answer};
    if (trace_enabled()) {
        struct trace_context parent =
            trace_from_traceparent(message_carried(&event, CARRIED_TRACE));
        delivery->call.span = span_begin(&parent, clock_mono_ns() / 1000);
    }
    call_start(&delivery->call, &event);
}

void delivery_cancel(struct delivery *delivery)
{
    call_cancel(&delivery->call);
    delay_free(take(delivery->dead_end));
}

void delivery_fini(struct delivery *delivery)
{
    delivery_cancel(delivery);
    eventlog_record_unref(delivery->record);
    eventlog_record_unref(delivery->onward);
    itinerary_unref(delivery->itinerary);
    free(delivery->problem);
}
