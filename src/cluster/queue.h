/* queue.h: a work queue of keys, without duplicates. Private to this folder.
 *
 * Work runs in short slices of the loop. A key takes memory only while it is queued, delayed or
 * failing. */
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

struct queue *queue_new(struct cluster *cluster, queue_work_fn *work, void *arg);
void queue_free(struct queue *queue);

/* A key that is queued already keeps its place, unless this priority is higher. */
void queue_add(struct queue *queue, const char *key, enum queue_priority priority);
