/* deadline.h: the time limits of all requests on one loop, on one timer.
 *
 * Setting a deadline is a store, unless it is the earliest. The timer is not moved when a request
 * ends: it goes off, finds nothing due, and is set for the earliest that is left, if any. */
#pragma once

#include <uv.h>

#include "base/list.h"

#define DEADLINE_NEVER INT64_MAX

struct deadline {
    struct list link;
    int64_t at_ms; /* on the loop's clock */
};

struct deadlines {
    uv_loop_t *loop;
    void (*expire)(struct deadline *); /* must remove it, and no other */
    struct delay *delay;
    int64_t earliest_ms; /* no deadline is before this */
    struct list all;
};

void deadlines_init(struct deadlines *set, uv_loop_t *loop, void (*expire)(struct deadline *));
void deadlines_fini(struct deadlines *set);

/* It starts as never. list_remove on its link takes it out. */
void deadline_add(struct deadlines *set, struct deadline *deadline);

/* From now. Zero is never. */
void deadline_set(struct deadlines *set, struct deadline *deadline, uint32_t after_s);
