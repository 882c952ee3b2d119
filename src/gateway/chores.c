#include "gateway/chores.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"

struct chore {
    struct list link;
    struct delay *delay;
    struct queue *queue;
    struct pod *pod; /* NULL for a reminder */
};

static void run(void *arg)
{
    struct chore *chore = arg;
    if (chore->pod)
        queue_pod_rouse(chore->queue, chore->pod);
    else
        queue_remind(chore->queue, clock_mono_ns() / 1000);
    list_remove(&chore->link);
    delay_free(chore->delay);
    queue_unref(chore->queue);
    free(chore);
}

static void add(struct chores *chores, struct queue *queue, struct pod *pod, int64_t after_ms)
{
    struct chore *chore = xmalloc(sizeof *chore);
    *chore = (struct chore){
        .delay = delay_new(chores->loop, run, chore),
        .queue = queue_ref(queue),
        .pod = pod,
    };
    list_push_back(&chores->pending, &chore->link);
    delay_start(chore->delay, after_ms);
}

void chores_remind(struct chores *chores, struct queue *queue)
{
    add(chores, queue, NULL, QUEUE_NOTICE_MS);
}

void chores_rouse(struct chores *chores, struct queue *queue, struct pod *pod)
{
    add(chores, queue, pod, QUEUE_REST_MS);
}

void chores_init(struct chores *chores, uv_loop_t *loop)
{
    chores->loop = loop;
    list_init(&chores->pending);
}

void chores_fini(struct chores *chores)
{
    list_foreach(chore, &chores->pending, struct chore, link)
        run(chore);
}
