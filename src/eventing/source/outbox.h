/* outbox.h: the events of one source, from when they are made until they are settled. It belongs
 * to the thread of its loop.
 *
 * It outlasts changes of the source: when the sink changes, what is under way is sent to the new
 * one, and while there is none, events wait. */
#pragma once

#include <jansson.h>

#include "eventing/plane/sender.h"
#include "telemetry/meter.h"

struct outbox_options {
    struct plane *plane;
    uv_loop_t *loop;
    enum meter_kind kind; /* which source it is, and so how it retries */
    const char *ns, *name;
    const char *broker; /* of a Trigger */
    size_t window;      /* the most events under way at once; with 1 they keep their order */
    bool newest_only;   /* of the events whose sink is away, only the newest is kept */
    size_t max_count, max_bytes; /* of all that it holds */

    /* Hears each event's outcome, once its retries are over, and may add events. False has the
     * event tried again after a pause. Without this function, an event whose sink is away is tried
     * again for up to an hour, and any other failure is logged and dropped. */
    bool (*settle)(void *arg, void *tag, const struct plane_outcome *outcome);
    void *arg;
};

struct outbox *outbox_new(const struct outbox_options *options);
/* Takes NULL. Like outbox_clear, not from `settle`. */
void outbox_free(struct outbox *outbox);

/* Takes the resolved sinks, spec.delivery and spec.ceOverrides from a source, and keeps a copy.
 * Replies go to status.replyUri, which only a Trigger's stand-in has. */
void outbox_aim(struct outbox *outbox, const json_t *source);

bool outbox_has_room(const struct outbox *outbox);

/* Copies a checked event. Without room it is logged and dropped, so one with a tag must ask. */
void outbox_add(struct outbox *outbox, const struct ce_event *event, void *tag);

/* Forgets every event, without settling it. */
void outbox_clear(struct outbox *outbox);
