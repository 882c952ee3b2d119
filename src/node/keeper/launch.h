/* launch.h: the errands that start a process in a pod. Each becomes crun. */
#pragma once

#include "node/keeper/pod.h"

/* In the bundle. */
#define LAUNCH_TERMINATION_FILE "termination-log"

struct launch {
    const struct kept_container *container;
    int output[LOGFILE_STREAMS];
    const char *const *args; /* of an exec */
    const char *dir;         /* for the files of an exec */
    const int *input;        /* NULL: it is at its end */
    const char *console;     /* for an exec with a terminal: the socket that gets the master */
};

/* The command of the container that holds a pod's shared PID namespace and reaps its orphans. */
extern const char *const launch_pause_args[];

/* Makes the layer that lies below every image. It holds the usual mount points, which crun would
 * otherwise create on disk at every start. */
bool launch_make_skeleton(struct err *err);

/* `arg` is a struct launch. */
bool launch_container(void *arg, struct wire *result, struct err *err);
bool launch_exec(void *arg, struct wire *result, struct err *err);
