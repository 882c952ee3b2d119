#include "telemetry/tally.h"

#include "base/alloc.h"
#include "telemetry/cold_start.h"
#include "telemetry/meter_private.h"

enum {
    MOMENTS_STEP = 60
};

_Static_assert(TALLY_MOMENTS % MOMENTS_STEP == 0, "the ring grows to its exact size");

static struct list tallies = {&tallies, &tallies};

static struct tally *tally_open(struct meter *meter, int64_t now_ms)
{
    if (!meter->tally) {
        meter->tally = xcalloc(1, sizeof *meter->tally);
        meter->tally->meter = meter_ref(meter);
        list_push_back(&tallies, &meter->tally->link);
    }
    meter->tally->used_ms = now_ms;
    return meter->tally;
}

static void tally_free(struct tally *tally)
{
    list_remove(&tally->link);
    series_free(tally->series);
    free(tally->moments);
    tally->meter->tally = NULL;
    meter_unref(tally->meter);
    free(tally);
}

static void add_moment(struct tally *tally, int64_t now_ms)
{
    size_t count = tally->moment_count++;
    if (count < TALLY_MOMENTS && count % MOMENTS_STEP == 0)
        tally->moments = xreallocarray(tally->moments, count + MOMENTS_STEP, sizeof(struct moment));
    struct moment *moment = &tally->moments[count % TALLY_MOMENTS];
    *moment = (struct moment){
        .at_ms = now_ms,
        .demand = (float)tally->scale.latest,
        .ready = tally->scale.ready,
        .desired = tally->scale.desired,
        .panicking = tally->scale.panicking,
    };

    struct cold_start start;
    if (cold_start_last(tally->meter, &start) && start.end_us > tally->cold_start_seen_us) {
        tally->cold_start_seen_us = start.end_us;
        moment->cold_start_ms = (float)MAX(start.end_us - start.start_us, 1) / 1000;
    }
}

void tally_scale(const char *ns, const char *revision, const struct scale_sample *sample, bool tick,
                 int64_t now_ms)
{
    scoped(meter_drop) struct meter *meter = meter_find_revision(ns, revision);
    /* Every revision gets a pass now and then, also one that sleeps. */
    if (!meter || (!sample->awake && !(meter->tally && meter->tally->scale.awake)))
        return;
    if (!meter->tally)
        meter_record(meter, NULL, 0); /* so that whoever expires tallies hears of this one */
    struct tally *tally = tally_open(meter, now_ms);
    if (!tally->scaled) /* An older start was in a timeline that has expired. */
        tally->cold_start_seen_us = (now_ms - TALLY_KEEP_MS) * 1000;
    tally->scaled = true;
    tally->scale = *sample;
    if (tick || !sample->awake)
        add_moment(tally, now_ms);
}

/* An object holds its meter for as long as it exists, and the tally has one reference. */
static bool has_expired(const struct tally *tally, int64_t now_ms)
{
    int64_t keep_ms = tally->meter->refs == 1 ? TALLY_KEEP_GONE_MS : TALLY_KEEP_MS;
    return tally->meter->replaced || now_ms - tally->used_ms >= keep_ms;
}

const struct list *tallies_gather(int64_t now_ms)
{
    for (struct meter *meter = meters_take_fresh(), *next = NULL; meter; meter = next) {
        next = meter->next_fresh;
        meter_take_series(meter, &tally_open(meter, now_ms)->series);
        meter_unref(meter);
    }
    list_foreach(tally, &tallies, struct tally, link)
        if (has_expired(tally, now_ms))
            tally_free(tally);
    return &tallies;
}

void tallies_clear(void)
{
    list_foreach(tally, tallies_gather(0), struct tally, link)
        tally_free(tally);
}

const struct moment *tally_moment(const struct tally *tally, size_t index)
{
    size_t kept = MIN(tally->moment_count, TALLY_MOMENTS);
    return index < kept ? &tally->moments[(tally->moment_count - kept + index) % TALLY_MOMENTS]
                        : NULL;
}
