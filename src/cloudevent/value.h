/* value.h: the string forms of CloudEvents' types, and what the readers share. Private to this
 * folder. */
#pragma once

#include "cloudevent/event.h"

enum {
    CE_INTEGER_BYTES = sizeof "-2147483648" - 1
};

/* Writes at the end of `digits`. */
struct slice ce_integer_format(char digits[CE_INTEGER_BYTES], int32_t value);
/* An optional sign and decimal digits. */
bool ce_integer_parse(struct slice text, int32_t *value);

/* RFC 3339. */
bool ce_time_valid(struct slice text);
/* These two give UTC without trailing zeros in the fraction, in the event's memory if need be. */
struct slice ce_time_format(struct ce_event *event, int64_t wall_ns);
struct slice ce_time_in_utc(struct ce_event *event, struct slice valid);

static inline bool ce_is_v03(const struct ce_event *event)
{
    return slice_eq(event->core[CE_SPECVERSION], SLICE("0.3"));
}

/* "attribute NAME <fault>", with a name that is safe to show whatever its bytes. */
bool ce_refuse(struct err *err, struct slice name, const char *fault);

/* The last step of every reader: checks the event and brings it to its one form. */
bool ce_finish(struct ce_event *event, struct err *err);
