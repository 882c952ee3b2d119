/* json_format.h: the JSON event format, for structured and batch mode. The payload is never parsed
 * into values, so its bytes stay as they are. */
#pragma once

#include <jansson.h>

#include "cloudevent/event.h"

#define CE_JSON_TYPE "application/cloudevents+json"
#define CE_BATCH_TYPE "application/cloudevents-batch+json"

/* Replaces the attributes and data of an initialised event with those in `text`, which it borrows.
 * Checks the event and puts its time in UTC. `carried` is kept. JSON data with no datacontenttype
 * gets application/json, which the format implies. */
bool ce_json_read(struct ce_event *event, struct slice text, struct err *err);

/* Appends a checked event. The payload becomes `data` if it is JSON of a JSON type, or UTF-8 of
 * another type, and `data_base64` if not. */
void ce_json_write(struct buf *out, const struct ce_event *event);

/* A checked event as a new JSON object. The payload is always `data_base64`, so that it comes
 * through any JSON library unchanged. */
json_t *ce_json_object(const struct ce_event *event);

/* Whether the bytes are one JSON value. */
bool ce_is_json(struct slice bytes);

struct ce_batch {
    size_t count; /* of all its events; may be 0 */
    struct slice rest;
};

/* Checks every event of a JSON array, so that a batch is taken whole or not at all. The error
 * gives the index of the event at fault. Borrows `text`. */
bool ce_batch_open(struct ce_batch *batch, struct slice text, struct err *err);

/* Reads the next event as ce_json_read does. False after the last. */
bool ce_batch_next(struct ce_batch *batch, struct ce_event *event);
