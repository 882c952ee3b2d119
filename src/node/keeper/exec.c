#include "node/keeper/exec.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/file.h"
#include "base/text.h"
#include "node/keeper/crun.h"

enum {
    MAX_OUTPUT = 10 * 1024,
    MAX_PER_POD = 64,
};

struct exec {
    struct kept_pod *pod;
    uint64_t call;
    int64_t timeout_ms;
    char *dir;
    uv_poll_t poll;
    int pipe;
    struct buf output;
    struct delay *deadline;
    struct errand *launcher;
    struct reaper_watch process;
    bool timed_out;
};

/* False once nothing more is there for now. */
static bool read_output(struct exec *exec)
{
    char bytes[16384];
    ssize_t size = read(exec->pipe, bytes, sizeof bytes);
    if (size > 0)
        buf_add(&exec->output, bytes, MIN((size_t)size, MAX_OUTPUT - exec->output.len));
    else if (size == 0 || errno != EAGAIN)
        uv_poll_stop(&exec->poll);
    return size > 0;
}

static void on_output(uv_poll_t *poll, int status, int ready)
{
    (void)status, (void)ready;
    read_output(poll->data);
}

static void on_closed(uv_handle_t *handle)
{
    struct exec *exec = handle->data;
    close(exec->pipe);
    buf_fini(&exec->output);
    free(exec->dir);
    free(exec);
}

static void finish(struct exec *exec)
{
    scoped(err_fini) struct err ignored = {0};
    dir_remove(AT_FDCWD, exec->dir, &ignored);
    delay_free(exec->deadline);
    uv_close((uv_handle_t *)&exec->poll, on_closed);
    exec->pod->execs--;
    kept_pod_advance(exec->pod);
}

static void on_ended(struct reaper_watch *watch, int status)
{
    struct exec *exec = container_of(watch, struct exec, process);
    while (exec->output.len < MAX_OUTPUT && read_output(exec))
        continue;
    scoped(free_drop) char *output = text_from_bytes(buf_slice(&exec->output));
    struct keeper_answer answer = {.call = exec->call,
                                   .number = crun_exit_code(status),
                                   .killed = exec->timed_out,
                                   .text = output};
    keep_send(exec->pod->keep, &answer, -1);
    finish(exec);
}

void kept_exec_signal(pid_t pid, int signal)
{
    pid_t group = getpgid(pid); /* crun gave it a session of its own */
    kill(group > 1 && group != getpgrp() ? -group : pid, signal);
}

static void on_deadline(void *arg)
{
    struct exec *exec = arg;
    exec->timed_out = true;
    if (exec->launcher)
        errand_kill(exec->launcher);
    else
        kept_exec_signal(exec->process.pid, SIGKILL);
}

static void on_launched(void *arg, const struct errand_end *end)
{
    struct exec *exec = arg;
    scoped(err_fini) struct err err = {0};
    exec->launcher = NULL;
    pid_t pid = crun_outcome(exec->dir, end, &err);
    int status;
    if (!pid) {
        keep_answer(exec->pod->keep, exec->call, &err);
        finish(exec);
    } else if (errand_saw_exit(end, pid, &status)) {
        on_ended(&exec->process, status);
    } else {
        reaper_watch(&exec->pod->keep->reaper, &exec->process, pid, on_ended);
        delay_start(exec->deadline, exec->timeout_ms);
    }
}

struct kept_container *kept_exec_target(struct kept_pod *pod, const char *name, struct err *err)
{
    struct kept_container *container = kept_container_find(pod, name);
    if (!container || container->state != KEPT_RUNNING)
        err_set(err, ERR_NOT_FOUND, "container %s is not running", name);
    else if (pod->execs >= MAX_PER_POD)
        err_set(err, ERR_UNAVAILABLE, "%d commands run in the pod already", MAX_PER_POD);
    else
        return container;
    return NULL;
}

struct errand *kept_exec_launch(struct launch *launch,
                                void (*done)(void *arg, const struct errand_end *end), void *arg)
{
    const struct kept_pod *pod = launch->container->pod;
    int fds[SANDBOX_FDS + 3] = {launch->output[0], launch->output[1],
                                launch->input ? *launch->input : launch->output[0]};
    memcpy(fds + 3, pod->sandbox->fds, sizeof pod->sandbox->fds);
    const struct errand_spec spec = {.work = launch_exec,
                                     .work_arg = launch,
                                     .done = done,
                                     .arg = arg,
                                     .keep = fds,
                                     .keep_count = countof(fds),
                                     .leaves_orphan = true};
    return errand_start(&pod->keep->reaper, &spec);
}

bool kept_exec_start(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    const struct keeper_request *request = &order->request;
    struct keep *keep = pod->keep;
    struct kept_container *container = kept_exec_target(pod, request->name, err);
    int ends[2];
    if (!container)
        return false;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_errno(err, "cannot make a pipe");

    struct exec *exec = xcalloc(1, sizeof *exec);
    exec->pod = pod;
    exec->call = request->call;
    exec->timeout_ms = request->number;
    exec->dir = xasprintf("%s/%" PRIu64, pod->run_dir, ++keep->last_serial);
    exec->pipe = ends[0];
    uv_poll_init(&keep->loop, &exec->poll, exec->pipe);
    exec->poll.data = exec;
    uv_poll_start(&exec->poll, UV_READABLE, on_output);
    exec->deadline = delay_new(&keep->loop, on_deadline, exec);
    delay_start(exec->deadline, EXEC_LAUNCH_PATIENCE_MS);
    pod->execs++;

    struct launch launch = {.container = container,
                            .output = {ends[1], ends[1]},
                            .args = request->list,
                            .dir = exec->dir};
    exec->launcher = kept_exec_launch(&launch, on_launched, exec);
    close(ends[1]);
    return true;
}
