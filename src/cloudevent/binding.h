/* binding.h: events in HTTP messages and Kafka records, without a header type of either.
 *
 * To read, give each header to ce_read_header, then the body to ce_read_body. Binary mode allocates
 * nothing. Header values are neither percent-decoded nor encoded, as in Knative, so they arrive as
 * they were sent. */
#pragma once

#include "cloudevent/event.h"

enum ce_binding {
    CE_HTTP,  /* "ce-id" */
    CE_KAFKA, /* "ce_id" */
};

enum ce_mode {
    CE_NO_EVENT, /* no specversion header, and not a CloudEvents media type */
    CE_BINARY,
    CE_STRUCTURED,
    CE_BATCH, /* read the body with ce_batch_open (json_format.h) */
};

/* Borrows the header if it is an attribute or Content-Type, and says so. Of two with one name the
 * first wins. Faults wait for ce_read_body. */
bool ce_read_header(struct ce_event *event, enum ce_binding binding, struct slice name,
                    struct slice value);

/* What the headers so far announce. */
enum ce_mode ce_read_mode(const struct ce_event *event);

/* Completes and checks the event, in binary or structured mode, and puts its time in UTC. Borrows
 * `body`. Any other mode is an error that says what is missing. `carried` is kept. */
bool ce_read_body(struct ce_event *event, struct slice body, struct err *err);

/* The headers of an event in binary mode: its attributes, Content-Type if it has one, then
 * `carried`. They point into the event. The body is event->data. */
enum {
    CE_MAX_HEADERS = CE_CORE_COUNT + CE_EXTENSION_SLOTS + CE_CARRIED_SLOTS
};
size_t ce_write_headers(struct ce_event *event, enum ce_binding binding,
                        struct ce_header headers[CE_MAX_HEADERS]);
