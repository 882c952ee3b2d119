/* queue.h: work queues of keys, without duplicates. Private to this folder.
 *
 * The queues of a cluster share short slices of the loop. Among work of one priority the lowest
 * queue goes first, except that sweeps take turns; and none waits for ever. A key takes memory only
 * while it is queued, delayed or failing. */
#pragma once

#include "cluster/cluster.h"

enum queue_priority {
    QUEUE_URGENT, /* a request waits for it */
    QUEUE_NORMAL, /* something changed */
    QUEUE_SWEEP,  /* nothing is known to have changed */
    QUEUE_PRIORITIES,
};

struct queue_outcome {
    bool failed;      /* try again after a back-off */
    int64_t again_ms; /* if positive, run again after this long at the latest */
};

/* `failures` counts the runs of this key that have failed in a row. */
typedef struct queue_outcome queue_work_fn(void *arg, const char *key, unsigned failures);

/* One for each cluster. Free its queues first. */
struct scheduler *scheduler_new(struct cluster *cluster);
void scheduler_free(struct scheduler *scheduler);

struct queue *queue_new(struct cluster *cluster, unsigned height, queue_work_fn *work, void *arg);
void queue_free(struct queue *queue);

/* A key that is queued already keeps its place, unless this priority is higher. */
void queue_add(struct queue *queue, const char *key, enum queue_priority priority);
