#include "gateway/chores.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "gateway/ownership.h"

enum chore_kind {
    CHORE_REMIND,
    CHORE_ROUSE_POD,
    CHORE_ROUSE_OWNER,
};

struct chore {
    struct list link;
    struct delay *delay;
    struct queue *queue;
    enum chore_kind kind;
    struct pod *pod;
};

static void run(void *arg)
{
    struct chore *chore = arg;
    if (chore->kind == CHORE_ROUSE_POD)
        queue_pod_rouse(chore->queue, chore->pod);
    else if (chore->kind == CHORE_ROUSE_OWNER)
        queue_owner_rouse(chore->queue);
    else
        queue_remind(chore->queue, clock_mono_ns() / 1000);
    list_remove(&chore->link);
    delay_free(chore->delay);
    queue_unref(chore->queue);
    free(chore);
}

static void add(struct chores *chores, enum chore_kind kind, struct queue *queue, struct pod *pod)
{
    struct chore *chore = xmalloc(sizeof *chore);
    *chore = (struct chore){
        .delay = delay_new(chores->loop, run, chore),
        .queue = queue_ref(queue),
        .kind = kind,
        .pod = pod,
    };
    list_push_back(&chores->pending, &chore->link);
    delay_start(chore->delay, kind == CHORE_REMIND ? QUEUE_NOTICE_MS : QUEUE_REST_MS);
}

void chores_remind(struct chores *chores, struct queue *queue)
{
    add(chores, CHORE_REMIND, queue, NULL);
}

void chores_rouse(struct chores *chores, struct queue *queue, struct pod *pod)
{
    add(chores, CHORE_ROUSE_POD, queue, pod);
}

void chores_rouse_owner(struct chores *chores, struct queue *queue)
{
    add(chores, CHORE_ROUSE_OWNER, queue, NULL);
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
