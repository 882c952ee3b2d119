#include "autoscale/scaler.h"

#include <math.h>

/* A total starts again when the gateway has forgotten the revision. */
static double growth(uint64_t before, uint64_t now)
{
    return (double)(now >= before ? now - before : now);
}

static double mean_concurrency(const struct autoscale_demand *before,
                               const struct autoscale_demand *now, double elapsed_us)
{
    /* Exact if nothing came or went. The two clocks are read a moment apart, and an average a hair
     * above the target would cost a whole pod. */
    if (now->requests == before->requests && now->open == before->open)
        return now->open;
    return growth(before->request_us, now->request_us) / elapsed_us;
}

static void sample(struct scaler *scaler, const struct scaler_reading *reading)
{
    const struct autoscale_demand *before = &scaler->sampled.demand, *now = &reading->demand;
    double elapsed_us = (double)MAX(reading->now_us - scaler->sampled.now_us, 1);
    scaler->concurrency = mean_concurrency(before, now, elapsed_us);
    scaler->latest = scaler->setting.scaling.metric == SCALING_RPS
                         ? growth(before->requests, now->requests) * 1e6 / elapsed_us
                         : scaler->concurrency;
    /* More than one if the loop was held up. */
    size_t seconds = MIN((size_t)llround(elapsed_us / 1e6), scaler->window.size);
    for (size_t i = 0; i < MAX(seconds, 1); i++)
        window_add(&scaler->window, scaler->latest);
    scaler->sampled = *reading;
}

static struct decider_input decider_input(const struct scaler *scaler, int64_t now_ms)
{
    return (struct decider_input){.used = now_ms < scaler->used_until_ms,
                                  .ready = scaler->setting.ready,
                                  .reachable = scaler->setting.reachable,
                                  .now_ms = now_ms};
}

static void note_requests(struct scaler *scaler, const struct scaler_reading *reading, bool poked)
{
    const struct scaler_setting *setting = &scaler->setting;
    const struct autoscale_demand *demand = &reading->demand;
    bool arrived = poked || growth(scaler->requests_seen, demand->requests) > 0;
    scaler->requests_seen = demand->requests;
    if (!arrived && !demand->open)
        return;
    struct decider_input input = decider_input(scaler, reading->now_us / 1000);
    scaler->activity.idle_since_ms = input.now_ms;
    scaler->used_until_ms = input.now_ms + setting->scaling.stable_window_ms;
    uint32_t to_seat = demand->waiting ? demand->open : 0;
    decider_raise(&scaler->decider, &setting->scaling,
                  decider_queue_need(&setting->scaling, setting->container_concurrency, to_seat),
                  &input);
}

static void decide(struct scaler *scaler, int64_t now_ms)
{
    const struct scaling *scaling = &scaler->setting.scaling;
    double (*average)(const struct window *, size_t) =
        scaling->weighted_average ? window_weighted : window_linear;
    struct decider_input input = decider_input(scaler, now_ms);
    input.stable = average(&scaler->window, scaler->window.size);
    input.panic = average(&scaler->window, decider_panic_window_ms(scaling) / SCALER_TICK_MS);
    scaler->stable = input.stable;
    scaler->panic = input.panic;
    decider_decide(&scaler->decider, scaling, &input);
}

double scaler_excess_capacity(const struct scaler *scaler)
{
    return decider_excess_capacity(&scaler->setting.scaling, scaler->setting.ready, scaler->panic);
}

static bool has_headroom(const struct scaler *scaler)
{
    return scaler_excess_capacity(scaler) >= 0;
}

enum scaler_news scaler_tick(struct scaler *scaler, const struct scaler_reading *reading)
{
    int32_t wanted = scaler->decider.want;
    bool had_headroom = has_headroom(scaler);

    sample(scaler, reading);
    note_requests(scaler, reading, false);
    if (++scaler->ticks % (DECIDER_PERIOD_MS / SCALER_TICK_MS) == 0)
        decide(scaler, reading->now_us / 1000);

    if (scaler->decider.want > wanted)
        return SCALER_NEEDS_PODS;
    return scaler->decider.want < wanted || has_headroom(scaler) != had_headroom ? SCALER_CHANGED
                                                                                 : SCALER_SAME;
}

bool scaler_absorb(struct scaler *scaler, const struct scaler_reading *reading)
{
    int32_t wanted = scaler->decider.want, most = scaler->setting.scaling.max_scale;
    if (!wanted || activity_is_inactive(&scaler->activity))
        return false;
    note_requests(scaler, reading, true);
    return scaler->decider.want == wanted || (most && wanted >= most);
}

struct activity_plan scaler_update(struct scaler *scaler, const struct scaler_setting *setting,
                                   const struct scaler_reading *reading, bool poked)
{
    int64_t now_ms = reading->now_us / 1000;
    if (setting->scaling.metric != scaler->setting.scaling.metric)
        scaler->window.count = 0;
    scaler->setting = *setting;
    window_resize(&scaler->window, setting->scaling.stable_window_ms / SCALER_TICK_MS);
    note_requests(scaler, reading, poked);

    /* Traffic comes only once the initial pods are ready, and must still find them. */
    int32_t initial = setting->scaling.initial_scale;
    if (!scaler->activity.initialized && initial > 1 && setting->ready >= initial)
        decider_hold(&scaler->decider, &setting->scaling, initial, now_ms);

    struct activity_input input = {
        .want = scaler->decider.want,
        .replicas = setting->replicas,
        .ready = setting->ready,
        .reachable = setting->reachable,
        .has_headroom = has_headroom(scaler),
        .on_hold = setting->on_hold,
        .progress_deadline_ms = setting->progress_deadline_ms,
        .now_ms = now_ms,
    };
    return activity_step(&scaler->activity, &setting->scaling, &input);
}

void scaler_yield(struct scaler *scaler, int32_t pods, const struct scaler_reading *reading)
{
    decider_fini(&scaler->decider);
    scaler->decider = (struct decider){.want = MAX(pods, reading->demand.open > 0)};
    scaler->window.count = 0;
    scaler->sampled = *reading;
    scaler->requests_seen = reading->demand.requests;
    scaler->stable = scaler->panic = 0;
    if (scaler->decider.want)
        return;
    scaler->used_until_ms = 0;
    activity_yield(&scaler->activity, reading->now_us / 1000);
}

void scaler_init(struct scaler *scaler, enum activity_state state, bool initialized,
                 int32_t replicas, const struct scaler_reading *reading)
{
    int64_t now_ms = reading->now_us / 1000;
    *scaler = (struct scaler){
        .activity = {.state = state,
                     .since_ms = now_ms,
                     .initialized = initialized,
                     .idle_since_ms = now_ms},
        .sampled = *reading,
        .requests_seen = reading->demand.requests,
    };
    if (initialized && !activity_is_inactive(&scaler->activity))
        decider_resume(&scaler->decider, replicas, now_ms);
}

void scaler_fini(struct scaler *scaler)
{
    window_fini(&scaler->window);
    decider_fini(&scaler->decider);
}
