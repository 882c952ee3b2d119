#include "telemetry/report.h"

#include "base/clock.h"
#include "telemetry/cold_start.h"
#include "telemetry/meter_private.h"
#include "telemetry/tally.h"

static json_t *report_totals(const struct tally *tally)
{
    struct histogram all = {0};
    uint64_t errors = 0;
    for (const struct series *series = tally->series; series; series = series->next) {
        if (series->measure != MEASURE_REQUEST)
            continue;
        histogram_merge(&all, &series->histogram);
        if (series->status >= 500)
            errors += histogram_count(&series->histogram, INT64_MAX);
    }
    json_t *buckets = json_array();
    for (size_t i = 0; i < countof(all.buckets); i++)
        json_array_append_new(buckets, json_integer((json_int_t)all.buckets[i]));

    const struct meter_name *name = meter_name(tally->meter);
    const struct scale_sample *scale = &tally->scale;
    return json_pack("{s:s, s:s, s:s, s:I, s:I, s:f, s:o, s:I, s:I, s:i, s:i, s:b}", "namespace",
                     name->ns, "name", name->name, "service", name->detail, "requests",
                     (json_int_t)histogram_count(&all, INT64_MAX), "errors", (json_int_t)errors,
                     "latencySumMs", (double)all.sum_us / 1000, "buckets", buckets, "open",
                     (json_int_t)scale->open, "waiting", (json_int_t)scale->waiting, "ready",
                     scale->ready, "desired", scale->desired, "panic", scale->panicking);
}

json_t *report_revisions(void)
{
    json_t *bounds = json_array(), *revisions = json_array();
    for (size_t i = 0; i < SERIES_BOUNDS; i++)
        json_array_append_new(bounds, json_real((double)series_bounds_us[i] / 1000));
    const struct list *tallies = tallies_gather(clock_mono_ms());
    list_foreach(tally, tallies, struct tally, link)
        if (meter_name(tally->meter)->kind == METER_REVISION)
            json_array_append_new(revisions, report_totals(tally));
    return json_pack("{s:I, s:o, s:o}", "time", (json_int_t)clock_wall_ms(), "boundsMs", bounds,
                     "revisions", revisions);
}

static json_t *report_cold_start(struct meter *meter, json_int_t to_wall_ms)
{
    struct cold_start start;
    if (!cold_start_last(meter, &start))
        return json_null();
    json_t *phases = json_array();
    for (const struct cold_phase *p = start.phases; p < start.phases + start.phase_count; p++)
        json_array_append_new(phases,
                              json_pack("{s:s, s:f, s:f}", "name", p->name, "startMs",
                                        (double)(p->start_us - start.start_us) / 1000, "durationMs",
                                        (double)(p->end_us - p->start_us) / 1000));
    return json_pack("{s:I, s:s, s:f, s:o}", "time", start.start_us / 1000 + to_wall_ms, "kind",
                     start.kind, "durationMs", (double)(start.end_us - start.start_us) / 1000,
                     "phases", phases);
}

json_t *report_revision(const char *ns, const char *name)
{
    static const struct tally none;
    scoped(meter_drop) struct meter *meter = meter_find_revision(ns, name);
    const struct tally *tally = meter && meter->tally ? meter->tally : &none;
    int64_t now_ms = clock_mono_ms();
    json_int_t to_wall_ms = clock_wall_ms() - now_ms;

    json_t *timeline = json_array(), *cold_starts = json_array();
    const struct moment *moment;
    for (size_t i = 0; (moment = tally_moment(tally, i)); i++) {
        if (now_ms - moment->at_ms > TALLY_MOMENTS * 1000)
            continue;
        json_int_t time = moment->at_ms + to_wall_ms;
        json_array_append_new(timeline,
                              json_pack("{s:I, s:f, s:i, s:i, s:b}", "time", time, "demand",
                                        (double)moment->demand, "ready", moment->ready, "desired",
                                        moment->desired, "panic", moment->panicking));
        if (moment->cold_start_ms > 0)
            json_array_append_new(cold_starts, json_pack("{s:I, s:f}", "time", time, "durationMs",
                                                         (double)moment->cold_start_ms));
    }
    return json_pack("{s:I, s:s, s:f, s:o, s:o, s:o}", "time", now_ms + to_wall_ms, "metric",
                     tally->scale.rps ? "rps" : "concurrency", "target", tally->scale.target,
                     "timeline", timeline, "coldStarts", cold_starts, "lastColdStart",
                     report_cold_start(meter, to_wall_ms));
}
