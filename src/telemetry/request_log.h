/* request_log.h: a line on standard output for each request. Safe on any thread. Private to
 * telemetry. */
#pragma once

#include "telemetry/served.h"

/* Copies the template. NULL turns the log off. */
void request_log_set(const char *template, bool probes);

bool request_log_enabled(void);
bool request_log_has_probes(void);

/* `meter` may be NULL. Copies what the line needs, and does not wait. */
void request_log_add(const struct meter *meter, const struct served_outcome *outcome,
                     const struct trace_context *trace, int64_t latency_us, int64_t waited_us);
