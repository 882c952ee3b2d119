/* totals.h: working with the reports of several replicas, each in plane_report's form. No I/O. */
#pragma once

#include "eventing/plane/plane.h"

/* Adds the counts of `report` to those in `sum`, which keeps the worse pressure and a problem. */
void totals_add(json_t *sum, const json_t *report);

/* Of a topic in a report. Borrows its strings. */
struct plane_topic_name totals_name(const json_t *topic);

/* NULL if the report lacks it. */
json_t *totals_find(const json_t *report, struct plane_topic_name name);

/* Each adds what a report says of a topic or a subscriber, which may be NULL. */
void totals_add_topic(struct plane_topic_state *state, const json_t *topic);
void totals_add_subscriber(struct plane_subscriber_state *state, const json_t *subscriber);
