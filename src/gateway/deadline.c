#include "gateway/deadline.h"

#include "base/delay.h"

enum {
    SWEEP_GAP_MS = 50 /* bounds the cost of sweeps when many requests expire one after another */
};

static void sweep(void *arg)
{
    struct deadlines *set = arg;
    int64_t now_ms = uv_now(set->loop);
    set->earliest_ms = DEADLINE_NEVER;
    list_foreach(deadline, &set->all, struct deadline, link) {
        if (deadline->at_ms <= now_ms)
            set->expire(deadline);
        else
            set->earliest_ms = MIN(set->earliest_ms, deadline->at_ms);
    }
    if (set->earliest_ms != DEADLINE_NEVER)
        delay_start(set->delay, MAX(set->earliest_ms - now_ms, SWEEP_GAP_MS));
}

void deadlines_init(struct deadlines *set, uv_loop_t *loop, void (*expire)(struct deadline *))
{
    *set = (struct deadlines){
        .loop = loop,
        .expire = expire,
        .delay = delay_new(loop, sweep, set),
        .earliest_ms = DEADLINE_NEVER,
    };
    list_init(&set->all);
}

void deadlines_fini(struct deadlines *set)
{
    delay_free(take(set->delay));
}

void deadline_add(struct deadlines *set, struct deadline *deadline)
{
    deadline->at_ms = DEADLINE_NEVER;
    list_push_back(&set->all, &deadline->link);
}

void deadline_set(struct deadlines *set, struct deadline *deadline, uint32_t after_s)
{
    int64_t after_ms = (int64_t)after_s * 1000 + 1; /* the clock is rounded down */
    deadline->at_ms = after_s ? (int64_t)uv_now(set->loop) + after_ms : DEADLINE_NEVER;
    if (deadline->at_ms < set->earliest_ms) {
        set->earliest_ms = deadline->at_ms;
        delay_start(set->delay, after_ms);
    }
}
