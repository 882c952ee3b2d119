/* cold_start.h: where the time went when a revision got its first ready pod. Times are monotonic
 * microseconds. */
#pragma once

#include "telemetry/meter.h"

enum {
    COLD_START_PHASES_MAX = 12
};

struct cold_phase {
    const char *name; /* a literal in lower case: "device", "pull", "sandbox", "app" */
    int64_t start_us, end_us;
};

struct cold_start {
    const char *kind; /* a literal: "start", or for a nap "thaw" or "wake" */
    int64_t start_us, end_us;
    size_t phase_count;
    struct cold_phase phases[COLD_START_PHASES_MAX]; /* in order */
};

/* Safe on any thread, and quick. Call it just before the pod is handed to the gateway, so that the
 * traces of the requests that waited show the phases. */
void cold_start_report(const char *ns, const char *revision, const struct cold_start *start);

/* Copies the revision's latest, if it has had one. */
bool cold_start_last(struct meter *meter, struct cold_start *start);
