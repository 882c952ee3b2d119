#include "eventing/kafka/record.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/encode.h"
#include "base/text.h"
#include "cloudevent/binding.h"

enum {
    /* What does not fit is left out. The rest of an event's room is for ceOverrides. */
    HEADERS_MAX = 56,
    HEADER_BYTES_MAX = 20 * 1024,
    KEY_BYTES_MAX = 4 * 1024,
};

printf_like(2, 3) static struct slice print(struct ce_event *event, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *text = xvasprintf(fmt, args);
    va_end(args);
    return ce_copy(event, slice_of(text));
}

static struct slice as_base64(struct ce_event *event, struct slice bytes)
{
    scoped(buf_fini) struct buf text = {0};
    base64_encode(&text, bytes.data, bytes.len);
    return ce_copy(event, buf_slice(&text));
}

static struct slice as_text(struct ce_event *event, struct slice bytes)
{
    return ce_value_valid(bytes) ? bytes : as_base64(event, bytes);
}

/* With the fewest digits that read back as the same number. */
static struct slice as_decimal(struct ce_event *event, double number, bool single)
{
    if (!isfinite(number))
        return isnan(number) ? SLICE("NaN") : number < 0 ? SLICE("-Infinity") : SLICE("Infinity");
    char text[32];
    for (int digits = single ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if ((single ? strtof(text, NULL) : strtod(text, NULL)) == number)
            break;
    }
    return print(event, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

static struct slice key_text(struct ce_event *event, struct slice key, const char *type)
{
    union {
        uint64_t bits;
        double real;
    } wide = {0};
    for (size_t i = 0; i < MIN(key.len, sizeof wide); i++)
        wide.bits = wide.bits << 8 | (uint8_t)key.data[i];
    union {
        uint32_t bits;
        int32_t integer;
        float real;
    } narrow = {(uint32_t)wide.bits};

    if (text_eq(type, "int") && key.len == sizeof narrow)
        return print(event, "%" PRId32, narrow.integer);
    if (text_eq(type, "float") && key.len == sizeof narrow)
        return as_decimal(event, narrow.real, true);
    if (text_eq(type, "float") && key.len == sizeof wide)
        return as_decimal(event, wide.real, false);
    return text_eq(type, "byte-array") ? as_base64(event, key) : as_text(event, key);
}

static struct slice extension_name(struct ce_event *event, struct slice header)
{
    static const char prefix[] = "kafkaheader";
    char *name = ce_alloc(event, sizeof prefix + header.len), *end = stpcpy(name, prefix);
    for (size_t i = 0; i < header.len; i++)
        if (isalnum((unsigned char)header.data[i]))
            *end++ = ascii_lower(header.data[i]);
    return (struct slice){name, end - name};
}

/* Only one that parses: else the header is an extension like any other. */
static bool set_content_type(struct ce_event *event, struct slice value)
{
    if (value.len > KEY_BYTES_MAX / 4)
        return false;
    char *lower = ce_alloc(event, value.len);
    for (size_t i = 0; i < value.len; i++)
        lower[i] = ascii_lower(value.data[i]);
    event->core[CE_DATACONTENTTYPE] = (struct slice){lower, value.len};
    /* With a CloudEvents media type, the sink would take the payload for the event. */
    scoped(err_fini) struct err err = {0};
    if (!slice_has_prefix(slice_trim(event->core[CE_DATACONTENTTYPE]),
                          SLICE("application/cloudevents")) &&
        ce_check(event, &err))
        return true;
    event->core[CE_DATACONTENTTYPE] = (struct slice){0};
    return false;
}

static void add_headers(const struct kafka_record *record, struct ce_event *event)
{
    size_t count = 0, bytes = 0;
    for (size_t i = 0; i < record->header_count && count < HEADERS_MAX; i++) {
        struct ce_header header = record->headers[i];
        if (header.name.len + header.value.len > HEADER_BYTES_MAX - bytes ||
            (slice_eq_nocase(header.name, SLICE("content-type")) &&
             set_content_type(event, header.value)))
            continue;
        struct slice name = extension_name(event, header.name);
        struct slice value = as_text(event, header.value);
        if (name.len + value.len > HEADER_BYTES_MAX - bytes)
            continue;
        ce_set(event, name, value);
        bytes += name.len + value.len;
        count++;
    }
}

static void wrap(const struct kafka_record *record, const char *source, const char *key_type,
                 struct ce_event *event)
{
    ce_start(
        event,
        print(event, "partition:%" PRId32 "/offset:%" PRId64, record->partition, record->offset),
        slice_of(source), SLICE("dev.knative.kafka.event"));
    event->core[CE_SUBJECT] =
        print(event, "partition:%" PRId32 "#%" PRId64, record->partition, record->offset);
    if (record->time_ms >= 0 && record->time_ms < INT64_MAX / 1000000)
        ce_set_time(event, SLICE("time"), record->time_ms * 1000000);
    event->data = record->value;
    if (record->key.len && record->key.len <= KEY_BYTES_MAX / 4 * 3) {
        struct slice key = key_text(event, record->key, key_type);
        ce_set(event, SLICE("key"), key);
        ce_set(event, SLICE("partitionkey"), key);
    }
    add_headers(record, event);
}

static bool add_position(const struct kafka_record *record, struct ce_event *event)
{
    scoped(err_fini) struct err err = {0};
    return ce_set_integer(event, SLICE("knativekafkapartition"), record->partition) &&
           ce_set(event, SLICE("knativekafkaoffset"), print(event, "%" PRId64, record->offset)) &&
           ce_check(event, &err);
}

static bool read_event(const struct kafka_record *record, struct ce_event *event)
{
    for (size_t i = 0; i < record->header_count; i++)
        ce_read_header(event, CE_KAFKA, record->headers[i].name, record->headers[i].value);
    scoped(err_fini) struct err err = {0};
    return ce_read_mode(event) != CE_NO_EVENT && ce_read_body(event, record->value, &err) &&
           add_position(record, event);
}

void kafka_record_to_event(const struct kafka_record *record, const char *source,
                           const char *key_type, struct ce_event *event)
{
    if (!read_event(record, event)) {
        ce_fini(event);
        wrap(record, source, key_type, event);
        add_position(record, event);
    }
    for (size_t i = 0; i < record->header_count; i++) {
        struct ce_header header = record->headers[i];
        if ((slice_eq(header.name, SLICE("traceparent")) ||
             slice_eq(header.name, SLICE("tracestate"))) &&
            header.value.len <= KEY_BYTES_MAX && ce_value_valid(header.value))
            ce_carry(event, header.name, header.value);
    }
}

char *kafka_record_source(const char *ns, const char *name, const char *topic)
{
    return xasprintf("/apis/v1/namespaces/%s/kafkasources/%s#%s", ns, name, topic);
}
