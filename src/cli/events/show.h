/* show.h: how `knap events` prints the items of a topic's log (eventing/inspect/inspect.h). */
#pragma once

#include "cli/output.h"

/* One line of JSON, in which the event is in the CloudEvents format. */
void show_json(const json_t *topic, const json_t *item);

/* These two add to the rows of a table: a heading for a NULL `item`. */
void show_tail_row(json_t *rows, const json_t *item);
/* One for each subscriber that it failed for, or only for `subscriber`. */
void show_failed_rows(json_t *rows, const json_t *topic, const json_t *item,
                      const char *subscriber);

/* The event, then each delivery with its attempts. */
void show_trace(const json_t *topic, const json_t *item);
