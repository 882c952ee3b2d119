/* span_wire.h: spans as collectors take them. No I/O. Private to telemetry.
 *
 * A span is encoded by the thread that ends it, and a batch is such pieces side by side. */
#pragma once

#include "base/buf.h"
#include "telemetry/span.h"

enum span_wire {
    SPAN_WIRE_NONE,
    SPAN_WIRE_ZIPKIN, /* the JSON of Zipkin's API, version 2 */
    SPAN_WIRE_OTLP,   /* the protobuf of OTLP over HTTP */
    SPAN_WIRE_STDOUT, /* Zipkin's JSON, a span to a line */
};

#define SPAN_STATUS_KEY "http.response.status_code"

/* `facts` has its meter and status among its attributes already. */
struct ended_span {
    const struct span *span;
    const struct span_facts *facts;
    int64_t start_wall_us, duration_us;
};

void span_wire_add(struct buf *pieces, enum span_wire wire, const struct ended_span *ended);

/* Appends the body of one POST, of at least one piece, and returns its content type. */
const char *span_wire_batch(struct buf *out, enum span_wire wire, struct slice pieces);
