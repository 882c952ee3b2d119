#include "eventing/plane/message.h"

#include "cloudevent/json_format.h"
#include "cloudevent/stored.h"

enum {
    OWN_SLOTS = 2, /* of the carried headers: the TTL and the trace */
};

static bool has_prefix_nocase(struct slice name, struct slice prefix)
{
    return name.len >= prefix.len && slice_eq_nocase((struct slice){name.data, prefix.len}, prefix);
}

static bool is_passed_on(struct slice name)
{
    return has_prefix_nocase(name, SLICE("knative-")) || has_prefix_nocase(name, SLICE("x-b3-")) ||
           slice_eq_nocase(name, SLICE("x-request-id")) ||
           slice_eq_nocase(name, SLICE("retry-after")) ||
           slice_eq_nocase(name, SLICE("tracestate"));
}

void message_read_fields(struct ce_event *event, struct http_fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        struct http_field field = fields.items[i];
        if (ce_read_header(event, CE_HTTP, field.name, field.value))
            continue;
        if (slice_eq_nocase(field.name, CARRIED_TRACE))
            ce_carry(event, CARRIED_TRACE, field.value);
        else if (is_passed_on(field.name) && event->carried_count < CE_CARRIED_SLOTS - OWN_SLOTS)
            ce_carry(event, field.name, field.value);
    }
}

struct slice message_carried(const struct ce_event *event, struct slice name)
{
    for (size_t i = 0; i < event->carried_count; i++)
        if (slice_eq_nocase(event->carried[i].name, name))
            return event->carried[i].value;
    return (struct slice){0};
}

struct eventlog_record *message_store(const struct ce_event *event, uint32_t reader_count)
{
    struct eventlog_record *record = eventlog_record_new(reader_count, ce_stored_size(event));
    ce_store(event, eventlog_record_data(record));
    record->id_hash = (uint32_t)eventlog_hash(event->core[CE_ID]);
    return record;
}

static void add(struct message *message, struct slice name, struct slice value)
{
    if (!slice_eq(name, CARRIED_TTL))
        message->items[message->fields.count++] = (struct http_field){name, value};
}

void message_init(struct message *message, struct ce_event *event, bool structured, const char *ns,
                  bool prefer_reply)
{
    message->fields = (struct http_fields){message->items, 0};
    message->json = (struct buf){0};
    message->body = event->data;
    if (structured) {
        ce_json_write(&message->json, event);
        message->body = buf_slice(&message->json);
        add(message, SLICE("Content-Type"), SLICE(CE_JSON_TYPE));
        for (size_t i = 0; i < event->carried_count; i++)
            add(message, event->carried[i].name, event->carried[i].value);
    } else {
        struct ce_header headers[CE_MAX_HEADERS];
        size_t count = ce_write_headers(event, CE_HTTP, headers);
        for (size_t i = 0; i < count; i++)
            add(message, headers[i].name, headers[i].value);
    }
    add(message, SLICE("Kn-Namespace"), slice_of(ns));
    if (prefer_reply)
        add(message, SLICE("Prefer"), SLICE("reply"));
}

void message_fini(struct message *message)
{
    buf_fini(&message->json);
}
