#include "cloudevent/binding.h"

#include "cloudevent/json_format.h"
#include "cloudevent/value.h"

static const struct slice prefixes[] = {
    [CE_HTTP] = SLICE_INIT("ce-"),
    [CE_KAFKA] = SLICE_INIT("ce_"),
};

bool ce_read_header(struct ce_event *event, enum ce_binding binding, struct slice name,
                    struct slice value)
{
    struct slice prefix = prefixes[binding];
    if (name.len >= prefix.len && slice_eq_nocase((struct slice){name.data, prefix.len}, prefix)) {
        /* With no slot left the event is past its bound already, which ce_check reports. */
        ce_add(event, (struct ce_attribute){slice_skip(name, prefix.len), value, CE_STRING});
        return true;
    }
    if (!slice_eq_nocase(name, SLICE("content-type")))
        return false;
    /* It beats a ce-datacontenttype, which the binding forbids but some producers send. */
    if (value.len && !event->saw_content_type) {
        event->core[CE_DATACONTENTTYPE] = value;
        event->saw_content_type = true;
    }
    return true;
}

enum ce_mode ce_read_mode(const struct ce_event *event)
{
    struct slice type = ce_media_type(event);
    if (event->saw_content_type && slice_eq_nocase(type, SLICE(CE_JSON_TYPE)))
        return CE_STRUCTURED;
    if (event->saw_content_type && slice_eq_nocase(type, SLICE(CE_BATCH_TYPE)))
        return CE_BATCH;
    return event->core[CE_SPECVERSION].data ? CE_BINARY : CE_NO_EVENT;
}

bool ce_read_body(struct ce_event *event, struct slice body, struct err *err)
{
    switch (ce_read_mode(event)) {
    case CE_BINARY:
        event->data = body;
        return ce_finish(event, err);
    case CE_STRUCTURED:
        return ce_json_read(event, body, err);
    case CE_BATCH:
        return err_set(err, ERR_MALFORMED, "a batch came where one event is expected");
    case CE_NO_EVENT:
        break;
    }
    return ce_refuse(err, SLICE("specversion"),
                     "is missing: send it as a header, or the whole event as " CE_JSON_TYPE);
}

/* HTTP has no way to send the spaces around a value, and HTTP/2 forbids them. */
static struct ce_header header_of(struct ce_event *event, enum ce_binding binding,
                                  struct slice name, struct slice value)
{
    struct slice prefix = prefixes[binding];
    char *text = ce_alloc(event, prefix.len + name.len);
    memcpy(mempcpy(text, prefix.data, prefix.len), name.data, name.len);
    return (struct ce_header){{text, prefix.len + name.len},
                              binding == CE_HTTP ? slice_trim(value) : value};
}

size_t ce_write_headers(struct ce_event *event, enum ce_binding binding,
                        struct ce_header headers[CE_MAX_HEADERS])
{
    size_t count = 0;
    for (enum ce_core core = 0; core < CE_CORE_COUNT; core++)
        if (event->core[core].data && core != CE_DATACONTENTTYPE)
            headers[count++] =
                header_of(event, binding, ce_core_name(event, core), event->core[core]);
    for (size_t i = 0; i < event->extension_count; i++)
        headers[count++] =
            header_of(event, binding, event->extensions[i].name, event->extensions[i].value);
    if (event->core[CE_DATACONTENTTYPE].data)
        headers[count++] =
            (struct ce_header){SLICE("content-type"), slice_trim(event->core[CE_DATACONTENTTYPE])};
    for (size_t i = 0; i < event->carried_count; i++)
        headers[count++] = event->carried[i];
    return count;
}
