/* zone.h: time zones, read from the system's TZif files (RFC 8536).
 *
 * The C library knows one zone for each process, and changing it is not safe among threads. A zone
 * here is an immutable value that any thread may read. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

struct zone;

/* By IANA name, such as "Europe/Berlin". NULL, "" and "Local" give the machine's own zone, or UTC
 * if it has none. An unknown name is ERR_INVALID. Reads one small file. */
struct zone *zone_load(const char *name, struct err *err);

/* From the contents of a TZif file of version 2 or later. */
struct zone *zone_parse(struct slice tzif, struct err *err);

/* Takes NULL. */
void zone_free(struct zone *zone);
void zone_drop(struct zone **zone);

struct zone_span {
    int32_t offset_s; /* east of UTC */
    int64_t until_s;  /* it holds at least until then, exclusive; INT64_MAX for ever */
};

/* The offset at an instant, in seconds since the Unix epoch. */
struct zone_span zone_at(const struct zone *zone, int64_t utc_s);

/* The proleptic Gregorian calendar, in days since 1970-01-01. */
struct civil_date {
    int year, month, day; /* month and day count from 1 */
    int weekday;          /* 0 is Sunday */
};

enum {
    SECONDS_PER_DAY = 24 * 60 * 60
};

/* Of the day that holds this second. */
struct civil_date civil_date_at(int64_t seconds);
