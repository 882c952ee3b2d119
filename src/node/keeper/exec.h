/* exec.h: a command inside a running container, with bounded output and time. */
#pragma once

#include "node/keeper/launch.h"

bool kept_exec_start(struct kept_pod *pod, struct keep_order *order, struct err *err);

/* What sessions share with it. */

enum {
    EXEC_LAUNCH_PATIENCE_MS = 30000
};

/* The container, if it runs and the pod has room for one more command. */
struct kept_container *kept_exec_target(struct kept_pod *pod, const char *name, struct err *err);
struct errand *kept_exec_launch(struct launch *launch,
                                void (*done)(void *arg, const struct errand_end *end), void *arg);
/* Signals the command's process group. */
void kept_exec_signal(pid_t pid, int signal);
