/* message.h: events as HTTP messages, and as records of the log. No I/O. Private to this folder. */
#pragma once

#include "cloudevent/binding.h"
#include "eventlog/record.h"
#include "http/head.h"

/* The hops that an event may still make through Brokers. It travels among the carried headers,
 * where neither a filter nor a subscriber sees it. */
#define CARRIED_TTL SLICE("Knap-Ttl")
#define ATTRIBUTE_TTL SLICE("knativebrokerttl")
#define CARRIED_TRACE SLICE("traceparent")

/* Borrows the attributes and the headers that Knative passes on. */
void message_read_fields(struct ce_event *event, struct http_fields fields);

/* Its `data` is NULL if there is none. */
struct slice message_carried(const struct ce_event *event, struct slice name);

/* The caller fills in the readers. */
struct eventlog_record *message_store(const struct ce_event *event, uint32_t reader_count);

/* A request to be sent. It points into its event, and into itself. */
struct message {
    struct http_field items[CE_MAX_HEADERS + 2];
    struct http_fields fields;
    struct slice body;
    struct buf json;
};

void message_init(struct message *message, struct ce_event *event, bool structured, const char *ns,
                  bool prefer_reply);
void message_fini(struct message *message);
