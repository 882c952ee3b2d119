#include "cli/events/show.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/encode.h"
#include "base/json.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cli/events/topics.h"
#include "cloudevent/json_format.h"

enum {
    TAIL_CHARACTERS = 100,
    TRACE_CHARACTERS = 1000,
};

static const char *text_at(const json_t *root, const char *path)
{
    return obj_str(root, path) ?: "";
}

/* The payload is spliced in as text, since jansson would change its numbers. */
void show_json(const json_t *topic, const json_t *item)
{
    json_auto_t *record = json_copy((json_t *)item);
    json_object_del(record, "event");
    obj_set(record, "in", topic_label(topic));
    scoped(buf_fini) struct buf line = {0};
    scoped(buf_fini) struct buf sent = {0};
    obj_write(&line, record);
    obj_write(&sent, obj_get(item, "event") ?: json_null());

    scoped(err_fini) struct err err = {0};
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    buf_truncate(&line, line.len - strlen("}"));
    buf_add_text(&line, ",\"event\":");
    if (ce_json_read(&event, buf_slice(&sent), &err))
        ce_json_write(&line, &event);
    else
        buf_add_slice(&line, buf_slice(&sent));
    /* JSON has line ends only between tokens, where a space does as well. */
    for (char *c = line.data; (c = strpbrk(c, "\r\n"));)
        *c = ' ';
    printf("%s}\n", line.data);
}

/* To the millisecond, or as it is if it is no time. */
static json_t *time_cell(const char *text)
{
    int64_t wall_ms;
    if (!time_parse(text, &wall_ms))
        return json_string(text);
    return json_sprintf("%.23sZ", time_format_ns(wall_ms * 1000000).text);
}

static json_t *data_cell(const json_t *item, size_t characters)
{
    scoped(buf_fini) struct buf bytes = {0};
    base64_decode(&bytes, slice_of(obj_str(item, "event.data_base64")));
    struct slice data = buf_slice(&bytes), rest = data;
    if (!utf8_valid(data) || memchr(data.data, '\0', data.len))
        return json_sprintf("(%zu bytes of binary data)", data.len);
    while (rest.len && characters--)
        utf8_next(&rest);
    if (!rest.len)
        return json_stringn(data.data, data.len);
    return json_sprintf("%.*s... (%zu bytes)", (int)(data.len - rest.len), data.data, data.len);
}

void show_tail_row(json_t *rows, const json_t *item)
{
    json_array_append_new(
        rows, item ? json_pack("[ossso]", time_cell(text_at(item, "stored")),
                               text_at(item, "event.type"), text_at(item, "event.source"),
                               text_at(item, "event.id"), data_cell(item, TAIL_CHARACTERS))
                   : json_pack("[sssss]", "STORED", "TYPE", "SOURCE", "ID", "DATA"));
}

void show_failed_rows(json_t *rows, const json_t *topic, const json_t *item, const char *subscriber)
{
    if (!item)
        json_array_append_new(rows, json_pack("[sssss]", "STORED", "TYPE", "ID", "FOR", "PROBLEM"));
    obj_each(delivery, obj_get(item, "deliveries")) {
        const char *name = obj_str(delivery, "subscriber");
        if (text_eq(obj_str(delivery, "state"), "Failed") &&
            (!subscriber || text_eq(name, subscriber)))
            json_array_append_new(
                rows, json_pack("[ossos]", time_cell(text_at(item, "stored")),
                                text_at(item, "event.type"), text_at(item, "event.id"),
                                topic_subscriber_label(topic, name), text_at(delivery, "problem")));
    }
}

static void show_attributes(const json_t *item)
{
    const json_t *event = obj_get(item, "event");
    json_auto_t *rows = json_array();
    obj_each_key(name, event)
        if (!text_eq(name, "data_base64"))
            json_array_append_new(
                rows, json_pack("[oO]", json_sprintf("  %s", name), json_object_get(event, name)));
    if (obj_get(event, "data_base64"))
        json_array_append_new(rows, json_pack("[so]", "  data", data_cell(item, TRACE_CHARACTERS)));
    output_rows(&(struct output_table){0}, rows);
}

static json_t *attempt_row(const json_t *attempt)
{
    int64_t status = obj_int(attempt, "status", 0);
    return json_pack("[sosoos]", "", time_cell(text_at(attempt, "time")), text_at(attempt, "to"),
                     status ? json_integer(status) : json_string("no answer"),
                     json_sprintf("%" PRId64 " ms", obj_int(attempt, "durationMs", 0)),
                     text_at(attempt, "error"));
}

static enum output_style style_of(const char *state)
{
    if (text_eq(state, "Delivered"))
        return STYLE_GOOD;
    return text_eq(state, "Failed") || text_eq(state, "Dropped") ? STYLE_BAD : STYLE_WARNING;
}

static void show_delivery(const json_t *topic, const json_t *delivery)
{
    json_auto_t *label = topic_subscriber_label(topic, obj_str(delivery, "subscriber"));
    const char *state = text_at(delivery, "state");
    output_styled(stdout, STYLE_STRONG, json_string_value(label));
    fputs(": ", stdout);
    output_styled(stdout, style_of(state), state);
    putchar('\n');
    json_auto_t *rows = json_array();
    obj_each(attempt, obj_get(delivery, "attempts"))
        json_array_append_new(rows, attempt_row(attempt));
    if (!json_array_size(rows) && obj_str(delivery, "problem"))
        json_array_append_new(rows, json_pack("[ss]", "", obj_str(delivery, "problem")));
    output_rows(&(struct output_table){0}, rows);
}

void show_trace(const json_t *topic, const json_t *item)
{
    json_auto_t *label = topic_label(topic), *stored = time_cell(text_at(item, "stored"));
    output_styled(stdout, STYLE_STRONG, json_string_value(label));
    printf(": %s at %s\n", obj_bool(item, "replayed", false) ? "replayed" : "stored",
           json_string_value(stored));
    show_attributes(item);
    obj_each(delivery, obj_get(item, "deliveries"))
        show_delivery(topic, delivery);
    if (!json_array_size(obj_get(item, "deliveries")))
        puts("It matched no subscriber.");
}
