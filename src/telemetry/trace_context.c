/* W3C Trace Context, level 1, and B3 as openzipkin/b3-propagation describes it. */
#include <pthread.h>

#include "base/alloc.h"
#include "base/encode.h"
#include "telemetry/span.h"

enum {
    ID_DIGITS = 16,
    TRACEPARENT_LEN = 55,
    OWN_FIELDS = 5,
};

/* Lower case only, as both formats demand. */
static bool parse_hex(struct slice text, size_t digits, uint64_t *value)
{
    *value = 0;
    if (text.len != digits)
        return false;
    for (size_t i = 0; i < digits; i++) {
        if (hex_digit(text.data[i]) < 0 || ascii_lower(text.data[i]) != text.data[i])
            return false;
        *value = *value << 4 | (unsigned)hex_digit(text.data[i]);
    }
    return true;
}

/* B3 also has trace ids of 64 bits. */
static bool parse_ids(struct slice trace, struct slice span, struct trace_context *context)
{
    size_t high = trace.len > ID_DIGITS ? ID_DIGITS : 0;
    return trace.len && parse_hex((struct slice){trace.data, high}, high, &context->trace_high) &&
           parse_hex(slice_skip(trace, high), ID_DIGITS, &context->trace_low) &&
           parse_hex(span, ID_DIGITS, &context->span) && trace_exists(context) && context->span;
}

struct trace_context trace_from_traceparent(struct slice text)
{
    struct trace_context context = {0};
    if (text.len < TRACEPARENT_LEN)
        return context;
    struct slice rest = text;
    struct slice version_text = slice_cut(&rest, '-'), trace = slice_cut(&rest, '-');
    struct slice span = slice_cut(&rest, '-'), flags_text = slice_cut(&rest, '-');
    uint64_t version, flags;
    /* A later version may have more parts. */
    if (!parse_hex(version_text, 2, &version) || version == 0xff ||
        (version == 0 && text.len != TRACEPARENT_LEN) || trace.len != 2 * ID_DIGITS ||
        !parse_ids(trace, span, &context) || !parse_hex(flags_text, 2, &flags))
        return (struct trace_context){0};
    context.sampling = flags & 1 ? TRACE_SAMPLED : TRACE_DROPPED;
    return context;
}

static enum trace_sampling b3_sampling(struct slice text)
{
    if (slice_eq(text, SLICE("1")) || slice_eq(text, SLICE("d")) || slice_eq(text, SLICE("true")))
        return TRACE_SAMPLED;
    return slice_eq(text, SLICE("0")) || slice_eq(text, SLICE("false")) ? TRACE_DROPPED
                                                                        : TRACE_UNDECIDED;
}

/* A decision may come without ids. */
static struct trace_context from_b3(struct slice trace, struct slice span, struct slice sampled)
{
    struct trace_context context = {0};
    if (!parse_ids(trace, span, &context))
        context = (struct trace_context){0};
    context.sampling = b3_sampling(sampled);
    return context;
}

struct trace_context trace_from_fields(struct http_fields fields)
{
    struct trace_context context =
        trace_from_traceparent(http_fields_get(fields, SLICE("traceparent")));
    if (trace_exists(&context))
        return context;

    struct slice single = http_fields_get(fields, SLICE("b3"));
    if (single.len) {
        struct slice trace = slice_cut(&single, '-'), span = slice_cut(&single, '-');
        return from_b3(trace, span, span.len ? slice_cut(&single, '-') : trace);
    }
    bool debug = slice_eq(http_fields_get(fields, SLICE("X-B3-Flags")), SLICE("1"));
    return from_b3(http_fields_get(fields, SLICE("X-B3-TraceId")),
                   http_fields_get(fields, SLICE("X-B3-SpanId")),
                   debug ? SLICE("d") : http_fields_get(fields, SLICE("X-B3-Sampled")));
}

static char *write_id(char *out, uint64_t id)
{
    for (int shift = 60; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[id >> shift & 15];
    return out;
}

struct trace_text trace_id(const struct trace_context *context)
{
    struct trace_text id = {0};
    if (trace_exists(context))
        write_id(write_id(id.text, context->trace_high), context->trace_low);
    return id;
}

struct trace_text trace_traceparent(const struct trace_context *context)
{
    if (!trace_exists(context))
        return (struct trace_text){0};
    struct trace_text line = {"00-"};
    char *at = write_id(write_id(line.text + 3, context->trace_high), context->trace_low);
    *at++ = '-';
    memcpy(write_id(at, context->span), context->sampling == TRACE_SAMPLED ? "-01" : "-00", 4);
    return line;
}

/* tracestate belongs to the caller's trace, so it goes if the span starts a new one. */
static bool is_replaced(const struct span *span, struct slice name)
{
    return slice_eq_nocase(name, SLICE("traceparent")) || slice_eq_nocase(name, SLICE("b3")) ||
           (name.len > 5 && slice_eq_nocase((struct slice){name.data, 5}, SLICE("X-B3-"))) ||
           (!span->parent && slice_eq_nocase(name, SLICE("tracestate")));
}

struct injection {
    struct trace_text traceparent;
    char parent[ID_DIGITS];
    size_t capacity;
    struct http_field fields[];
};

static pthread_key_t injection_key;

static void make_injection_key(void)
{
    pthread_key_create(&injection_key, free);
}

/* On the heap, since every thread would pay for thread-local memory, tracing or not. */
static struct injection *own_injection(size_t fields)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_injection_key);
    struct injection *own = pthread_getspecific(injection_key);
    if (!own || own->capacity < fields) {
        free(own);
        own = xmalloc(sizeof *own + 2 * fields * sizeof *own->fields);
        own->capacity = 2 * fields;
        pthread_setspecific(injection_key, own);
    }
    return own;
}

struct http_fields span_inject(const struct span *span, struct http_fields fields)
{
    if (!trace_exists(&span->context))
        return fields;
    struct injection *own = own_injection(fields.count + OWN_FIELDS);
    struct http_field *end = own->fields;
    for (size_t i = 0; i < fields.count; i++)
        if (!is_replaced(span, fields.items[i].name))
            *end++ = fields.items[i];

    own->traceparent = trace_traceparent(&span->context);
    struct slice line = {own->traceparent.text, TRACEPARENT_LEN};
    *end++ = (struct http_field){SLICE("traceparent"), line};
    slice_cut(&line, '-');
    *end++ = (struct http_field){SLICE("X-B3-TraceId"), slice_cut(&line, '-')};
    *end++ = (struct http_field){SLICE("X-B3-SpanId"), slice_cut(&line, '-')};
    *end++ = (struct http_field){SLICE("X-B3-Sampled"), slice_skip(line, 1)};
    if (span->parent) {
        write_id(own->parent, span->parent);
        *end++ = (struct http_field){SLICE("X-B3-ParentSpanId"), {own->parent, ID_DIGITS}};
    }
    return (struct http_fields){own->fields, end - own->fields};
}
