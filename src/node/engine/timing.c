/* Where the time goes between the wish for a pod and its readiness. */
#include "base/clock.h"
#include "node/engine/state.h"
#include "telemetry/cold_start.h"

static const char *const phase_names[TIMING_MARKS] = {
    [TIMING_ROOM] = "room", [TIMING_THAW] = "thaw", [TIMING_SANDBOX] = "sandbox",
    [TIMING_PULL] = "pull", [TIMING_INIT] = "init", [TIMING_CONTAINER] = "container",
};

void timing_begin(struct pod *pod)
{
    pod->timing = (struct timing){.begin_us = clock_mono_ns() / 1000};
}

void timing_mark(struct pod *pod, enum timing_mark mark)
{
    pod->timing.end_us[mark] = clock_mono_ns() / 1000;
}

static bool is_only_ready(const struct pod *pod)
{
    list_foreach(other, &pod->workload->pods, struct pod, link)
        if (other != pod && other->conditions[POD_CONDITION_READY])
            return false;
    return true;
}

/* Phases overlap, so each is given only the time by which it ended after those before it. */
static void report(const struct pod *pod, int64_t now_us)
{
    const struct timing *timing = &pod->timing;
    bool napped = pod->announced, hooked = napped && pod->nap.settings.wake_hook;
    struct cold_start start = {.kind = hooked   ? "wake"
                                       : napped ? "thaw"
                                                : "start",
                               .start_us = timing->begin_us,
                               .end_us = now_us};
    int64_t at_us = timing->begin_us;
    for (size_t i = 0; i < TIMING_MARKS; i++) {
        if (timing->end_us[i] <= at_us)
            continue;
        start.phases[start.phase_count++] =
            (struct cold_phase){phase_names[i], at_us, timing->end_us[i]};
        at_us = timing->end_us[i];
    }
    if (hooked || !napped)
        start.phases[start.phase_count++] =
            (struct cold_phase){hooked ? "hook" : "app", at_us, now_us};
    cold_start_report(pod_namespace(pod), pod_revision(pod), &start);
}

void timing_end(struct pod *pod)
{
    const struct timing *timing = &pod->timing;
    int64_t now_us = clock_mono_ns() / 1000;
    if (timing->end_us[TIMING_ROOM]) {
        /* A pull says nothing of the next start. */
        int64_t from_us = MAX(timing->end_us[TIMING_ROOM], timing->end_us[TIMING_PULL]);
        *(pod->announced ? &pod->workload->wake_ms : &pod->workload->start_ms) =
            (now_us - from_us) / 1000;
        if (is_only_ready(pod))
            report(pod, now_us);
    }
    pod->timing = (struct timing){0};
}
