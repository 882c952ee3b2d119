/* chores.h: the calls that a queue asks a loop to make a little later. For that loop's thread. */
#pragma once

#include <uv.h>

#include "base/list.h"
#include "gateway/queue.h"

struct chores {
    uv_loop_t *loop;
    struct list pending;
};

void chores_init(struct chores *chores, uv_loop_t *loop);
/* Does those that are pending now. */
void chores_fini(struct chores *chores);

/* queue_remind, queue_pod_rouse and queue_owner_rouse, each after its time. */
void chores_remind(struct chores *chores, struct queue *queue);
void chores_rouse(struct chores *chores, struct queue *queue, struct pod *pod);
void chores_rouse_owner(struct chores *chores, struct queue *queue);
