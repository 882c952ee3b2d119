/* tally.h: the totals of the meters that are in use, and what the autoscaler knows of revisions.
 * For the control loop. Times are monotonic. */
#pragma once

#include "base/list.h"
#include "telemetry/series.h"

enum {
    TALLY_KEEP_MS = 15 * 60 * 1000,     /* after the last measurement, or the end of being awake */
    TALLY_KEEP_GONE_MS = 2 * 60 * 1000, /* if its object is gone: time for a last scrape */
    TALLY_MOMENTS = 600,
};

struct scale_sample {
    bool awake;
    bool rps; /* the metric; else concurrency */
    bool panicking;
    double latest, stable, panic, target; /* the metric over a second and both windows, its aim */
    double concurrency;                   /* over that second, whatever the metric */
    double excess_capacity;
    int32_t desired, requested, ready;
    uint32_t open, waiting;
};

/* Pods that are not ready, and the two kinds of them that upstream tells apart. */
struct unready_pods {
    int32_t all, pending, terminating;
};

/* A second of a revision's timeline. */
struct moment {
    int64_t at_ms;
    float demand;
    int32_t ready, desired;
    bool panicking;
    float cold_start_ms; /* of one that ended since the moment before; else 0 */
};

struct tally {
    struct list link;
    struct meter *meter;
    struct series *series;
    int64_t used_ms;

    bool scaled; /* whether `scale` is set */
    struct scale_sample scale;
    struct unready_pods unready; /* as of the last scrape */
    struct moment *moments;      /* a ring, once it has grown to TALLY_MOMENTS */
    size_t moment_count;         /* of all time */
    int64_t cold_start_seen_us;
};

/* What the autoscaler knows now. With `tick` it also joins the timeline. */
void tally_scale(const char *ns, const char *revision, const struct scale_sample *sample, bool tick,
                 int64_t now_ms);

/* The rest is private to telemetry. */

/* Brings the totals up to date and drops those that have expired. Returns the list of tallies. */
const struct list *tallies_gather(int64_t now_ms);

/* Drops them all. */
void tallies_clear(void);

/* Oldest first; NULL past the end. */
const struct moment *tally_moment(const struct tally *tally, size_t index);
