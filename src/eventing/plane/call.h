/* call.h: one attempt to hand an event to one stop. For a station's thread. Private to this folder.
 *
 * It takes the shortest way there is: into an entrance of the plane with no HTTP at all, to a pod
 * through its revision's queue, or else through the HTTP client. */
#pragma once

#include "eventing/plane/intake.h"
#include "eventing/plane/itinerary.h"
#include "eventing/plane/station.h"
#include "telemetry/span.h"

/* Lasts for the callback. */
struct answer {
    int status; /* zero if none came */
    struct http_fields fields;
    struct slice body;
    bool cut;          /* the body was too large, and is left out */
    const char *error; /* without a status, or with one that knap itself gave */
    bool excused;      /* the event was not tried, for a cause within knap that will pass */
};

/* Set the members up to `done`, and zero the rest. They are borrowed until it ends. */
struct call {
    struct station *station;
    const struct itinerary *itinerary;
    enum stage stage;
    struct eventlog_record *record;
    struct span span;
    void (*done)(struct call *call, const struct answer *answer);

    int64_t sent_us; /* when the wait for a slot ended */
    struct intake intake;
    struct http_call *request;
    struct gateway_claim *claim;
    struct http_stream *stream;
    bool resent;
    int64_t limit_ms; /* of the stream */
    struct delay *timer;
    struct answer later; /* what the timer is to answer */
    char *later_error;
};

/* `event` is a view of the record, and may be changed. `done` runs once, never inline, and may
 * free the call or start it again. */
void call_start(struct call *call, struct ce_event *event);

/* In any state, also a zeroed one. */
void call_cancel(struct call *call);

/* Whether it waits for a slot, so that a cancel cuts nothing. */
bool call_is_waiting(const struct call *call);
