#include "node/keeper/errand.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/file.h"
#include "node/keeper/protocol.h"

struct orphan {
    pid_t pid;
    int status;
};

struct errand {
    struct list link;
    struct reaper_watch watch;
    struct reaper *reaper;
    struct errand_spec spec;
    int socket;
    struct err failure;
    struct buf orphans;
    struct delay *not_forked;
};

void close_other_fds(const int *keep, size_t count)
{
    for (unsigned from = STDERR_FILENO + 1;;) {
        unsigned next = UINT_MAX;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= (int)from)
                next = MIN(next, (unsigned)keep[i]);
        if (next > from)
            close_range(from, next - 1, 0);
        if (next == UINT_MAX)
            return;
        from = next + 1;
    }
}

/* The child sends a verdict and then its result. They are small, so the socket holds both. */
__attribute__((noreturn)) static void be_child(const struct errand_spec *spec, int socket)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int *keep = xcalloc(spec->keep_count + 1, sizeof *keep);
    for (size_t i = 0; i < spec->keep_count; i++)
        keep[i] = spec->keep[i];
    keep[spec->keep_count] = socket;
    close_other_fds(keep, spec->keep_count + 1);

    struct wire verdict = {0}, result = {0};
    struct err err = {0};
    if (spec->work(spec->work_arg ?: spec->arg, &result, &err))
        err_fini(&err);
    else if (strlen(err.message) > 4096)
        err.message[4096] = '\0';
    wire_error(&verdict, &err);
    _exit(wire_send(&verdict, socket) == WIRE_DONE && wire_send(&result, socket) == WIRE_DONE ? 0
                                                                                              : 1);
}

static pid_t fork_child(const struct errand_spec *spec, int *socket, struct err *err)
{
    int pair[2] = {-1, -1};
    pid_t pid = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) == 0)
        pid = fork();
    if (pid == 0)
        be_child(spec, pair[1]);
    if (pid < 0)
        err_errno(err, "the keeper cannot start a process");
    fd_drop(&pair[1]);
    *socket = pair[0];
    return pid;
}

/* A child that has become another program sends nothing, and its status is the verdict. */
static bool collect(int socket, int status, struct wire *result, struct err *err)
{
    scoped(wire_fini) struct wire verdict = {0};
    if (wire_receive(&verdict, socket) == WIRE_DONE) {
        scoped(err_fini) struct err failure = {0};
        wire_error(&verdict, &failure);
        if (failure.code)
            return err_set(err, failure.code, "%s", failure.message);
        wire_receive(result, socket);
    }
    if (WIFSIGNALED(status))
        return err_set(err, ERR_UNAVAILABLE, "the keeper's helper was killed by signal %d",
                       WTERMSIG(status));
    return WEXITSTATUS(status) == 0 ||
           err_set(err, ERR_SYSTEM, "the keeper's helper ended with status %d",
                   WEXITSTATUS(status));
}

bool errand_run(const struct errand_spec *spec, struct wire *result, struct err *err)
{
    scoped(fd_drop) int socket = -1;
    int status;
    pid_t pid = fork_child(spec, &socket, err);
    if (pid < 0)
        return false;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return err_errno(err, "the keeper cannot wait for its helper");
    return collect(socket, status, result, err);
}

static void finish(struct errand *errand, struct wire *result)
{
    list_remove(&errand->link);
    fd_drop(&errand->socket);
    const struct errand_end end = {errand->failure.code ? &errand->failure : NULL, result,
                                   buf_slice(&errand->orphans)};
    if (errand->spec.done)
        errand->spec.done(errand->spec.arg, &end);
    wire_fini(result);
    err_fini(&errand->failure);
    buf_fini(&errand->orphans);
    delay_free(errand->not_forked);
    free(errand);
}

static void on_errand_exit(struct reaper_watch *watch, int status)
{
    struct errand *errand = container_of(watch, struct errand, watch);
    struct wire result = {0};
    collect(errand->socket, status, &result, &errand->failure);
    finish(errand, &result);
}

static void close_if_idle(struct reaper *reaper)
{
    if (!reaper->closing || reaper->signals < 0 || !list_empty(&reaper->errands) ||
        !list_empty(&reaper->watches))
        return;
    uv_close((uv_handle_t *)&reaper->poll, NULL);
    fd_drop(&reaper->signals);
}

static void on_not_forked(void *arg)
{
    struct errand *errand = arg;
    struct reaper *reaper = errand->reaper;
    finish(errand, &(struct wire){0});
    close_if_idle(reaper);
}

struct errand *errand_start(struct reaper *reaper, const struct errand_spec *spec)
{
    struct errand *errand = xcalloc(1, sizeof *errand);
    errand->reaper = reaper;
    errand->spec = *spec;
    list_push_back(&reaper->errands, &errand->link);
    pid_t pid = fork_child(spec, &errand->socket, &errand->failure);
    if (pid < 0) {
        errand->not_forked = delay_new(reaper->poll.loop, on_not_forked, errand);
        delay_start(errand->not_forked, 0);
    } else {
        reaper_watch(reaper, &errand->watch, pid, on_errand_exit);
    }
    return errand;
}

void errand_kill(struct errand *errand)
{
    if (errand->watch.pid)
        kill(errand->watch.pid, SIGKILL);
}

bool errand_saw_exit(const struct errand_end *end, pid_t pid, int *status)
{
    const struct orphan *orphans = (const void *)end->orphans.data;
    for (size_t i = 0; i < end->orphans.len / sizeof *orphans; i++) {
        if (orphans[i].pid == pid) {
            *status = orphans[i].status;
            return true;
        }
    }
    return false;
}

void reaper_watch(struct reaper *reaper, struct reaper_watch *watch, pid_t pid,
                  void (*exited)(struct reaper_watch *, int status))
{
    watch->pid = pid;
    watch->exited = exited;
    list_push_front(&reaper->watches, &watch->link);
}

static void reaped(struct reaper *reaper, pid_t pid, int status)
{
    list_foreach(watch, &reaper->watches, struct reaper_watch, link) {
        if (watch->pid == pid) {
            list_remove(&watch->link);
            watch->pid = 0;
            watch->exited(watch, status);
            return;
        }
    }
    const struct orphan orphan = {pid, status};
    list_foreach(errand, &reaper->errands, struct errand, link)
        if (errand->spec.leaves_orphan)
            buf_add(&errand->orphans, &orphan, sizeof orphan);
}

static void on_signal(uv_poll_t *poll, int status, int ready)
{
    (void)status, (void)ready;
    struct reaper *reaper = poll->data;
    struct signalfd_siginfo info;
    if (read(reaper->signals, &info, sizeof info) < 0)
        return;
    int exit_status;
    for (pid_t pid; (pid = waitpid(-1, &exit_status, WNOHANG)) > 0;)
        reaped(reaper, pid, exit_status);
    close_if_idle(reaper);
}

bool reaper_init(struct reaper *reaper, uv_loop_t *loop, struct err *err)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        (reaper->signals = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC)) < 0)
        return err_errno(err, "the keeper cannot watch its children");
    list_init(&reaper->watches);
    list_init(&reaper->errands);
    uv_poll_init(loop, &reaper->poll, reaper->signals);
    reaper->poll.data = reaper;
    uv_poll_start(&reaper->poll, UV_READABLE, on_signal);
    return true;
}

void reaper_close_when_idle(struct reaper *reaper)
{
    reaper->closing = true;
    close_if_idle(reaper);
}
