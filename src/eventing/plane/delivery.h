/* delivery.h: one event on its itinerary: to the subscriber, then its reply onward, or else the
 * event to the dead-letter sink, each with retries. Triggers, Subscriptions and sources share it.
 * For a station's thread. Private to this folder.
 *
 * It makes one attempt at a time and says what should follow. Its owner decides when. */
#pragma once

#include "eventing/plane/call.h"
#include "eventlog/reader.h"

/* Lasts for the callback. */
struct verdict {
    enum eventlog_fate fate;
    int64_t wait_ms; /* before the next attempt, if it is unsettled */
    bool moves_on;   /* the next attempt is the first of another stage */
    bool excused;    /* as in an answer: it counted for nothing */

    /* About the attempt. */
    enum stage stage;
    int status;
    int64_t duration_ms;
    const char *error; /* NULL if it succeeded */
};

/* Set the first three members and zero the rest. */
struct delivery {
    struct station *station;
    void (*attempted)(struct delivery *delivery, const struct verdict *verdict);
    struct eventlog_record *record; /* a reference; the owner may drop it between attempts */

    enum stage stage;
    int32_t tries[STAGES]; /* that have failed */
    int status;            /* of the last failure */
    char *problem;         /* about it */

    struct itinerary *itinerary;
    struct eventlog_record *onward; /* the reply, or the dead letter */
    struct call call;
    struct delay *dead_end; /* in place of a call, if there is nothing or nowhere to send */
};

/* `attempted` runs once, never inline, and may finish the delivery or attempt again. */
void delivery_attempt(struct delivery *delivery, struct itinerary *itinerary);

/* Ends an attempt, as if it had not been made. */
void delivery_cancel(struct delivery *delivery);
void delivery_fini(struct delivery *delivery);
