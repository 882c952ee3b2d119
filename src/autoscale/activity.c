#include "autoscale/activity.h"

enum {
    /* Lets the Deployment miss its deadline first, so the Revision sees why before the pods go. */
    ACTIVATION_MARGIN_MS = 30000,
};

int32_t activity_threshold(const struct scaling *scaling, bool initialized, bool reachable)
{
    return MAX(reachable ? scaling->min_scale : 0, initialized ? 1 : scaling->initial_scale);
}

static void enter(struct activity *activity, enum activity_state state, int64_t now_ms)
{
    if (state == activity->state)
        return;
    activity->state = state;
    activity->since_ms = now_ms;
    activity->yielded = false;
    if (state == ACTIVITY_ACTIVE)
        activity->idle_since_ms = now_ms;
}

static int32_t bound(const struct activity *activity, const struct scaling *scaling,
                     const struct activity_input *input)
{
    int32_t least = input->reachable ? scaling->min_scale : 0;
    /* A start that nobody waits for is left to run into its deadline, and then stays given up. */
    bool awaited = input->want || (input->reachable && activity->state != ACTIVITY_TIMED_OUT);
    if (awaited && !activity->initialized && scaling->initial_scale > 1)
        least = MAX(least, scaling->initial_scale);
    int32_t want = MAX(MAX(input->want, least), scaling->scale_to_zero ? 0 : 1);
    return scaling->max_scale ? MIN(want, scaling->max_scale) : want;
}

static void set_serving(struct activity *activity, const struct scaling *scaling, bool serving,
                        int64_t now_ms)
{
    if (activity->serving && !serving)
        activity->grace_until_ms = now_ms + scaling->grace_period_ms;
    activity->serving = serving;
}

/* When an inactive revision's last pod may go. */
static int64_t release_ms(const struct activity *activity, const struct scaling *scaling,
                          bool reachable)
{
    int64_t at_ms = activity->grace_until_ms;
    if (!reachable)
        return at_ms;
    if (scaling->grace_period_ms > SCALING_GRACE_DEFAULT_MS)
        at_ms = MAX(at_ms, activity->idle_since_ms + scaling->grace_period_ms);
    return MAX(at_ms, activity->since_ms + scaling->retention_period_ms);
}

static struct activity_plan keep(struct activity *activity, const struct scaling *scaling,
                                 const struct activity_input *input, int32_t pods, int64_t again_ms)
{
    int32_t threshold = activity_threshold(scaling, activity->initialized, input->reachable);
    enter(activity, input->ready >= threshold ? ACTIVITY_ACTIVE : ACTIVITY_QUEUED, input->now_ms);
    set_serving(activity, scaling, input->has_headroom, input->now_ms);
    return (struct activity_plan){pods, pods, again_ms};
}

static struct activity_plan wind_down(struct activity *activity, const struct scaling *scaling,
                                      const struct activity_input *input)
{
    int64_t now_ms = input->now_ms;
    int32_t threshold = activity_threshold(scaling, activity->initialized, input->reachable);
    if (activity->state == ACTIVITY_QUEUED && input->ready >= threshold)
        enter(activity, ACTIVITY_ACTIVE, now_ms);

    if (activity->state == ACTIVITY_QUEUED) {
        int64_t left_ms =
            activity->since_ms + input->progress_deadline_ms + ACTIVATION_MARGIN_MS - now_ms;
        if (left_ms > 0)
            return keep(activity, scaling, input, MAX(input->replicas, 1), left_ms);
        enter(activity, ACTIVITY_TIMED_OUT, now_ms);
    } else if (activity->state == ACTIVITY_ACTIVE) {
        int64_t left_ms = activity->since_ms + scaling->stable_window_ms - now_ms;
        if (left_ms > 0)
            return keep(activity, scaling, input, 1, left_ms);
        enter(activity, ACTIVITY_NO_TRAFFIC, now_ms);
    }

    set_serving(activity, scaling, false, now_ms);
    int64_t left_ms = release_ms(activity, scaling, input->reachable) - now_ms;
    if (activity->state == ACTIVITY_TIMED_OUT || activity->yielded || input->replicas == 0 ||
        left_ms <= 0)
        return (struct activity_plan){0};
    return (struct activity_plan){.replicas = 1, .again_ms = left_ms};
}

void activity_yield(struct activity *activity, int64_t now_ms)
{
    enter(activity, ACTIVITY_NO_TRAFFIC, now_ms);
    activity->initialized = activity->yielded = true;
}

struct activity_plan activity_step(struct activity *activity, const struct scaling *scaling,
                                   const struct activity_input *input)
{
    if (activity->state == ACTIVITY_QUEUED && (activity->on_hold || input->on_hold))
        activity->since_ms = input->now_ms;
    activity->on_hold = input->on_hold;

    int32_t want = bound(activity, scaling, input);
    if (!activity->initialized &&
        input->ready >= activity_threshold(scaling, false, input->reachable)) {
        activity->initialized = true;
        if (want == 0 && input->replicas == 0) /* an initial scale of zero */
            enter(activity, ACTIVITY_NO_TRAFFIC, input->now_ms);
    }
    return want ? keep(activity, scaling, input, want, 0) : wind_down(activity, scaling, input);
}
