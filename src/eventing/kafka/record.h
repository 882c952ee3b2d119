/* record.h: from a Kafka record to an event. No I/O.
 *
 * Every record gives a valid event, so that none can stop its partition by its form. One that is no
 * CloudEvent, or a malformed one, is wrapped. Bytes that may not be in an attribute become base64.
 */
#pragma once

#include "cloudevent/event.h"

struct kafka_record {
    int32_t partition;
    int64_t offset;
    int64_t time_ms; /* negative if it has none */
    struct slice key, value;
    const struct ce_header *headers;
    size_t header_count;
};

/* Fills an initialised event, which borrows from all the arguments. `source` is that of a wrapped
 * record; `key_type` is the value of the source's label, or NULL. */
void kafka_record_to_event(const struct kafka_record *record, const char *source,
                           const char *key_type, struct ce_event *event);

/* The `source` for the records of a topic. The caller frees it. */
char *kafka_record_source(const char *ns, const char *name, const char *topic);
