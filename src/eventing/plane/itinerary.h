/* itinerary.h: where the events of one subscriber or source go, and how. Immutable once it is
 * shared, so any thread may hold a reference. Private to this folder. */
#pragma once

#include "eventing/plane/policy.h"
#include "eventlog/eventlog.h"
#include "http/url.h"

/* The values are in the log's file. */
enum stage {
    STAGE_SUBSCRIBER,
    STAGE_REPLY,
    STAGE_DEAD_LETTER,
    STAGES,
};

struct stop {
    char *url; /* NULL for none */
    char *ca_certs;
    char *shown;           /* the URL without its password */
    char *target;          /* the path and query of a request */
    struct http_url parts; /* all zero if the URL is malformed */
};

struct itinerary {
    _Atomic unsigned refs;
    char *ns;
    struct stop stops[STAGES];
    struct plane_policy policy; /* its dead-letter sink is among the stops */
    struct meter *meter;        /* a reference; may be NULL */

    enum {
        REPLIES_DROPPED,
        REPLIES_OPTIONAL, /* an answer that is no event is ignored, as a channel does */
        REPLIES_STRICT,   /* an answer with a body must be an event, as a Broker wants */
    } replies;
    size_t max_reply_bytes;

    /* Of a subscriber. */
    const struct eventlog_topic *home; /* only compared */
    bool paused, ordered;
    uint32_t max_in_flight;
    struct eventlog_cap cap;
};

/* The caller sets the members from `meter` on. */
struct itinerary *itinerary_new(const char *ns, struct plane_destination target,
                                struct plane_destination reply, const struct plane_policy *policy);
struct itinerary *itinerary_ref(struct itinerary *itinerary);
/* Takes NULL. */
void itinerary_unref(struct itinerary *itinerary);

bool itinerary_equal(const struct itinerary *a, const struct itinerary *b);
