/* op.h: runs the blocking steps of operations on threads, and hands the results to their loops.
 *
 * Each kind of work has a lane with its own share of threads, so that a pull of many minutes delays
 * no lookup and no resolve. Within a lane only so many operations with one key run at once: a dead
 * registry cannot take all of its threads, nor can many requests for one image. A thread lives only
 * while it has work. */
#pragma once

#include "base/list.h"
#include "image/cutoff.h"
#include "image/image.h"

enum lane {
    LANE_LOCAL,   /* reads the store */
    LANE_RESOLVE, /* asks a registry; keyed by the registry */
    LANE_PULL,    /* downloads; keyed by the image */
    LANE_IMPORT,
    LANE_REMOVE,
    LANE_COUNT,
    LANE_DONE = LANE_COUNT,
};

struct op_type {
    /* On a thread. Returns the lane of the next step, for which it may set `key`, or LANE_DONE. */
    enum lane (*step)(struct image_op *op);
    /* On the loop, unless cancelled. `err` is NULL on success. */
    void (*deliver)(struct image_op *op, const struct err *err);
    /* On any thread, and perhaps after the store is closed. Frees what `op` is a member of. */
    void (*destroy)(struct image_op *op);
};

struct image_op {
    /* For the steps. */
    enum lane lane;
    const char *key; /* may be NULL; the text must last as long as the operation */
    struct cutoff cutoff;
    struct tally tally;
    struct err err;

    const struct op_type *type;
    struct op_runner *runner;
    const char *running_key;
    struct list link;
    uv_async_t finished;
    bool running, cancelled; /* under the runner's lock */
    _Atomic int refs;        /* the loop's and the runner's */
};

struct op_runner *op_runner_new(void);
/* Waits for the threads, whose operations must have been cancelled. Takes NULL. */
void op_runner_free(struct op_runner *runner);

/* `op` is zeroed but for `lane` and `key`. A `timeout_ms` of 0 is none. Returns `op`. */
struct image_op *op_start(struct op_runner *runner, uv_loop_t *loop, struct image_op *op,
                          const struct op_type *type, int64_t timeout_ms);
