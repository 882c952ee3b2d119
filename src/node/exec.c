/* Starts a client's command. The engine's answer always comes, so it is what frees the ticket. */
#include <unistd.h>

#include "api/object.h"
#include "base/alloc.h"
#include "node/control.h"

struct node_exec {
    command_started_fn *started; /* NULL once it is cancelled */
    void *arg;
};

static void on_started(void *arg, const int *fds, const struct err *failure)
{
    scoped(free_drop) struct node_exec *exec = arg;
    if (exec->started)
        exec->started(exec->arg, fds, failure);
    else
        for (int i = 0; fds && i < COMMAND_STREAMS; i++)
            close(fds[i]);
}

struct node_exec *node_exec_start(struct node *node, const json_t *pod,
                                  const struct command_spec *spec, command_started_fn *started,
                                  void *arg, struct err *err)
{
    struct command_spec chosen = *spec;
    chosen.container = pods_choose_container(pod, spec->container, err);
    if (!chosen.container)
        return NULL;
    struct node_exec *exec = xmalloc(sizeof *exec);
    *exec = (struct node_exec){started, arg};
    engine_exec(node->engine, obj_uid(pod), &chosen, on_started, exec);
    return exec;
}

void node_exec_cancel(struct node_exec *exec)
{
    exec->started = NULL;
}
