/* history.h: a topic's log, as `knap events` sees it. For the control loop.
 *
 * Each function returns NULL for a topic or a subscriber that does not exist (ERR_NOT_FOUND).
 * Otherwise `done` runs once, never inline, or never after plane_errand_cancel; either ends the
 * errand. Its `failure` is NULL on success. A long search runs in small steps between commits. */
#pragma once

#include "cloudevent/event.h"
#include "eventing/plane/plane.h"

struct plane_errand;

/* Takes NULL. Cancel every errand before the plane is freed. */
void plane_errand_cancel(struct plane_errand *errand);

typedef void plane_count_fn(void *arg, int64_t count, const struct err *failure);

/* Accepts a checked event as a POST would, and may change it. `count` is how many subscribers it is
 * for. */
struct plane_errand *plane_append(struct plane *plane, struct plane_topic_name topic,
                                  struct ce_event *event, plane_count_fn *done, void *arg,
                                  struct err *err);

/* An event must meet each member that is set. */
struct plane_query {
    struct plane_topic_name topic;
    const char *subscriber; /* by name: it was accepted for this one */
    const char *id;
    bool failed;                /* it is kept as failed, for `subscriber` or for any */
    int64_t from;               /* the least position. The newest is extent.end - 1 */
    int64_t since_ms, until_ms; /* stored at or after the first, and before the second */
};

struct plane_item {
    int64_t position, stored_ms;
    bool replayed;      /* a copy that a replay has made */
    struct slice event; /* for ce_load */

    /* Borrowed: [{subscriber, state, problem, attempts: [{time, to, status, durationMs, error}]}].
     * `state` is Waiting, Retrying, Failed, Dropped, Delivered, DeadLettered, Released for one that
     * failed and is kept no longer, or Done if the record of its attempts is gone or was not asked
     * for. `problem` comes with Retrying and Failed. `to` is Subscriber, Reply or DeadLetterSink.
     * `status` is absent without an answer, and `error` on success. Only a query with an `id` gets
     * `attempts`. */
    json_t *deliveries;
};

struct plane_page {
    const struct plane_item *items; /* oldest first */
    size_t count;
    int64_t next; /* the `from` that continues */
    bool more;    /* false: it reached the end of the log */
};

/* Up to `limit` events, and fewer once they hold a megabyte. */
struct plane_errand *plane_read(struct plane *plane, const struct plane_query *query, size_t limit,
                                void (*done)(void *arg, const struct plane_page *page,
                                             const struct err *failure),
                                void *arg, struct err *err);

/* Delivers events again, by appending copies. With `failed`, each is for those that it failed for,
 * and stops being kept as failed. Otherwise it is for those whose filter it passes now, so a new
 * subscriber can be given the past. `subscriber` narrows both. `count` is of the events, also when
 * a failure stopped it part of the way. */
struct plane_errand *plane_replay(struct plane *plane, const struct plane_query *query,
                                  plane_count_fn *done, void *arg, struct err *err);

/* Stops keeping the failed events that the query finds. */
struct plane_errand *plane_discard(struct plane *plane, const struct plane_query *query,
                                   plane_count_fn *done, void *arg, struct err *err);

/* Takes over events that another replica could not deliver. `items` is [{event, subscribers}]: the
 * stored form in base64, and the names of those that it is still for. They were acknowledged, so
 * they may pass the caps as a reply may. All are stored, or none. */
struct plane_errand *plane_adopt(struct plane *plane, struct plane_topic_name topic,
                                 const json_t *items, plane_count_fn *done, void *arg,
                                 struct err *err);
