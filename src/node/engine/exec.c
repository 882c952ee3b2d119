/* A client's command, on its way from the control loop to the keeper and back. */
#include "base/alloc.h"
#include "node/engine/state.h"
#include "node/spec/strings.h"

struct engine_exec {
    struct list link;
    struct engine *engine;
    char *uid, *container;
    struct strings args;
    bool terminal;
    command_started_fn *started;
    void *arg;
    int fds[COMMAND_STREAMS];
    struct err failure;
};

static void tell_started(void *arg)
{
    struct engine_exec *exec = arg;
    bool failed = exec->failure.code;
    exec->started(exec->arg, failed ? NULL : exec->fds, failed ? &exec->failure : NULL);
    err_fini(&exec->failure);
    strings_fini(&exec->args);
    free(exec->container);
    free(exec->uid);
    free(exec);
}

static void answer(struct engine_exec *exec)
{
    list_remove(&exec->link);
    mailbox_post(exec->engine->events.mailbox, tell_started, exec);
}

static void on_started(void *arg, const int *fds, const struct err *failure)
{
    struct engine_exec *exec = arg;
    if (failure)
        err_set(&exec->failure, failure->code, "%s", failure->message);
    else
        memcpy(exec->fds, fds, sizeof exec->fds);
    answer(exec);
}

static void start(void *arg)
{
    struct engine_exec *exec = arg;
    const struct pod *pod = map_get(&exec->engine->pods, exec->uid);
    const struct command_spec spec = {exec->container, strings_list(&exec->args), exec->terminal};
    list_push_back(&exec->engine->execs, &exec->link);
    if (pod && pod->nap.frozen) {
        err_set(&exec->failure, ERR_CONFLICT,
                "the pod is frozen: a request to its Service thaws it");
        answer(exec);
    } else if (pod && pod->sandbox) {
        keeper_session_start(pod->sandbox, &spec, on_started, exec);
    } else {
        err_set(&exec->failure, ERR_NOT_FOUND, "container %s is not running", exec->container);
        answer(exec);
    }
}

void engine_exec(struct engine *engine, const char *uid, const struct command_spec *spec,
                 command_started_fn *started, void *arg)
{
    struct engine_exec *exec = xmalloc(sizeof *exec);
    *exec = (struct engine_exec){.engine = engine,
                                 .uid = xstrdup(uid),
                                 .container = xstrdup(spec->container),
                                 .terminal = spec->terminal,
                                 .started = started,
                                 .arg = arg};
    for (const char *const *word = spec->args; *word; word++)
        strings_add(&exec->args, xstrdup(*word));
    mailbox_post(engine->thread.mailbox, start, exec);
}

void execs_abandon(struct engine *engine)
{
    list_foreach(exec, &engine->execs, struct engine_exec, link) {
        err_set(&exec->failure, ERR_UNAVAILABLE, "knap is stopping");
        answer(exec);
    }
}
