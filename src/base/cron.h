/* cron.h: cron schedules, in the dialect of Knative's PingSource. No I/O; safe on any thread.
 *
 * Five fields, or six with seconds first; or a descriptor such as @daily. Either may follow
 * CRON_TZ=ZONE or TZ=ZONE. */
#pragma once

#include "base/zone.h"

enum cron_field {
    CRON_SECOND,
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY,
    CRON_FIELDS,
};

struct cron {
    uint64_t values[CRON_FIELDS]; /* one bit for each */
    bool either_day;              /* the day of the month or the weekday is enough */
    struct slice zone_name;       /* of the prefix, pointing into the text; else empty */
};

/* The error gives the column, from 1. */
bool cron_parse(const char *text, struct cron *cron, struct err *err);

/* The first second after `after_s` at which the zone's clocks show a matching time. So a time that
 * daylight saving skips does not come, and one that it repeats comes twice. False if there is none,
 * as for the 30th of February. */
bool cron_next(const struct cron *cron, const struct zone *zone, int64_t after_s, int64_t *next_s);
