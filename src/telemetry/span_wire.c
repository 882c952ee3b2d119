#include "telemetry/span_wire.h"

#include <assert.h>
#include <endian.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/quote.h"
#include "base/text.h"

#define SERVICE_NAME "knap"

enum {
    VALUE_MAX = 1024
};

static struct slice value_of(const struct span_attribute *attribute)
{
    return (struct slice){attribute->value.data, MIN(attribute->value.len, VALUE_MAX)};
}

static void add_zipkin(struct buf *out, const struct ended_span *ended)
{
    static const char *const kinds[] = {[SPAN_SERVER] = "SERVER",
                                        [SPAN_CLIENT] = "CLIENT",
                                        [SPAN_PRODUCER] = "PRODUCER",
                                        [SPAN_CONSUMER] = "CONSUMER"};
    const struct span *span = ended->span;
    const struct span_facts *facts = ended->facts;
    buf_printf(out,
               "{\"traceId\":\"%s\",\"id\":\"%016" PRIx64 "\",\"timestamp\":%" PRId64
               ",\"duration\":%" PRId64 ",\"localEndpoint\":{\"serviceName\":\"" SERVICE_NAME "\"}",
               trace_id(&span->context).text, span->context.span, ended->start_wall_us,
               MAX(ended->duration_us, 1));
    if (span->parent)
        buf_printf(out, ",\"parentId\":\"%016" PRIx64 "\"", span->parent);
    if (kinds[facts->kind])
        buf_printf(out, ",\"kind\":\"%s\"", kinds[facts->kind]);
    buf_add_text(out, ",\"name\":");
    quote_json(out, slice_of(facts->name));

    buf_add_text(out, facts->failed ? ",\"tags\":{\"error\":\"true\"" : ",\"tags\":{");
    for (size_t i = 0; i < facts->attribute_count; i++) {
        if (i || facts->failed)
            buf_add_char(out, ',');
        quote_json(out, slice_of(facts->attributes[i].key));
        buf_add_char(out, ':');
        quote_json(out, value_of(&facts->attributes[i]));
    }
    buf_add_text(out, "}}");
}

/* The field numbers of opentelemetry/proto: trace, common and resource, version 1. */
enum {
    REQUEST_RESOURCE_SPANS = 1,
    RESOURCE_SPANS_RESOURCE = 1,
    RESOURCE_SPANS_SCOPE_SPANS = 2,
    RESOURCE_ATTRIBUTES = 1,
    SCOPE_SPANS_SPANS = 2,
    OTLP_TRACE_ID = 1,
    OTLP_SPAN_ID = 2,
    OTLP_PARENT_ID = 4,
    OTLP_NAME = 5,
    OTLP_KIND = 6,
    OTLP_START = 7,
    OTLP_END = 8,
    OTLP_ATTRIBUTES = 9,
    OTLP_STATUS = 15,
    STATUS_CODE = 3,
    STATUS_CODE_ERROR = 2,
    PAIR_KEY = 1,
    PAIR_VALUE = 2,
    VALUE_STRING = 1,
    VALUE_INT = 3,
};

enum wire_type {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_SIZED,
};

enum {
    VARINT_MAX = 10
};

static size_t encode_varint(char out[VARINT_MAX], uint64_t value)
{
    size_t len = 0;
    for (; value >= 0x80; value >>= 7)
        out[len++] = (char)(value | 0x80);
    out[len++] = (char)value;
    return len;
}

static void put_varint(struct buf *out, uint64_t value)
{
    buf_commit(out, encode_varint(buf_reserve(out, VARINT_MAX), value));
}

static void put_number(struct buf *out, unsigned field, uint64_t value)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, value);
}

static void put_time(struct buf *out, unsigned field, int64_t wall_us)
{
    put_varint(out, field << 3 | WIRE_FIXED64);
    buf_add(out, &(uint64_t){htole64(wall_us * 1000)}, sizeof(uint64_t));
}

static void put_bytes(struct buf *out, unsigned field, const void *data, size_t size)
{
    put_varint(out, field << 3 | WIRE_SIZED);
    put_varint(out, size);
    buf_add(out, data, size);
}

