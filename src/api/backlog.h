/* backlog.h: the annotations under knap.dev/ that set how events are kept and paced. Admission and
 * the runtime call the same parsers. A zero stands for the default. */
#pragma once

#include <jansson.h>

#include "base/err.h"

enum {
    BACKLOG_IN_FLIGHT_MAX = 5000,
    BACKLOG_EVENT_BYTES_MAX = 64 << 20,
};

/* Of a Broker or a channel. */
struct topic_settings {
    int64_t retention_ms, quota_bytes, max_event_bytes;
};

/* Of a Trigger or a Subscription. Those of its Broker or channel are its defaults. */
struct subscriber_settings {
    int64_t max_backlog_bytes;
    int32_t max_backlog, max_in_flight;
    int32_t ordered, reject; /* 0 or 1 */
};

/* Each overlays `annotations` (may be NULL) on *settings. A bad value changes nothing, and is a
 * cause with its key as the path unless `err` is NULL. */
void topic_settings_read(const json_t *annotations, struct topic_settings *settings,
                         struct err *err);
void subscriber_settings_read(const json_t *annotations, struct subscriber_settings *settings,
                              struct err *err);

/* The key of the two lists that is `key` or a near miss of it, or NULL. */
const char *topic_settings_nearest(const char *key);
const char *subscriber_settings_nearest(const char *key);
