#include "node/keeper/door.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/file.h"
#include "base/log.h"
#include "node/keeper/conduit.h"
#include "node/keeper/ledger.h"
#include "node/net/socket.h"

enum {
    /* Ample for a service manager, and short for the clients that wait at the listeners. */
    ORPHAN_PATIENCE_MS = 2 * 60 * 1000,
    /* Pods are adopted on a thread of their own, so a start can fail just after it is ready. */
    PROBATION_MS = 5 * 1000,
};

struct door {
    struct acceptor *acceptor;
    struct fd_watch *signals;
    struct delay *patience;
    struct conduit *control;
    char *binary;     /* as the server named it while it still had its privileges */
    bool terminated;  /* TERM has come, so the keeper does not outlast its server */
    int64_t ready_ms; /* when this server published the kubeconfig, which ends its start; or 0 */
    int64_t wait_ends_ms; /* 0 until a server that was ready is gone */
};

static void on_patience_ended(void *arg)
{
    log_warn("keeper", "no working server has come in time: stopping the pods");
    keep_stop(arg);
}

static void on_server_gone(void *arg)
{
    struct keep *keep = arg;
    struct door *door = keep->door;
    conduit_close(take(door->control));
    free(take(door->binary));
    if (door->terminated) {
        keep_stop(keep);
        return;
    }
    /* Servers that fail as they start, again and again, must not keep clients waiting for good. */
    int64_t now_ms = clock_mono_ms();
    if (door->ready_ms && (!door->wait_ends_ms || now_ms - door->ready_ms >= PROBATION_MS))
        door->wait_ends_ms = now_ms + ORPHAN_PATIENCE_MS;
    door->ready_ms = 0;
    int64_t left_ms = door->wait_ends_ms - now_ms;
    if (left_ms <= 0) {
        on_patience_ended(keep);
        return;
    }
    log_warn("keeper",
             "the server is gone. Its pods run on for %d s: start knap serve to adopt them, or "
             "stop them with `kill %d`",
             (int)(left_ms / 1000), getpid());
    delay_start(door->patience, left_ms);
}

/* A service manager may signal every process, and the server must be free to drain first. */
static void on_terminated(void *arg)
{
    struct keep *keep = arg;
    struct signalfd_siginfo info;
    if (read(fd_watch_fd(keep->door->signals), &info, sizeof info) < 0)
        return;
    keep->door->terminated = true;
    if (!keep->door->control)
        keep_stop(keep);
}

static void add_copy(struct wire *message, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0) /* the server counts them */
        wire_add_fd(message, copy);
}

static bool greet(struct keep *keep, const char *binary, struct wire *message, struct err *err)
{
    int pair[2];
    scoped(fd_drop) int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    if (self < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return err_errno(err, "the keeper cannot greet the server");
    keep->door->binary = keep->door->binary ?: xstrdup(binary ?: "");
    keep_take_requests(keep, pair[0]);
    ledger_survey(keep);

    wire_error(message, &(struct err){0});
    buf_add_slice(&message->body, buf_slice(&keep->greeting.body));
    wire_add_fd(message, pair[1]);
    add_copy(message, self);
    for (int i = 0; i < BRIDGE_SERVICES; i++)
        add_copy(message, keep->bridge.sockets[i].fd);
    for (int i = 0; i < KEEPER_LISTENERS; i++)
        if (keep->listeners[i] >= 0)
            add_copy(message, keep->listeners[i]);
    if (keep->rootless.active)
        add_copy(message, keep->rootless.feed);
    return true;
}

/* The server cannot see every path, and may not name another than this. */
static bool open_binary(const struct door *door, struct wire *message, struct err *err)
{
    int fd = open(door->binary ?: "", O_PATH | O_CLOEXEC);
    struct stat st;
    if (fd < 0)
        return err_errno(err, "cannot open %s", door->binary ?: "the binary");
    if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode)) {
        close(fd);
        return err_set(err, ERR_INVALID, "%s is no file", door->binary);
    }
    wire_error(message, &(struct err){0});
    wire_add_fd(message, fd);
    return true;
}

static void publish(struct keep *keep, struct slice kubeconfig, struct err *err)
{
    if (layout_write_kubeconfig(keep->layout, kubeconfig, err) && !keep->door->ready_ms)
        keep->door->ready_ms = clock_mono_ms();
}

/* Each answer is a verdict, and then whatever the verb gives. */
static void on_control(void *arg, struct wire *message)
{
    struct keep *keep = arg;
    struct keep_order order;
    const struct keeper_request *request = &order.request;
    scoped(err_fini) struct err err = {0};
    scoped(wire_fini) struct wire answer = {0};
    bool valid = keep_order_read(&order, message, &err);
    if (valid && request->verb == KEEPER_PUBLISH)
        publish(keep, request->data, &err);
    else if (valid && request->verb == KEEPER_ATTACH)
        greet(keep, request->name, &answer, &err);
    else if (valid && request->verb == KEEPER_OPEN_BINARY)
        open_binary(keep->door, &answer, &err);
    if (!answer.body.len)
        wire_error(&answer, &err);
    conduit_send(keep->door->control, &answer);
    if (valid && request->verb == KEEPER_STOP)
        keep_stop(keep);
    wire_fini(&order.message);
}

static void admit(struct keep *keep, int control)
{
    static const struct conduit_events events = {on_control, on_server_gone, true};
    keep->door->control = conduit_open(&keep->loop, control, &events, keep);
    delay_stop(keep->door->patience);
}

/* One that comes before the last one's end has been noticed tries again. */
static void on_connection(void *arg, int fd)
{
    struct keep *keep = arg;
    if (keep->door->control) {
        close(fd);
        return;
    }
    admit(keep, fd);
    scoped(wire_fini) struct wire message = {0};
    wire_hello(&message, &(struct keeper_hello){KEEPER_PROTOCOL, keep->settings});
    conduit_send(keep->door->control, &message);
}

static int listen_for_servers(struct err *err)
{
    const struct sockaddr_un address = {AF_UNIX, DOOR_SOCKET};
    scoped(fd_drop) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlink(DOOR_SOCKET);
    if (fd >= 0 && bind(fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
        chmod(DOOR_SOCKET, 0600) == 0 && listen(fd, 4) == 0)
        return take_fd(fd);
    err_errno(err, "cannot make the keeper's socket in the data folder");
    return -1;
}

bool door_open(struct keep *keep, int control, struct err *err)
{
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    scoped(fd_drop) int signals = signalfd(-1, &term, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signals < 0)
        return err_errno(err, "the keeper cannot watch for signals");
    int listener = listen_for_servers(err);
    if (listener < 0)
        return false;
    struct door *door = keep->door = xcalloc(1, sizeof *door);
    door->acceptor = acceptor_new(&keep->loop, listener, on_connection, keep);
    door->signals = fd_watch_new(&keep->loop, take_fd(signals), on_terminated, keep);
    fd_watch_want(door->signals, UV_READABLE);
    door->patience = delay_new(&keep->loop, on_patience_ended, keep);
    admit(keep, control);
    return true;
}

void door_close(struct keep *keep)
{
    struct door *door = take(keep->door);
    unlink(DOOR_SOCKET);
    acceptor_free(door->acceptor);
    fd_watch_close(door->signals);
    delay_free(door->patience);
    conduit_close(door->control);
    free(door->binary);
    free(door);
}
