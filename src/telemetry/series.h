/* series.h: histograms of durations, told apart by a measure, a status and a text. No I/O.
 *
 * All share one set of bounds, which contains those of every metric that knap exports. So a
 * duration is counted once, whichever names it is read under. */
#pragma once

#include "telemetry/meter.h"

enum {
    SERIES_BOUNDS = 38,
    SERIES_TEXT_MAX = 200,
    SERIES_OTHER_STATUS = -1,
};

#define SERIES_OTHER_TEXT "other"

/* Ascending; each bound belongs to its bucket. */
extern const int64_t series_bounds_us[SERIES_BOUNDS];

struct histogram {
    uint64_t sum_us;
    uint64_t buckets[SERIES_BOUNDS + 1]; /* not cumulative */
};

static inline void histogram_add(struct histogram *histogram, int64_t duration_us)
{
    size_t i = 0;
    while (i < SERIES_BOUNDS && duration_us > series_bounds_us[i])
        i++;
    histogram->buckets[i]++;
    histogram->sum_us += MAX(duration_us, 0);
}

void histogram_merge(struct histogram *into, const struct histogram *from);
/* How many were at most `bound_us`, which is one of the bounds or INT64_MAX. */
uint64_t histogram_count(const struct histogram *histogram, int64_t bound_us);

/* A list; NULL is the empty one. */
struct series {
    struct series *next;
    enum measure measure;
    int status;
    size_t text_len;
    struct histogram histogram;
    char text[]; /* printable ASCII, and a NUL */
};

static inline bool series_is(const struct series *series, const struct measurement *key)
{
    return series->measure == key->measure && series->status == key->status &&
           slice_eq((struct slice){series->text, series->text_len}, key->text);
}

/* The series for `key`, made if it is absent. Clients choose texts and apps choose statuses, so
 * when the list or the process has too many, a new text becomes "other", and later a new status. */
struct series *series_open(struct series **list, const struct measurement *key);

/* Takes `from`. */
void series_merge(struct series **into, struct series *from);
void series_free(struct series *list);
