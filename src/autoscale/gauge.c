#include "autoscale/gauge.h"

#include <math.h>

#include "base/alloc.h"
#include "cluster/alarm.h"

enum {
    TICK_MS = 1000
};

static struct autoscale_demand read_demand(const struct gauge *gauge)
{
    return gauge->hooks->demand(gauge->hooks->arg, gauge->ns, gauge->name);
}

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

static void sample(struct gauge *gauge, const struct autoscale_demand *demand)
{
    int64_t now_us = cluster_mono_us(gauge->cluster);
    double elapsed_us = (double)MAX(now_us - gauge->sampled_us, 1);
    double value = gauge->setting.scaling.metric == SCALING_RPS
                       ? growth(gauge->sampled.requests, demand->requests) * 1e6 / elapsed_us
                       : mean_concurrency(&gauge->sampled, demand, elapsed_us);
    /* More than one if the loop was held up. */
    size_t seconds = MIN((size_t)llround(elapsed_us / 1e6), gauge->window.size);
    for (size_t i = 0; i < MAX(seconds, 1); i++)
        window_add(&gauge->window, value);
    gauge->sampled = *demand;
    gauge->sampled_us = now_us;
}

static struct decider_input decider_input(const struct gauge *gauge)
{
    int64_t now_ms = cluster_mono_ms(gauge->cluster);
    return (struct decider_input){.used = now_ms < gauge->used_until_ms,
                                  .ready = gauge->setting.ready,
                                  .reachable = gauge->setting.reachable,
                                  .now_ms = now_ms};
}

static void note_requests(struct gauge *gauge, const struct autoscale_demand *demand, bool poked)
{
    const struct gauge_setting *setting = &gauge->setting;
    bool arrived = poked || growth(gauge->requests_seen, demand->requests) > 0;
    gauge->requests_seen = demand->requests;
    if (!arrived && !demand->open)
        return;
    struct decider_input input = decider_input(gauge);
    gauge->activity.idle_since_ms = input.now_ms;
    gauge->used_until_ms = input.now_ms + setting->scaling.stable_window_ms;
    uint32_t to_seat = demand->waiting ? demand->open : 0;
    decider_raise(&gauge->decider, &setting->scaling,
                  decider_queue_need(&setting->scaling, setting->container_concurrency, to_seat),
                  &input);
}

static void decide(struct gauge *gauge)
{
    const struct scaling *scaling = &gauge->setting.scaling;
    double (*average)(const struct window *, size_t) =
        scaling->weighted_average ? window_weighted : window_linear;
    struct decider_input input = decider_input(gauge);
    input.stable = average(&gauge->window, gauge->window.size);
    input.panic = average(&gauge->window, decider_panic_window_ms(scaling) / TICK_MS);
    gauge->stable = input.stable;
    gauge->panic = input.panic;
    decider_decide(&gauge->decider, scaling, &input);
}

static void on_tick(void *arg)
{
    struct gauge *gauge = arg;
    int32_t wanted = gauge->decider.want;
    bool had_headroom = gauge_has_headroom(gauge);

    struct autoscale_demand demand = read_demand(gauge);
    sample(gauge, &demand);
    note_requests(gauge, &demand, false);
    if (++gauge->ticks % (DECIDER_PERIOD_MS / TICK_MS) == 0)
        decide(gauge);

    if (gauge->decider.want > wanted)
        controller_enqueue_first(gauge->controller, gauge->ns, gauge->name);
    else if (gauge->decider.want < wanted || gauge_has_headroom(gauge) != had_headroom)
        controller_enqueue(gauge->controller, gauge->ns, gauge->name);
    alarm_start(gauge->alarm, TICK_MS);
}

struct gauge *gauge_new(const struct pass *pass, const char *uid,
                        const struct autoscale_hooks *hooks)
{
    struct gauge *gauge = xmalloc(sizeof *gauge);
    *gauge = (struct gauge){
        .uid = xstrdup(uid),
        .cluster = pass->cluster,
        .controller = pass->controller,
        .hooks = hooks,
        .ns = xstrdup(pass->ns),
        .name = xstrdup(pass->name),
        .alarm = alarm_new(pass->cluster, on_tick, gauge),
        .sampled_us = cluster_mono_us(pass->cluster),
    };
    gauge->sampled = read_demand(gauge);
    gauge->requests_seen = gauge->sampled.requests;
    return gauge;
}

void gauge_free(struct gauge *gauge)
{
    if (!gauge)
        return;
    alarm_free(gauge->alarm);
    window_fini(&gauge->window);
    decider_fini(&gauge->decider);
    free(gauge->uid);
    free(gauge->ns);
    free(gauge->name);
    free(gauge);
}

void gauge_update(struct gauge *gauge, const struct gauge_setting *setting, bool poked)
{
    if (setting->scaling.metric != gauge->setting.scaling.metric)
        gauge->window.count = 0;
    gauge->setting = *setting;
    window_resize(&gauge->window, setting->scaling.stable_window_ms / TICK_MS);

    struct autoscale_demand demand = read_demand(gauge);
    note_requests(gauge, &demand, poked);
    if (!alarm_armed(gauge->alarm))
        alarm_start(gauge->alarm, TICK_MS);
}

bool gauge_has_headroom(const struct gauge *gauge)
{
    const struct gauge_setting *setting = &gauge->setting;
    return decider_excess_capacity(&setting->scaling, setting->ready, gauge->panic) >= 0;
}
