/* meter.h: what is measured of one object: a revision, a Broker, a Trigger.
 *
 * Like the log, the set of meters belongs to the process. A meter is little more than its name
 * until something is recorded, and again after a quarter of an hour without. Every function is safe
 * on any thread, and takes a NULL meter as "measure nothing". Times are monotonic microseconds. */
#pragma once

#include "base/slice.h"

enum meter_kind {
    METER_REVISION,
    METER_BROKER,
    METER_TRIGGER,
    METER_CHANNEL,
    METER_SUBSCRIPTION,
    METER_PING_SOURCE,
    METER_API_SERVER_SOURCE,
    METER_KAFKA_SOURCE,
    METER_GATEWAY, /* the one for what belongs to no object */
    METER_KINDS,
};

struct meter_name {
    enum meter_kind kind;
    const char *ns, *name;
    /* These two may be NULL. */
    const char
        *parent; /* a revision's Configuration, a Trigger's Broker, a Subscription's Channel */
    const char *detail; /* a revision's Service, the type that a Trigger filters for */
};

/* Each returns a reference, and the first two take a lock: keep the result. A name that is open
 * gives the same meter again. meter_find_revision gives NULL where meter_open makes one. */
struct meter *meter_open(const struct meter_name *name);
struct meter *meter_find_revision(const char *ns, const char *name);
struct meter *meter_ref(struct meter *meter);
void meter_unref(struct meter *meter);
/* For scoped(). */
void meter_drop(struct meter **meter);

/* Lasts as long as the meter, which must not be NULL. An absent string reads as empty. */
const struct meter_name *meter_name(const struct meter *meter);

enum measure {
    MEASURE_REQUEST,    /* from arrival to the end of the answer; by status and route tag */
    MEASURE_APP,        /* the part of it that a pod had; by status */
    MEASURE_QUEUE,      /* the part before that */
    MEASURE_COLD_START, /* from the wake-up to a ready pod; by its kind */
    MEASURE_PHASE,      /* a part of that; by its name */
    MEASURE_REFUSAL,    /* an answer of the gateway's own; by status and reason */

    /* Both by status, which is 0 if no answer came, and event type. */
    MEASURE_DISPATCH, /* a Broker or channel took an event, or one try to send an event ended */
    MEASURE_PROCESS,  /* from an event's arrival to the first try of a Trigger or Subscription */
};

struct measurement {
    enum measure measure;
    int status;
    struct slice text; /* any bytes. A meter tells a bounded number apart; the rest are "other" */
    int64_t duration_us;
};

/* Takes no lock, and allocates only for the first of its kind since the meter was last read. */
void meter_record(struct meter *meter, const struct measurement *items, size_t count);

static inline void meter_record_event(struct meter *meter, enum measure measure, int status,
                                      struct slice type, int64_t duration_us)
{
    meter_record(meter, &(struct measurement){measure, status, type, duration_us}, 1);
}
