/* intake.h: events going in at an entrance, whoever brings them: a request, a delivery within knap,
 * or the API. Private to this folder. */
#pragma once

#include "eventing/plane/entrance.h"
#include "eventlog/append.h"

struct station;

/* What the producer is told. The strings last for the callback. */
struct intake_result {
    int status;         /* 202 once the events are safe */
    const char *reason; /* CamelCase; NULL with 202, like the message */
    const char *message;
};

/* Set the first five members and zero the rest. Then add events, and submit. */
struct intake {
    struct entrance *entrance; /* a reference, which intake_fini drops */
    struct station *station;   /* may be NULL unless the entrance is a sink */
    struct eventlog_port *port;
    bool overdraw;
    void (*done)(struct intake *intake, const struct intake_result *result);

    size_t matches, bytes;
    bool submitted;
    struct eventlog_append *append;
    struct eventlog_job *job;
    struct plane_receipt *receipt;
};

/* Copies the event, and changes it. A failure is for intake_refusal. */
bool intake_add(struct intake *intake, struct ce_event *event, struct err *err);

/* `done` runs once, never inline, and may finish the intake. */
void intake_submit(struct intake *intake);

/* In any state. `done` does not run afterwards, but the events may be stored all the same. */
void intake_fini(struct intake *intake);

/* Borrows the error's message. */
struct intake_result intake_refusal(const struct err *err);

/* For an address that is the plane's, but at which there is no entrance. */
struct intake_result intake_misaddressed(enum entrance_found found);

/* A record of the event, for the readers whose filters it passes; with `only`, for that one. */
struct eventlog_record *intake_match(const struct entrance *entrance, const struct ce_event *event,
                                     uint32_t only);