/* A receiver refuses the whole batch for one string that is not UTF-8. */
static void put_string(struct buf *out, unsigned field, struct slice bytes)
{
    scoped(free_drop) char *text = text_from_bytes(bytes);
    put_bytes(out, field, text, strlen(text));
}

static size_t open_message(struct buf *out, unsigned field)
{
    put_varint(out, field << 3 | WIRE_SIZED);
    return out->len;
}

/* Puts the length before what was written since `start`. */
static void close_message(struct buf *out, size_t start)
{
    char prefix[VARINT_MAX];
    size_t size = out->len - start, len = encode_varint(prefix, size);
    buf_reserve(out, len);
    memmove(out->data + start + len, out->data + start, size);
    memcpy(out->data + start, prefix, len);
    buf_commit(out, len);
}

static void put_attribute(struct buf *out, unsigned field, const struct span_attribute *attribute)
{
    size_t pair = open_message(out, field);
    put_string(out, PAIR_KEY, slice_of(attribute->key));
    size_t value = open_message(out, PAIR_VALUE);
    uint64_t status;
    if (text_eq(attribute->key, SPAN_STATUS_KEY) && slice_to_u64(attribute->value, 999, &status))
        put_number(out, VALUE_INT, status);
    else
        put_string(out, VALUE_STRING, value_of(attribute));
    close_message(out, value);
    close_message(out, pair);
}

static void add_otlp(struct buf *out, const struct ended_span *ended)
{
    const struct span *span = ended->span;
    const struct span_facts *facts = ended->facts;
    const uint64_t trace[] = {htobe64(span->context.trace_high), htobe64(span->context.trace_low)};
    const uint64_t id = htobe64(span->context.span), parent = htobe64(span->parent);

    size_t start = open_message(out, SCOPE_SPANS_SPANS);
    put_bytes(out, OTLP_TRACE_ID, trace, sizeof trace);
    put_bytes(out, OTLP_SPAN_ID, &id, sizeof id);
    if (parent)
        put_bytes(out, OTLP_PARENT_ID, &parent, sizeof parent);
    put_string(out, OTLP_NAME, slice_of(facts->name));
    put_number(out, OTLP_KIND, facts->kind + 1); /* in the same order, after "unspecified" */
    put_time(out, OTLP_START, ended->start_wall_us);
    put_time(out, OTLP_END, ended->start_wall_us + ended->duration_us);
    for (size_t i = 0; i < facts->attribute_count; i++)
        put_attribute(out, OTLP_ATTRIBUTES, &facts->attributes[i]);
    if (facts->failed) {
        size_t status = open_message(out, OTLP_STATUS);
        put_number(out, STATUS_CODE, STATUS_CODE_ERROR);
        close_message(out, status);
    }
    close_message(out, start);
}

void span_wire_add(struct buf *pieces, enum span_wire wire, const struct ended_span *ended)
{
    if (wire == SPAN_WIRE_OTLP) {
        add_otlp(pieces, ended);
        return;
    }
    add_zipkin(pieces, ended);
    if (wire == SPAN_WIRE_ZIPKIN)
        buf_add_char(pieces, ',');
}

const char *span_wire_batch(struct buf *out, enum span_wire wire, struct slice pieces)
{
    assert(pieces.len);
    if (wire == SPAN_WIRE_ZIPKIN) {
        buf_add_char(out, '[');
        buf_add(out, pieces.data, pieces.len - 1);
        buf_add_char(out, ']');
        return "application/json";
    }
    size_t all = open_message(out, REQUEST_RESOURCE_SPANS);
    size_t resource = open_message(out, RESOURCE_SPANS_RESOURCE);
    put_attribute(out, RESOURCE_ATTRIBUTES,
                  &(struct span_attribute){"service.name", SLICE(SERVICE_NAME)});
    close_message(out, resource);
    put_bytes(out, RESOURCE_SPANS_SCOPE_SPANS, pieces.data, pieces.len);
    close_message(out, all);
    return "application/x-protobuf";
}
