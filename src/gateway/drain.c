#include "gateway/drain.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/delay.h"

struct tally {
    struct drain *drain;
    _Atomic unsigned left; /* workers that have not finished this stage */
};

struct drain {
    uv_async_t progress;
    struct delay *deadline;
    struct worker *const *workers;
    unsigned count;
    enum worker_stage stage;
    struct tally tallies[WORKER_STAGES];
    void (*done)(void *);
    void *arg;
};

static void on_worker_done(void *arg)
{
    struct tally *tally = arg;
    if (--tally->left == 0)
        uv_async_send(&tally->drain->progress);
}

static void begin(struct drain *drain, enum worker_stage stage)
{
    drain->stage = stage;
    drain->tallies[stage].drain = drain;
    drain->tallies[stage].left = drain->count;
    for (unsigned i = 0; i < drain->count; i++)
        worker_wind_down(drain->workers[i], stage, on_worker_done, &drain->tallies[stage]);
}

static void on_progress(uv_async_t *handle)
{
    struct drain *drain = handle->data;
    if (!drain->done || drain->tallies[drain->stage].left)
        return;
    if (drain->stage < WORKER_DRAIN_PEERS) {
        begin(drain, drain->stage + 1);
        return;
    }
    delay_stop(drain->deadline);
    take(drain->done)(drain->arg);
}

static void on_deadline(void *arg)
{
    begin(arg, WORKER_CUT);
}

struct drain *drain_new(uv_loop_t *loop, struct worker *const *workers, unsigned count,
                        int64_t within_ms, void (*done)(void *), void *arg)
{
    struct drain *drain = xmalloc(sizeof *drain);
    *drain = (struct drain){.workers = workers, .count = count, .done = done, .arg = arg};
    uv_async_init(loop, &drain->progress, on_progress);
    drain->progress.data = drain;
    drain->deadline = delay_new(loop, on_deadline, drain);
    delay_start(drain->deadline, within_ms);
    begin(drain, WORKER_DRAIN_PUBLIC);
    return drain;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void drain_free(struct drain *drain)
{
    if (!drain)
        return;
    delay_free(drain->deadline);
    uv_close((uv_handle_t *)&drain->progress, on_closed);
}
