/* topics.h: the Brokers and channels that the flags of `knap events` name. A topic is a JSON object
 * with `kind` and `name`. */
#pragma once

#include "cli/events/events.h"

/* A new array of those in the namespace that fit the flags, as plane_report describes them. */
json_t *topics_describe(struct events *events, struct err *err);

/* The same, but it asks for nothing if --broker or --channel says which. */
json_t *topics_find(struct events *events, struct err *err);

/* The only one that fits, or else the Broker "default". */
json_t *topics_find_one(struct events *events, struct err *err);

/* The Trigger or Subscription that the flags name, or NULL. */
const char *topics_subscriber(const struct events *events);

/* The topic's path in the API, with `ending`. */
struct buf topic_path(const struct events *events, const json_t *topic, const char *ending);

/* "broker/default", and "trigger/audit" for one of its subscribers: new JSON strings. */
json_t *topic_label(const json_t *topic);
json_t *topic_subscriber_label(const json_t *topic, const char *name);
