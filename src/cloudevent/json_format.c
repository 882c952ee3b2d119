/* Section numbers are those of the JSON Event Format for CloudEvents 1.0. */
#include "cloudevent/json_format.h"

#include "base/encode.h"
#include "base/utf8.h"
#include "cloudevent/json_scan.h"
#include "cloudevent/value.h"

/* The two members that are no attributes, as JSON text. They wait for datacontenttype. */
struct payload {
    struct slice data, base64;
};

/* Section 3.1.1. */
static bool declares_json(const struct ce_event *event)
{
    struct slice type = ce_media_type(event);
    if (!type.data)
        return true;
    struct slice end = slice_skip(type, type.len - MIN(type.len, strlen("/json")));
    return slice_eq_nocase(end, SLICE("/json")) || slice_eq_nocase(end, SLICE("+json"));
}

static bool is_string(struct slice json)
{
    return *json.data == '"';
}

static bool is_unset(struct slice json)
{
    return !json.data || *json.data == 'n';
}

static struct slice text_of(struct ce_event *event, struct slice string)
{
    if (memchr(string.data, '\\', string.len))
        return scan_unescape(string, ce_alloc(event, string.len));
    return (struct slice){string.data + 1, string.len - 2};
}

/* Section 2.2. */
static bool read_attribute(struct ce_event *event, struct slice name, struct slice json,
                           struct err *err)
{
    struct ce_attribute attribute = {name, json, CE_BOOLEAN};
    int32_t number;
    if (is_string(json)) {
        attribute = (struct ce_attribute){name, text_of(event, json), CE_STRING};
    } else if (ce_core_find(name) < CE_CORE_COUNT) {
        return ce_refuse(err, name, "must be a string");
    } else if (ce_integer_parse(json, &number)) {
        attribute = (struct ce_attribute){name, number ? json : SLICE("0"), CE_INTEGER};
    } else if (*json.data != 't' && *json.data != 'f') {
        return ce_refuse(err, name, "must be a string, a Boolean or a 32-bit integer");
    }
    if (ce_add(event, attribute) || event->extension_count > CE_MAX_EXTENSIONS)
        return true; /* ce_check reports the excess */
    return ce_refuse(err, name, "is given twice");
}

static bool read_member(struct ce_event *event, struct payload *payload, struct slice name,
                        struct slice json, struct err *err)
{
    struct slice *member = slice_eq(name, SLICE("data"))          ? &payload->data
                           : slice_eq(name, SLICE("data_base64")) ? &payload->base64
                                                                  : NULL;
    if (!member)
        return is_unset(json) || read_attribute(event, name, json, err);
    if (member->data)
        return ce_refuse(err, name, "is given twice");
    *member = json;
    return true;
}

static bool read_base64(struct ce_event *event, struct slice name, struct slice json,
                        struct err *err)
{
    scoped(buf_fini) struct buf bytes = {0};
    if (!is_string(json) || !base64_decode(&bytes, text_of(event, json)))
        return ce_refuse(err, name, "must be a string in base64");
    event->data = ce_copy(event, buf_slice(&bytes));
    return true;
}

/* Section 3.1.2. */
static bool read_payload(struct ce_event *event, struct payload payload, struct err *err)
{
    if (!is_unset(payload.base64)) {
        if (!is_unset(payload.data))
            return ce_refuse(err, SLICE("data_base64"), "cannot be given together with data");
        return read_base64(event, SLICE("data_base64"), payload.base64, err);
    }
    if (!payload.data.data)
        return true;
    struct slice encoding = SLICE("datacontentencoding"); /* version 0.3 has no data_base64 */
    if (ce_is_v03(event) && slice_eq_nocase(ce_get(event, encoding).value, SLICE("base64"))) {
        ce_remove(event, encoding);
        return read_base64(event, SLICE("data"), payload.data, err);
    }
    if (declares_json(event)) {
        event->data = payload.data;
        ce_add(event, (struct ce_attribute){SLICE("datacontenttype"), SLICE("application/json"),
                                            CE_STRING});
    } else if (is_string(payload.data)) {
        event->data = text_of(event, payload.data);
    } else if (!is_unset(payload.data)) {
        return ce_refuse(err, SLICE("data"), "must be a string, since datacontenttype is not JSON");
    }
    return true;
}

static bool refuse_syntax(struct err *err, struct slice text, struct slice rest)
{
    if (!rest.len)
        return err_set(err, ERR_MALFORMED, "the JSON ends too early");
    return err_set(err, ERR_MALFORMED, "the JSON is malformed at byte %zu",
                   text.len - rest.len + 1);
}

/* Takes one event off *rest, which is the end of `text`. */
static bool read_object(struct ce_event *event, struct slice text, struct slice *rest,
                        struct err *err)
{
    /* A carried header may lie in the event's memory, which must then stay. */
    if (!event->carried_count)
        ce_fini(event);
    memset(event->core, 0, sizeof event->core);
    event->extension_count = 0;
    event->data = SLICE("");

