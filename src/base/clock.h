/* clock.h: the two clocks, and the text forms of times and durations. */
#pragma once

#include "base/err.h"

/* Monotonic, from an arbitrary start. */
int64_t clock_mono_ns(void);
int64_t clock_mono_ms(void);

/* Since the Unix epoch. */
int64_t clock_wall_ns(void);
int64_t clock_wall_ms(void);

/* Returned by value, so that time_format(now).text can be an argument. */
struct time_text {
    char text[48];
};

/* RFC 3339 in UTC: whole seconds, as Kubernetes writes them, or nine decimals. */
struct time_text time_format(int64_t wall_ms);
struct time_text time_format_ns(int64_t wall_ns);

/* RFC 3339 with any fraction and offset. NULL fails. */
bool time_parse(const char *text, int64_t *wall_ms);

/* Go's syntax: "300ms", "1.5h", "-2m30s", "0". Less than a millisecond is cut off. */
bool duration_parse(const char *text, int64_t *ms, struct err *err);
/* As Go prints it: "1m30s". */
struct time_text duration_format(int64_t ms);
/* An age as kubectl shows it: "45s", "3m20s", "5h", "12d". */
struct time_text duration_format_age(int64_t ms);
