/* span_export.h: sends the queued spans to the collector, one batch at a time. For the control
 * loop. Private to telemetry. */
#pragma once

#include "http/loop.h"
#include "telemetry/span_wire.h"

struct span_export *span_export_new(uv_loop_t *loop, struct http_loop *http);
/* Blocks briefly to send what waits, and turns tracing off. Call it once no span is being made. */
void span_export_free(struct span_export *export);

/* `url` is copied. */
void span_export_set(struct span_export *export, enum span_wire wire, const char *url, double rate);
