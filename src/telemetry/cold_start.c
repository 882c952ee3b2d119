#include "telemetry/cold_start.h"

#include "base/alloc.h"
#include "telemetry/meter_private.h"

static size_t used_size(const struct cold_start *start)
{
    return offsetof(struct cold_start, phases) + start->phase_count * sizeof *start->phases;
}

void cold_start_report(const char *ns, const char *revision, const struct cold_start *start)
{
    scoped(meter_drop) struct meter *meter = meter_find_revision(ns, revision);
    if (!meter)
        return;
    struct measurement items[1 + COLD_START_PHASES_MAX] = {
        {MEASURE_COLD_START, 0, slice_of(start->kind), start->end_us - start->start_us}};
    for (size_t i = 0; i < start->phase_count; i++) {
        const struct cold_phase *phase = &start->phases[i];
        items[1 + i] = (struct measurement){MEASURE_PHASE, 0, slice_of(phase->name),
                                            phase->end_us - phase->start_us};
    }
    meter_record(meter, items, 1 + start->phase_count);

    pthread_mutex_lock(&meters_lock);
    free(meter->cold_start);
    meter->cold_start = xmemdup(start, used_size(start));
    meter->cold_start_size = used_size(start);
    pthread_mutex_unlock(&meters_lock);
}

bool cold_start_last(struct meter *meter, struct cold_start *start)
{
    if (!meter)
        return false;
    pthread_mutex_lock(&meters_lock);
    bool known = meter->cold_start;
    if (known)
        memcpy(start, meter->cold_start, meter->cold_start_size);
    pthread_mutex_unlock(&meters_lock);
    return known;
}
