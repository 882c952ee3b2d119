/* probe.h: when a probe runs, and what its results add up to. No I/O.
 *
 * Until its first pass a readiness or startup probe is eager: it repeats after a sixteenth of the
 * time waited so far, so that a start is noticed at most about 6% late, at a cost that grows with
 * the logarithm of the wait. Afterwards it keeps to periodSeconds. */
#pragma once

#include "base/json.h"

enum probe_role {
    PROBE_STARTUP,
    PROBE_READINESS,
    PROBE_LIVENESS,
};

enum probe_outcome {
    PROBE_PASSED,
    PROBE_REFUSED, /* nothing listens, so the attempt cost the app nothing */
    PROBE_FAILED,
};

enum probe_verdict {
    PROBE_UNDECIDED,
    PROBE_GOOD,
    PROBE_BAD,
};

struct probe {
    enum probe_role role;
    int64_t initial_delay_us, period_us, eager_limit_us, timeout_ms;
    int64_t success_threshold, failure_threshold;
    bool exec;

    enum probe_verdict verdict;
    enum probe_outcome last;
    int64_t streak; /* of passes, or of failures */
};

/* `spec` is a Probe. For a revision's readiness probe an absent period means aggressive probing. */
struct probe probe_parse(const json_t *spec, enum probe_role role, bool revision);

/* Counts the outcome of an attempt, `waited_us` after the container started. */
void probe_record(struct probe *probe, enum probe_outcome outcome, int64_t waited_us);

/* The pause before the next attempt. `crowd` is how many containers are starting, which share the
 * finest steps between them. */
int64_t probe_pause_us(const struct probe *probe, int64_t waited_us, unsigned crowd);
