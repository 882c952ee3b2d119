/* plane.h: the data plane of Eventing, as reconcilers see it. For the control loop.
 *
 * A topic is a Broker or a channel: an address at which events are accepted, a log, and
 * subscribers. An event is matched as it is accepted and stored with the subscribers that it is
 * for, so a subscriber gets what was accepted after it was put. Strings are borrowed. */
#pragma once

#include <jansson.h>

#include "base/err.h"
#include "eventing/plane/policy.h"
#include "eventlog/figures.h"

struct ce_filter;
struct plane;

/* What a zero in a spec stands for. */
enum {
    PLANE_DEFAULT_IN_FLIGHT = 100,
    PLANE_MAX_IN_FLIGHT = 5000,
    PLANE_DEFAULT_EVENT_BYTES = 4 << 20,
    PLANE_MAX_EVENT_BYTES = 64 << 20,
    PLANE_DEFAULT_RETENTION_MS = 24 * 3600 * 1000,
};
#define PLANE_DEFAULT_QUOTA_BYTES (INT64_C(4) << 30)

enum plane_overflow {
    PLANE_DROP_OLDEST, /* its failed events go first, then the oldest that wait */
    PLANE_REJECT,      /* a producer of an event for this subscriber gets 429 */
};

struct plane_subscriber {
    const char *uid; /* what its backlog is kept under */
    const char *name;
    struct ce_filter *filter; /* gains a reference; NULL passes everything */
    const char *filter_type;  /* the type that it filters for, for its metrics; may be NULL */

    /* While `paused`, events gather and nothing is sent: set it if any destination does not
     * resolve. Without a `target` the event goes straight to `reply`. A Trigger needs no `reply`,
     * since replies enter its Broker. */
    bool paused;
    struct plane_destination target, reply;
    struct plane_policy policy;

    bool ordered; /* one event at a time for each partitionkey */
    uint32_t max_in_flight;

    /* The cap on its waiting and failed events together. Zero: any number, and half the quota. */
    int64_t max_backlog, max_backlog_bytes;
    enum plane_overflow overflow;
};

enum plane_topic_kind {
    PLANE_BROKER,  /* at http://broker-ingress.knative-eventing.svc/NS/NAME */
    PLANE_CHANNEL, /* at http://NAME-kn-channel.NS.svc */
};

struct plane_topic_name {
    enum plane_topic_kind kind;
    const char *ns, *name;
};

struct plane_topic {
    struct plane_topic_name name;
    const char *uid;      /* a new one starts an empty log */
    const char *service;  /* of a channel: the first label of its host. NULL: NAME-kn-channel */
    int64_t retention_ms; /* of delivered events; the others stay */
    int64_t quota_bytes, max_event_bytes;

    /* Every one that exists, ready or not: one that is left out loses its backlog. */
    const struct plane_subscriber *subscribers;
    size_t subscriber_count;
};

/* Makes the topic so, for every request from now on. It waits for no disk, but the first call opens
 * the log, which may fail. */
bool plane_put_topic(struct plane *plane, const struct plane_topic *topic, struct err *err);

/* Deletes its events too. An unknown topic is ignored. */
void plane_remove_topic(struct plane *plane, struct plane_topic_name name);

/* Visits each topic, also those that the log has from an earlier run and that were not put yet.
 * Their producers get 503. So at the start reconcile each of them, to put it or to remove it. */
void plane_each_topic(struct plane *plane, void (*visit)(void *arg, struct plane_topic_name name),
                      void *arg);

enum plane_pressure {
    PLANE_ROOMY,
    PLANE_FILLING, /* half of the limit is used */
    PLANE_FULL,    /* the overflow policy applies, or producers are refused */
};

struct plane_subscriber_state {
    struct eventlog_backlog backlog; /* at most 100 ms old */
    enum plane_pressure pressure;
    int64_t max_backlog, max_backlog_bytes; /* in force; the first may be zero */
    uint32_t in_flight;
    char problem[256]; /* why the last attempt failed; empty once one has succeeded */
};

struct plane_topic_state {
    struct eventlog_extent extent;
    enum plane_pressure pressure; /* of undelivered events on the quota */
    int64_t quota_bytes;
    char problem[256]; /* why the log cannot be written; else empty */
};

/* False if it was not put. */
bool plane_read_topic(struct plane *plane, struct plane_topic_name name,
                      struct plane_topic_state *state);
bool plane_read_subscriber(struct plane *plane, struct plane_topic_name name, const char *uid,
                           struct plane_subscriber_state *state);

/* `changed` is called, at most once a second for each, when the pressure, the problem or the count
 * of waiting, failed or dropped events has changed. `subscriber` is its name, or NULL for the
 * topic's own state. One watcher; NULL stops it. */
void plane_watch(struct plane *plane,
                 void (*changed)(void *arg, struct plane_topic_name topic, const char *subscriber),
                 void *arg);

/* Every topic that was put, sorted by namespace and name:
 *   [{kind: "Broker" | "Channel", namespace, name, accepted, bytes, quotaBytes, pressure, problem,
 *     subscribers: [{name, url, paused, backlog, backlogBytes, failed, failedBytes, inFlight,
 *                    delivered, deadLettered, dropped, pressure, problem}]}]
 * `pressure` is "Roomy", "Filling" or "Full". `url` and `problem` are absent if there is none. */
json_t *plane_report(struct plane *plane);
