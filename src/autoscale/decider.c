#include "autoscale/decider.h"

#include "autoscale/count.h"

enum {
    ACTIVATORS_MIN = 2
};

void decider_fini(struct decider *decider)
{
    peak_fini(&decider->delayed);
}

int64_t decider_panic_window_ms(const struct scaling *scaling)
{
    double seconds = (double)scaling->stable_window_ms / 1000 * scaling->panic_window_percentage;
    return 1000 * MAX(1, llround(seconds / 100));
}

void decider_resume(struct decider *decider, int32_t pods, int64_t now_ms)
{
    if (pods <= 1)
        return;
    decider->panicking = true;
    decider->panic_ms = now_ms;
    decider->want = decider->panic_pods = pods;
}

static int32_t limit_rate(const struct scaling *scaling, const struct decider_input *input,
                          int32_t raw)
{
    double ready = MAX(1, input->ready);
    int32_t least = input->reachable ? count_floor(ready / scaling->max_scale_down_rate) : 0;
    int32_t pods = MIN(MAX(raw, least), count_ceil(ready * scaling->max_scale_up_rate));
    return raw > 0 ? MAX(pods, scaling->activation_scale) : pods;
}

/* Returns what to want, given `pods` outside panic and `panic_raw` by the short window. */
static int32_t weigh_panic(struct decider *decider, const struct scaling *scaling,
                           const struct decider_input *input, int32_t pods, int32_t panic_raw)
{
    if (100.0 * panic_raw / MAX(1, input->ready) >= scaling->panic_threshold_percentage) {
        decider->panicking = true;
        decider->panic_ms = input->now_ms;
    } else if (input->now_ms - decider->panic_ms > scaling->stable_window_ms) {
        decider->panicking = false;
        decider->panic_pods = 0;
    }
    if (!decider->panicking)
        return pods;
    pods = MAX(pods, limit_rate(scaling, input, panic_raw));
    decider->panic_pods = MAX(decider->panic_pods, pods);
    return decider->panic_pods;
}

void decider_decide(struct decider *decider, const struct scaling *scaling,
                    const struct decider_input *input)
{
    int32_t stable_raw = MAX(count_ceil(input->stable / scaling->target), input->used);
    int32_t want = weigh_panic(decider, scaling, input, limit_rate(scaling, input, stable_raw),
                               count_ceil(input->panic / scaling->target));
    if (input->now_ms < decider->held_until_ms)
        want = MAX(want, decider->held_pods);
    int64_t delay_ms = input->reachable ? scaling->scale_down_delay_ms : 0;
    decider->want = peak_add(&decider->delayed, want, delay_ms, input->now_ms);
}

void decider_hold(struct decider *decider, const struct scaling *scaling, int32_t pods,
                  int64_t now_ms)
{
    if (pods >= decider->held_pods || now_ms >= decider->held_until_ms) {
        decider->held_pods = pods;
        decider->held_until_ms = now_ms + MAX(decider_panic_window_ms(scaling), DECIDER_PERIOD_MS);
    }
    decider->want = MAX(decider->want, pods);
}

void decider_raise(struct decider *decider, const struct scaling *scaling, int32_t pods,
                   const struct decider_input *input)
{
    struct decider_input unbraked = *input;
    unbraked.reachable = false; /* the limit on the way down must not add pods */
    int32_t allowed = limit_rate(scaling, &unbraked, pods);
    weigh_panic(decider, scaling, &unbraked, allowed, pods);
    decider_hold(decider, scaling, allowed, input->now_ms);
}

int32_t decider_queue_need(const struct scaling *scaling, int64_t container_concurrency,
                           uint32_t open)
{
    double slots =
        scaling->metric == SCALING_CONCURRENCY ? scaling->total : (double)container_concurrency;
    return slots > 0 ? MAX(1, count_ceil(open / slots)) : 1;
}

double decider_excess_capacity(const struct scaling *scaling, int32_t ready, double panic)
{
    double burst = scaling->target_burst_capacity;
    return burst <= 0 ? burst : floor(ready * scaling->total - burst - panic);
}

int32_t decider_activators(const struct scaling *scaling, int32_t ready)
{
    double burst = scaling->target_burst_capacity;
    if (burst == 0)
        return ACTIVATORS_MIN;
    double capacity = ready * scaling->total + fmax(burst, 0);
    return MAX(ACTIVATORS_MIN, count_ceil(capacity / scaling->activator_capacity));
}
