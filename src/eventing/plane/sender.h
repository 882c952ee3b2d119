/* sender.h: how a source sends events, with the retries and the dead-letter sink of a Trigger.
 *
 * A sender belongs to the thread of the loop that it was made on, which may be any. The work is
 * done on a gateway loop. A Broker or a channel is reached without HTTP.
 * Nothing is stored, so an event that fails is the source's to keep. Free every sender before the
 * plane. */
#pragma once

#include <uv.h>

#include "cloudevent/event.h"
#include "eventing/plane/policy.h"

struct plane;
struct plane_sender;

struct plane_sender_spec {
    const char *ns; /* for Kn-Namespace */
    struct plane_destination target;
    const char *broker; /* the URL at which replies enter; with NULL they are dropped */
    struct plane_policy policy;
    struct meter *meter; /* gains a reference, and is told of each attempt; may be NULL */
};

/* Copies the spec. */
struct plane_sender *plane_sender_new(struct plane *plane, uv_loop_t *loop,
                                      const struct plane_sender_spec *spec);

/* Takes NULL. Cancels the events that are under way; no `done` runs afterwards. May be called from
 * a `done`. */
void plane_sender_free(struct plane_sender *sender);

enum plane_result {
    PLANE_DELIVERED, /* which for a Broker or a channel means stored */
    PLANE_DEAD_LETTERED,
    PLANE_FAILED,
};

struct plane_outcome {
    enum plane_result result;
    int status;          /* of the last attempt that failed; 0 if it had no answer */
    const char *message; /* about that attempt; NULL with PLANE_DELIVERED */
};

/* Copies a checked event. `done` runs once, never inline. Events are sent side by side, and the
 * caller bounds how many are under way. Once knap is stopping, `done` may never run. */
void plane_sender_send(struct plane_sender *sender, const struct ce_event *event,
                       void (*done)(void *arg, const struct plane_outcome *outcome), void *arg);
