#include "eventing/plane/intake.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "eventing/plane/message.h"
#include "eventing/plane/station.h"

enum {
    MATCHES_ON_STACK = 256,
    BATCH_GROWTH_BYTES = 16 << 20,
};

struct intake_result intake_refusal(const struct err *err)
{
    static const struct {
        enum err_code code;
        int status;
        const char *reason;
    } rows[] = {
        {ERR_MALFORMED, 400, "InvalidEvent"},   {ERR_EXPIRED, 400, "EventLoop"},
        {ERR_NOT_FOUND, 404, "UnknownAddress"}, {ERR_TOO_LARGE, 413, "EventTooLarge"},
        {ERR_CONFLICT, 429, "LogFull"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        if (rows[i].code == err->code)
            return (struct intake_result){rows[i].status, rows[i].reason, err->message};
    return (struct intake_result){503, "EventNotStored", err->message};
}

struct intake_result intake_misaddressed(enum entrance_found found)
{
    if (found == ENTRANCE_BAD_PATH)
        return (struct intake_result){400, "InvalidPath", "the path must be /NAMESPACE/NAME"};
    return (struct intake_result){404, "UnknownAddress",
                                  "no Broker, channel or sink is at this path"};
}

static void conclude(struct intake *intake, const struct err *failure)
{
    scoped(err_fini) struct err err = {0};
    struct intake_result result = {.status = 202};
    if (failure) {
        err_set(&err, failure->code, "%s: %s", intake->entrance->label, failure->message);
        result = intake_refusal(&err);
    }
    intake->done(intake, &result);
}

/* One receipt serves all the events of an intake. */
struct plane_receipt {
    _Atomic size_t open; /* events, and the intake until it is submitted */
    struct station *station;
    struct intake *intake; /* the station's; NULL after a cancel */
    _Atomic bool failed;
    struct err failure; /* the first */
};

static void receipt_free(struct plane_receipt *receipt)
{
    station_unref(receipt->station);
    err_fini(&receipt->failure);
    free(receipt);
}

static void on_receipt(void *arg)
{
    struct plane_receipt *receipt = arg;
    if (receipt->intake) {
        receipt->intake->receipt = NULL;
        conclude(receipt->intake, receipt->failed ? &receipt->failure : NULL);
    }
    receipt_free(receipt);
}

void plane_receipt_finish(struct plane_receipt *receipt, const struct err *failure)
{
    if (failure && !atomic_exchange(&receipt->failed, true)) {
        bool refused = failure->code == ERR_TOO_LARGE || failure->code == ERR_MALFORMED;
        err_set(&receipt->failure, refused ? failure->code : ERR_UNAVAILABLE, "%s",
                failure->message);
    }
    if (--receipt->open)
        return;
    /* A stop that is under way may still be about to cancel the intake, under this lock. */
    struct station *station = station_ref(receipt->station);
    if (!station_post(station, on_receipt, receipt)) {
        pthread_mutex_lock(&station->lock);
        if (receipt->intake)
            receipt->intake->receipt = NULL;
        pthread_mutex_unlock(&station->lock);
        receipt_free(receipt);
    }
    station_unref(station);
}

static struct plane_receipt *receipt_of(struct intake *intake)
{
    if (!intake->receipt) {
        intake->receipt = xmalloc(sizeof *intake->receipt);
        *intake->receipt = (struct plane_receipt){
            .open = 1, .station = station_ref(intake->station), .intake = intake};
    }
    return intake->receipt;
}

/* The loop guard. The attribute, which a producer or a dead letter may have, comes first. */
static bool spend_ttl(struct ce_event *event, struct err *err)
{
    struct slice text = ce_get(event, ATTRIBUTE_TTL).value;
    if (!text.data)
        text = message_carried(event, CARRIED_TTL);
    bool negative = slice_has_prefix(text, SLICE("-"));
    uint64_t ttl;
    if (!slice_to_u64(slice_skip(text, negative), INT32_MAX, &ttl)) {
        ce_remove(event, ATTRIBUTE_TTL);
        ce_carry(event, CARRIED_TTL, SLICE("255"));
        return true;
    }
    if (negative || ttl <= 1)
        return err_set(err, ERR_EXPIRED,
                       "the event's knativebrokerttl is spent; replies have gone round in a loop");
    enum {
        DIGITS = sizeof "2147483647"
    };
    char *digits = ce_alloc(event, DIGITS);
    ce_remove(event, ATTRIBUTE_TTL);
    ce_carry(event, CARRIED_TTL,
             (struct slice){digits, snprintf(digits, DIGITS, "%d", (int)ttl - 1)});
    return true;
}

struct eventlog_record *intake_match(const struct entrance *entrance, const struct ce_event *event,
                                     uint32_t only)
{
    uint32_t few[MATCHES_ON_STACK];
    scoped(free_drop) uint32_t *many = NULL;
    if (entrance->reader_count > countof(few))
        many = xreallocarray(NULL, entrance->reader_count, sizeof *many);
    uint32_t *passed = many ?: few, count = 0;
    size_t total = ce_matcher_run(entrance->matcher, event, passed);
    for (size_t i = 0; i < total; i++)
        if (!only || entrance->readers[passed[i]] == only)
            passed[count++] = entrance->readers[passed[i]];

    struct eventlog_record *record = message_store(event, count);
    memcpy(record->readers, passed, count * sizeof *passed);
    return record;
}

static struct eventlog_append *append_of(struct intake *intake)
{
    if (!intake->append)
        intake->append = eventlog_append_new(intake->entrance->topic, intake->overdraw);
    return intake->append;
}

bool intake_add(struct intake *intake, struct ce_event *event, struct err *err)
{
    const struct entrance *entrance = intake->entrance;
    if (entrance->kind == ENTRANCE_EARLY)
        return err_set(err, ERR_UNAVAILABLE, "%s is starting", entrance->label);
    if (event->data.len > entrance->max_event_bytes)
        return err_set(err, ERR_TOO_LARGE, "%s takes events of up to %zu bytes", entrance->label,
                       entrance->max_event_bytes);
    if (entrance->kind == ENTRANCE_BROKER || entrance->sink.broker) {
        if (!spend_ttl(event, err))
            return false;
        ce_set_time(event, SLICE("knativearrivaltime"), clock_wall_ns());
    }
    if (entrance->kind == ENTRANCE_SINK) {
        receipt_of(intake)->open++;
        entrance->sink.receive(entrance->sink.arg, event, intake->receipt);
        return true;
    }
    struct eventlog_record *record = intake_match(entrance, event, 0);
    intake->matches += record->reader_count;
    intake->bytes += record->size + record->reader_count * sizeof *record->readers;
    eventlog_append_add(append_of(intake), record);
    /* Each event of a batch is stored with the request's headers and with its own subscribers. */
    return intake->bytes <= entrance->max_event_bytes + BATCH_GROWTH_BYTES ||
           err_set(err, ERR_TOO_LARGE, "the batch has too many events; send it in parts");
}

static void on_stored(void *arg, const struct err *failure)
{
    struct intake *intake = arg;
    intake->job = NULL;
    conclude(intake, failure);
}

void intake_submit(struct intake *intake)
{
    intake->submitted = true;
    if (intake->entrance->kind == ENTRANCE_SINK) {
        plane_receipt_finish(receipt_of(intake), NULL);
        return;
    }
    intake->job = eventlog_append_submit(append_of(intake), intake->port, on_stored, intake);
    intake->append = NULL;
}

void intake_fini(struct intake *intake)
{
    if (intake->entrance && intake->entrance->kind == ENTRANCE_SINK) {
        pthread_mutex_lock(&intake->station->lock);
        struct plane_receipt *receipt = take(intake->receipt);
        if (receipt)
            receipt->intake = NULL;
        pthread_mutex_unlock(&intake->station->lock);
        if (receipt && !intake->submitted)
            plane_receipt_finish(receipt, NULL);
    }
    eventlog_cancel(take(intake->job));
    eventlog_append_free(take(intake->append));
    entrance_unref(take(intake->entrance));
}
