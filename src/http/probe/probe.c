#include "http/probe/probe.h"

enum {
    SECOND_US = 1000 * 1000,
    REFUSED_STEP_US = 200,
    FAILED_STEP_US = 2000,
    EXEC_STEP_US = 25 * 1000,
    AGGRESSIVE_STEP_US = 50 * 1000, /* upstream's one step */
};

static int64_t positive(const json_t *spec, const char *field, int64_t fallback)
{
    int64_t value = obj_int(spec, field, 0);
    return value > 0 ? value : fallback;
}

struct probe probe_parse(const json_t *spec, enum probe_role role, bool revision)
{
    bool aggressive = revision && role == PROBE_READINESS && !positive(spec, "periodSeconds", 0);
    struct probe probe = {
        .role = role,
        .initial_delay_us = positive(spec, "initialDelaySeconds", 0) * SECOND_US,
        .period_us = positive(spec, "periodSeconds", aggressive ? 1 : 10) * SECOND_US,
        .eager_limit_us = aggressive ? AGGRESSIVE_STEP_US : SECOND_US,
        .timeout_ms = positive(spec, "timeoutSeconds", aggressive ? 10 : 1) * 1000,
        .success_threshold = positive(spec, "successThreshold", 1),
        .failure_threshold = positive(spec, "failureThreshold", 3),
        .exec = obj_get(spec, "exec") != NULL,
    };
    /* A pass is proof of readiness, except that a port may be open before the app can serve. */
    if (role == PROBE_READINESS && !obj_get(spec, "tcpSocket"))
        probe.initial_delay_us = 0;
    /* The kubelet's first attempt comes somewhere within the first period. */
    if (role == PROBE_LIVENESS && probe.initial_delay_us == 0)
        probe.initial_delay_us = probe.period_us;
    return probe;
}

void probe_record(struct probe *probe, enum probe_outcome outcome, int64_t waited_us)
{
    bool passed = outcome == PROBE_PASSED;
    probe->streak = passed == (probe->last == PROBE_PASSED) ? probe->streak + 1 : 1;
    probe->last = outcome;

    if (passed) {
        if (probe->streak >= probe->success_threshold)
            probe->verdict = PROBE_GOOD;
    } else if (probe->role == PROBE_STARTUP) {
        /* Eager attempts are many, so it is the time that they stand for that counts. */
        if ((waited_us - probe->initial_delay_us) / probe->period_us >= probe->failure_threshold)
            probe->verdict = PROBE_BAD;
    } else if (probe->role == PROBE_LIVENESS || probe->verdict == PROBE_GOOD) {
        if (probe->streak >= probe->failure_threshold)
            probe->verdict = PROBE_BAD;
    }
}

int64_t probe_pause_us(const struct probe *probe, int64_t waited_us, unsigned crowd)
{
    if (probe->role == PROBE_LIVENESS || probe->verdict != PROBE_UNDECIDED)
        return probe->period_us;
    if (probe->last == PROBE_PASSED) /* and more passes are wanted */
        return probe->eager_limit_us == AGGRESSIVE_STEP_US ? AGGRESSIVE_STEP_US : probe->period_us;

    int64_t eager_us = MAX(waited_us - probe->initial_delay_us, 0) / 16;
    if (probe->exec) /* each attempt starts a process */
        return MIN(MAX(4 * eager_us, (int64_t)EXEC_STEP_US * MAX(crowd, 1)), SECOND_US);
    /* A refusal costs the app nothing, so it is tried again four times as soon. */
    int64_t pause_us = probe->last == PROBE_REFUSED
                           ? MAX(eager_us / 4, (int64_t)REFUSED_STEP_US * MAX(crowd, 1))
                           : MAX(eager_us, (int64_t)FAILED_STEP_US * MAX(crowd, 1));
    return MIN(pause_us, probe->eager_limit_us);
}
