/* topics.h: the plane as the control loop keeps it. Private to this folder. */
#pragma once

#include "eventing/plane/entrance.h"
#include "eventing/plane/station.h"
#include "eventing/plane/subscriber.h"

/* A subscriber, on this side. */
struct member {
    char *name;
    uint32_t reader_id;
    struct itinerary *itinerary;
    struct subscriber *subscriber;
    bool listed;                        /* by the put that is under way */
    struct plane_subscriber_state told; /* to the watcher */
};

struct topic {
    enum plane_topic_kind kind;
    char *ns, *name, *uid, *key;
    struct eventlog_limits limits;
    struct entrance *entrance;
    struct map members; /* by UID */
    struct plane_topic_state told;
};

struct plane {
    uv_loop_t *loop;
    char *path;
    struct directory directory;
    struct eventlog_port *port;
    struct map topics; /* that were put, by their names in the log */

    uv_async_t stirred; /* by the log's thread */
    _Atomic bool stale; /* it has, since the watcher was last told */
    struct delay *tell_timer;
    int64_t told_ms;
    void (*changed)(void *arg, struct plane_topic_name topic, const char *subscriber);
    void *changed_arg;

    _Atomic unsigned turn;
    unsigned station_count;
    struct station *stations[];
};

/* NULL if it was not put. */
struct topic *plane_topic(struct plane *plane, struct plane_topic_name name);
const char *plane_kind_text(enum plane_topic_kind kind);

/* Each in turn. Safe on any thread. */
struct station *plane_pick_station(struct plane *plane);

/* Tells the watcher what has changed. For the timer, with the plane as `arg`. */
void plane_tell(void *arg);
