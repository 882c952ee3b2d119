/* telemetry.h: puts the meters, spans and request logs of this process to use: serves the metrics,
 * exports the spans, and applies the settings. There is at most one. For the control loop. */
#pragma once

#include <uv.h>

#include "api/config.h"
#include "telemetry/scrape.h"

struct telemetry_options {
    int metrics_fd; /* listening, and not taken; negative for no server */
    struct scrape_hooks hooks;
};

struct telemetry *telemetry_new(uv_loop_t *loop, const struct telemetry_options *options,
                                struct err *err);

/* At the start, and whenever the settings may have changed. */
void telemetry_configure(struct telemetry *telemetry, const struct config *config);

/* Takes NULL. Call it once the threads that serve requests have ended. */
void telemetry_free(struct telemetry *telemetry);
