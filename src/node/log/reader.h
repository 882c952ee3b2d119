/* reader.h: reads the log of one run of a container as `kubectl logs` wants it, in bounded memory,
 * across rotation. It is the struct node_log of node.h. */
#pragma once

#include <uv.h>

#include "base/list.h"
#include "node/node.h"

struct log_source {
    const char *path;     /* as keeper_log_path gives it, or NULL for: */
    struct slice records; /* the log itself; copied */
    bool growing;         /* the run has not ended */

    /* For log_readers_finish. */
    struct list *readers;
    const char *pod_uid, *container;
    int64_t run;
};

struct node_log *log_reader_open(uv_loop_t *loop, const struct log_source *source,
                                 const struct node_log_query *query, void (*on_more)(void *),
                                 void *arg, struct err *err);

/* The runs of that container before `next_run` have ended, so their readers stop following. A NULL
 * container means each of the pod's. */
void log_readers_finish(struct list *readers, const char *pod_uid, const char *container,
                        int64_t next_run);
