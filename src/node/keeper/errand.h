/* errand.h: the keeper's children.
 *
 * The keeper has one thread, which must not wait for the kernel's slow paths or for the disk. What
 * may be slow runs in a forked child, an errand, which sees the keeper's memory as it was at the
 * fork and may enter namespaces freely. The keeper also reaps every orphan below it, which is how
 * it becomes the parent of the containers. */
#pragma once

#include <uv.h>

#include "base/err.h"
#include "base/list.h"
#include "node/keeper/wire.h"

struct errand;

struct reaper {
    uv_poll_t poll;
    int signals;
    struct list watches, errands;
    bool closing;
};

/* Waits for one child. Start from {0}; pid is 0 whenever it does not wait. */
struct reaper_watch {
    struct list link;
    pid_t pid;
    void (*exited)(struct reaper_watch *watch, int status);
};

struct errand_end {
    const struct err *failure; /* NULL on success */
    struct wire *result;
    struct slice orphans;
};

struct errand_spec {
    /* Runs in the child. It may write to `result` what little it has to hand back, or exec. */
    bool (*work)(void *arg, struct wire *result, struct err *err);
    /* Runs in the keeper, never inline, once the child has ended. May be NULL. */
    void (*done)(void *arg, const struct errand_end *end);
    void *arg;
    void *work_arg;  /* if set, `work` gets it instead. The child has a copy, so it need not last */
    const int *keep; /* the descriptors that stay open in the child, besides 0 to 2 */
    size_t keep_count;
    bool leaves_orphan; /* `done` will ask errand_saw_exit */
};

bool reaper_init(struct reaper *reaper, uv_loop_t *loop, struct err *err);
/* Lets the loop end once no errand and no watch is left. */
void reaper_close_when_idle(struct reaper *reaper);

void reaper_watch(struct reaper *reaper, struct reaper_watch *watch, pid_t pid,
                  void (*exited)(struct reaper_watch *, int status));

/* A failure to fork is reported through `done`. */
struct errand *errand_start(struct reaper *reaper, const struct errand_spec *spec);

/* Kills the child. `done` still runs. */
void errand_kill(struct errand *errand);

/* Whether the orphan `pid`, which nobody watched, ended while the errand ran. */
bool errand_saw_exit(const struct errand_end *end, pid_t pid, int *status);

/* Blocks until the work is done; for start-up and shutdown. The child's memory is given back, which
 * the keeper's own would not be. */
bool errand_run(const struct errand_spec *spec, struct wire *result, struct err *err);

/* Closes every descriptor above 2 that is not listed. */
void close_other_fds(const int *keep, size_t count);
