/* The keeper carries none of a session's bytes: it hands the server the far ends of the streams.
 * It makes those itself, because crun gives a command's streams to the container's user, and would
 * do so with any file that the server passed in. */
#include "node/keeper/session.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/fd_watch.h"
#include "base/file.h"
#include "node/keeper/crun.h"
#include "node/keeper/exec.h"

enum {
    MAX_PER_POD = 32 /* fewer than all commands, so that probes always find room */
};

struct session {
    struct kept_pod *pod;
    uint64_t call;
    char *dir;
    int near[COMMAND_STREAMS], far[COMMAND_STREAMS];
    char *console_path; /* where crun delivers a terminal's master; NULL without a terminal */
    int console;
    struct fd_watch *exit;
    struct delay *deadline;
    struct errand *launcher;
    struct reaper_watch process;
};

static void session_free(struct session *session)
{
    scoped(err_fini) struct err ignored = {0};
    for (int i = 0; i < COMMAND_STREAMS; i++) {
        fd_drop(&session->near[i]);
        fd_drop(&session->far[i]);
    }
    fd_drop(&session->console);
    if (session->console_path)
        unlink(session->console_path);
    dir_remove(AT_FDCWD, session->dir, &ignored);
    fd_watch_close(session->exit);
    delay_free(session->deadline);
    free(session->console_path);
    free(session->dir);
    free(session);
}

static void finish(struct session *session)
{
    struct kept_pod *pod = session->pod;
    session_free(session);
    pod->sessions--;
    pod->execs--;
    kept_pod_advance(pod);
}

static void on_ended(struct reaper_watch *watch, int status)
{
    struct session *session = container_of(watch, struct session, process);
    unsigned char code = crun_exit_code(status);
    send(fd_watch_fd(session->exit), &code, 1, MSG_NOSIGNAL);
    finish(session);
}

static void on_hang_up(void *arg)
{
    struct session *session = arg;
    fd_watch_want(session->exit, 0);
    kept_exec_signal(session->process.pid, SIGHUP);
}

static void on_deadline(void *arg)
{
    struct session *session = arg;
    errand_kill(session->launcher);
}

static bool make_pipe(int *read_end, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    *read_end = ends[0];
    *write_end = ends[1];
    return true;
}

static bool make_streams(struct session *session, struct err *err)
{
    int *near = session->near, *far = session->far, pair[2];
    if (!make_pipe(&near[COMMAND_INPUT], &far[COMMAND_INPUT]) ||
        !make_pipe(&far[COMMAND_OUTPUT], &near[COMMAND_OUTPUT]) ||
        !make_pipe(&far[COMMAND_ERRORS], &near[COMMAND_ERRORS]) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return err_errno(err, "cannot make the command's streams");
    far[COMMAND_EXIT] = pair[0];
    session->exit = fd_watch_new(&session->pod->keep->loop, pair[1], on_hang_up, session);
    return true;
}

/* Not in the session's folder, whose path may be too long for a socket. */
static bool open_console(struct session *session, uint64_t serial, struct err *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "run/console-%" PRIu64, serial);
    session->console_path = xstrdup(address.sun_path);
    session->console = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return (session->console >= 0 &&
            bind(session->console, (struct sockaddr *)&address, sizeof address) == 0 &&
            listen(session->console, 1) == 0) ||
           err_errno(err, "cannot make a socket for the terminal");
}

static int receive_fd(int socket)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_LEN(sizeof(int))];
    } control;
    char byte;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control.bytes};
    int fd = -1;
    if (recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) > 0 &&
        message.msg_controllen >= sizeof control.bytes && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}

/* crun has ended, so the master waits in the socket. It comes from the container's own /dev, where
 * anything may lie. */
static bool take_terminal(struct session *session, struct err *err)
{
    scoped(fd_drop) int peer = accept4(session->console, NULL, NULL, SOCK_CLOEXEC);
    scoped(fd_drop) int master = receive_fd(peer);
    unsigned number;
    if (ioctl(master, TIOCGPTN, &number) < 0)
        return err_set(err, ERR_SYSTEM, "the container gave no terminal; try without -t");
    return (dup3(master, session->far[COMMAND_INPUT], O_CLOEXEC) >= 0 &&
            dup3(master, session->far[COMMAND_OUTPUT], O_CLOEXEC) >= 0) ||
           err_errno(err, "cannot pass the terminal on");
}

static void on_launched(void *arg, const struct errand_end *end)
{
    struct session *session = arg;
    struct keep *keep = session->pod->keep;
    scoped(err_fini) struct err err = {0};
    delay_stop(session->deadline);
    pid_t pid = crun_outcome(session->dir, end, &err);
    if (pid && (!session->console_path || take_terminal(session, &err))) {
        keep_send_fds(keep, &(struct keeper_answer){.call = session->call}, session->far,
                      COMMAND_STREAMS);
    } else {
        keep_answer(keep, session->call, &err);
    }

    int status;
    if (!pid) {
        finish(session);
    } else if (errand_saw_exit(end, pid, &status)) {
        on_ended(&session->process, status);
    } else {
        reaper_watch(&keep->reaper, &session->process, pid, on_ended);
        fd_watch_want(session->exit, UV_READABLE);
        if (err.code)
            kept_exec_signal(pid, SIGKILL);
    }
}

bool kept_session_start(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    const struct keeper_request *request = &order->request;
    const struct kept_container *container = kept_exec_target(pod, request->name, err);
    if (!container)
        return false;
    if (pod->sessions >= MAX_PER_POD)
        return err_set(err, ERR_UNAVAILABLE, "%d sessions run in the pod already; end one",
                       MAX_PER_POD);

    uint64_t serial = ++pod->keep->last_serial;
    struct session *session = xmalloc(sizeof *session);
    *session = (struct session){.pod = pod,
                                .call = request->call,
                                .dir = xasprintf("%s/%" PRIu64, pod->run_dir, serial),
                                .console = -1};
    for (int i = 0; i < COMMAND_STREAMS; i++)
        session->near[i] = session->far[i] = -1;
    if (!make_streams(session, err) || (request->number && !open_console(session, serial, err))) {
        session_free(session);
        return false;
    }
    pod->sessions++;
    pod->execs++;
    session->deadline = delay_new(&pod->keep->loop, on_deadline, session);
    delay_start(session->deadline, EXEC_LAUNCH_PATIENCE_MS);

    struct launch launch = {
        .container = container,
        .output = {session->near[COMMAND_OUTPUT], session->near[COMMAND_ERRORS]},
        .args = request->list,
        .dir = session->dir,
        .input = &session->near[COMMAND_INPUT],
        .console = session->console_path,
    };
    session->launcher = kept_exec_launch(&launch, on_launched, session);
    for (int i = 0; i < COMMAND_STREAMS; i++)
        fd_drop(&session->near[i]);
    return true;
}