    struct payload payload = {0};
    if (!scan_char(rest, '{'))
        return err_set(err, ERR_MALFORMED, "a structured event must be a JSON object");
    if (!scan_char(rest, '}')) {
        do {
            struct slice key, value;
            if (!scan_key(rest, &key) || !scan_value(rest, &value))
                return refuse_syntax(err, text, *rest);
            if (!read_member(event, &payload, text_of(event, key), value, err))
                return false;
        } while (scan_char(rest, ','));
        if (!scan_char(rest, '}'))
            return refuse_syntax(err, text, *rest);
    }
    return read_payload(event, payload, err) && ce_finish(event, err);
}

/* RFC 8259, section 8.1, lets a parser ignore the mark that Windows tools write. */
static struct slice without_byte_order_mark(struct slice text)
{
    return slice_has_prefix(text, SLICE("\xef\xbb\xbf")) ? slice_skip(text, 3) : text;
}

bool ce_json_read(struct ce_event *event, struct slice text, struct err *err)
{
    struct slice rest = without_byte_order_mark(text);
    return read_object(event, text, &rest, err) &&
           (scan_end(&rest) || refuse_syntax(err, text, rest));
}

bool ce_batch_open(struct ce_batch *batch, struct slice text, struct err *err)
{
    struct slice rest = without_byte_order_mark(text);
    if (!scan_char(&rest, '['))
        return err_set(err, ERR_MALFORMED, "a batch must be a JSON array");
    struct ce_batch opened = {.rest = rest};
    if (!scan_char(&rest, ']')) {
        scoped(ce_fini) struct ce_event event;
        ce_init(&event);
        do {
            if (!read_object(&event, text, &rest, err))
                return err_wrap(err, "event at index %zu", opened.count);
            opened.count++;
        } while (scan_char(&rest, ','));
        if (!scan_char(&rest, ']'))
            return refuse_syntax(err, text, rest);
    }
    if (!scan_end(&rest))
        return refuse_syntax(err, text, rest);
    *batch = opened;
    return true;
}

bool ce_batch_next(struct ce_batch *batch, struct ce_event *event)
{
    scoped(err_fini) struct err err = {0};
    if (scan_char(&batch->rest, ']') || !batch->rest.len) {
        batch->rest.len = 0;
        return false;
    }
    scan_char(&batch->rest, ',');
    return read_object(event, batch->rest, &batch->rest, &err);
}

static void write_member(struct buf *out, char before, struct ce_attribute attribute)
{
    buf_add_char(out, before);
    scan_escape(out, attribute.name);
    buf_add_char(out, ':');
    if (attribute.type == CE_STRING)
        scan_escape(out, attribute.value);
    else
        buf_add_slice(out, attribute.value);
}

bool ce_is_json(struct slice bytes)
{
    struct slice value;
    return scan_value(&bytes, &value) && scan_end(&bytes);
}

static void write_payload(struct buf *out, const struct ce_event *event)
{
    bool json = declares_json(event);
    if (json && ce_is_json(event->data)) {
        buf_add_text(out, ",\"data\":");
        buf_add_slice(out, event->data);
    } else if (!json && utf8_valid(event->data)) {
        buf_add_text(out, ",\"data\":");
        scan_escape(out, event->data);
    } else {
        buf_add_text(out, ",\"data_base64\":\"");
        base64_encode(out, event->data.data, event->data.len);
        buf_add_char(out, '"');
    }
}

void ce_json_write(struct buf *out, const struct ce_event *event)
{
    for (enum ce_core core = 0; core < CE_CORE_COUNT; core++)
        if (event->core[core].data || core == CE_SPECVERSION)
            write_member(
                out, core == CE_SPECVERSION ? '{' : ',',
                (struct ce_attribute){ce_core_name(event, core), event->core[core], CE_STRING});
    for (size_t i = 0; i < event->extension_count; i++)
        write_member(out, ',', event->extensions[i]);
    if (event->data.len)
        write_payload(out, event);
    buf_add_char(out, '}');
}

static void set_member(json_t *object, struct ce_attribute attribute)
{
    struct slice text = attribute.value;
    int32_t number = 0;
    json_t *value = attribute.type == CE_STRING       ? json_stringn(text.data, text.len)
                    : ce_integer_parse(text, &number) ? json_integer(number)
                                                      : json_boolean(slice_eq(text, SLICE("true")));
    json_object_setn_new(object, attribute.name.data, attribute.name.len, value);
}

json_t *ce_json_object(const struct ce_event *event)
{
    json_t *object = json_object();
    for (enum ce_core core = 0; core < CE_CORE_COUNT; core++)
        if (event->core[core].data)
            set_member(object, (struct ce_attribute){ce_core_name(event, core), event->core[core],
                                                     CE_STRING});
    for (size_t i = 0; i < event->extension_count; i++)
        set_member(object, event->extensions[i]);
    if (event->data.len) {
        scoped(buf_fini) struct buf text = {0};
        base64_encode(&text, event->data.data, event->data.len);
        json_object_set_new(object, "data_base64", json_stringn_nocheck(text.data, text.len));
    }
    return object;
}
