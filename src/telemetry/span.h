/* span.h: spans, and their context in W3C and B3 headers. Safe on any thread; nothing here waits
 * for a collector. Times are monotonic microseconds.
 *
 * While tracing is off a span stays empty, each call costs one test, and headers pass unchanged. */
#pragma once

#include "http/head.h"

/* All zero is none. */
struct trace_context {
    uint64_t trace_high, trace_low, span;
    enum trace_sampling {
        TRACE_UNDECIDED,
        TRACE_DROPPED,
        TRACE_SAMPLED,
    } sampling;
};

static inline bool trace_exists(const struct trace_context *context)
{
    return context->trace_high | context->trace_low;
}

bool trace_enabled(void);

/* From traceparent, else b3, else X-B3-*. What is malformed counts as absent. */
struct trace_context trace_from_fields(struct http_fields fields);
struct trace_context trace_from_traceparent(struct slice text);

struct trace_text {
    char text[56];
};

/* Each is empty for none. */
struct trace_text trace_traceparent(const struct trace_context *context);
struct trace_text trace_id(const struct trace_context *context);

/* Plain data that owns nothing: copy it, or drop it unfinished. */
struct span {
    struct trace_context context;
    uint64_t parent;
    int64_t start_us;
};

/* A child of `parent`; with none, or NULL, the root of a new trace. */
struct span span_begin(const struct trace_context *parent, int64_t start_us);
/* The same, under the context in a request's fields. */
struct span span_begin_request(struct http_fields fields, int64_t start_us);

/* If not, span_end does nothing, and its arguments need not be made. */
static inline bool span_sampled(const struct span *span)
{
    return span->context.sampling == TRACE_SAMPLED;
}

/* `fields` with the span's context in place of any other, as both traceparent and X-B3-*. The
 * result borrows from `fields`, and lasts until this thread's next call. */
struct http_fields span_inject(const struct span *span, struct http_fields fields);

enum span_kind {
    SPAN_INTERNAL,
    SPAN_SERVER,
    SPAN_CLIENT,
    SPAN_PRODUCER,
    SPAN_CONSUMER,
};

struct span_attribute {
    const char *key;
    struct slice value; /* any bytes; cut if it is long, and left out if it is empty */
};

struct meter;

struct span_facts {
    const char *name;
    enum span_kind kind;
    const struct meter *meter; /* may be NULL; its names become attributes */
    int status;                /* of HTTP, or 0 */
    bool failed;
    const struct span_attribute *attributes;
    size_t attribute_count;
};

/* Copies the facts into a bounded queue, or drops the span if that is full. */
void span_end(const struct span *span, const struct span_facts *facts, int64_t end_us);
