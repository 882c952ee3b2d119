#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/alloc.h"
#include "http/group.h"
#include "http/protocol.h"
#include "http/tls_session.h"

enum {
    HEAD_TIMEOUT_MS = 30 * 1000,
    IDLE_TIMEOUT_MS = 5 * 60 * 1000,
    STALL_TIMEOUT_MS = 5 * 60 * 1000,
    ACCEPTS_PER_TURN = 32,
    ACCEPT_PAUSE_MS = 50,
};

/* The start of HTTP/2's connection preface, which no valid HTTP/1 request shares. */
#define H2_PREFACE "PRI * HTTP/2.0\r\n"

struct http_server {
    struct server_side side;
    struct http_loop *loop;
    struct member *member;
    struct list conns;

    int fd; /* -1 once it has stopped accepting */
    uv_poll_t *poll;
    struct delay *accept_pause;

    struct task drained;
    void (*on_drained)(void *arg);
    void *drained_arg;
};

static void on_tls_opened(struct conn *conn)
{
    (tls_session_chose_h2(conn->tls) ? h2_serve : h1_serve)(conn);
}

static size_t on_first_input(struct conn *conn, struct slice input)
{
    if (slice_has_prefix(input, SLICE(H2_PREFACE)))
        h2_serve(conn);
    else if (slice_has_prefix(SLICE(H2_PREFACE), input))
        return 0;
    else
        h1_serve(conn);
    return conn->ops->input(conn, input);
}

static void await_first_request(struct conn *conn)
{
    const struct server_side *side = conn->owner;
    if (!side->shedding)
        timeout_start(&conn->timeout, &conn->loop->grace);
}

static void check_drained(struct http_server *server)
{
    if (server->on_drained && list_empty(&server->conns))
        task_post(&server->drained, server->loop);
}

static void on_conn_closed(struct conn *conn)
{
    struct http_server *server = container_of(conn->owner, struct http_server, side);
    if (server->member)
        group_count_closed(server->member);
    check_drained(server);
}

static void adopt(void *arg, const struct accepted *accepted)
{
    static const struct conn_ops undecided = {
        .opened = on_tls_opened,
        .opened_without_tls = h1_refuse_plain_text,
        .input = on_first_input,
        .eof = conn_close,
        .retire = await_first_request,
    };
    struct http_server *server = arg;
    struct conn *conn =
        conn_accept(server->loop, accepted->fd, &accepted->peer, server->side.options.tls);
    if (!conn) {
        if (server->member)
            group_count_closed(server->member);
        return;
    }
    conn->ops = &undecided;
    conn->owner = &server->side;
    conn->closed = on_conn_closed;
    conn->stall_queue = &server->side.stall_timeouts;
    list_push_back(&server->conns, &conn->owner_link);
    timeout_start(&conn->timeout, &server->side.head_timeouts);
}

/* The listener stays readable while descriptors or memory are short, so polling it would spin. */
static void pause_accepting(struct http_server *server, int code)
{
    uv_poll_stop(server->poll);
    delay_start(server->accept_pause, ACCEPT_PAUSE_MS);
    sockets_ran_out(server->loop, code);
}

static void on_acceptable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct http_server *server = poll->data;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct accepted accepted;
        socklen_t size = sizeof accepted.peer;
        accepted.fd = accept4(server->fd, &accepted.peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (accepted.fd < 0) {
            /* Only the first failure says that someone waits. */
            if (i == 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
                status = -errno;
            break;
        }
        if (!server->member || !group_hand_over(server->member, &accepted))
            adopt(server, &accepted);
    }
    if (status < 0)
        pause_accepting(server, -status);
}

static void start_accepting(void *arg)
{
    struct http_server *server = arg;
    uv_poll_start(server->poll, UV_READABLE, on_acceptable);
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void stop_accepting(struct http_server *server)
{
    if (server->fd < 0)
        return;
    uv_close((uv_handle_t *)take(server->poll), free_handle);
    close(take_fd(server->fd));
    delay_free(take(server->accept_pause));
    if (server->member)
        group_leave(take(server->member));
}

static void on_drained(struct task *task)
{
    struct http_server *server = container_of(task, struct http_server, drained);
    take(server->on_drained)(server->drained_arg);
}

/* Accepted sockets inherit this. It finds clients that vanished during a silent response. */
static void enable_keepalive(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){60}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){15}, sizeof(int));
}

struct http_server *http_server_new(struct http_loop *loop,
                                    const struct http_server_options *options, struct err *err)
{
    scoped(free_drop) uv_poll_t *poll = xmalloc(sizeof *poll);
    int fd = fcntl(options->fd, F_DUPFD_CLOEXEC, 3);
    int code = fd < 0 ? -errno : uv_poll_init(loop->uv, poll, fd);
    if (code) {
        if (fd >= 0)
            close(fd);
        err_set(err, ERR_SYSTEM, "cannot use the listening socket: %s", uv_strerror(code));
        return NULL;
    }
    enable_keepalive(fd);

    struct http_server *server = xcalloc(1, sizeof *server);
    struct server_side *side = &server->side;
    side->options = *options;
    timeout_queue_init(&side->head_timeouts, loop->uv, options->head_timeout_ms ?: HEAD_TIMEOUT_MS);
    timeout_queue_init(&side->idle_timeouts, loop->uv, options->idle_timeout_ms ?: IDLE_TIMEOUT_MS);
    timeout_queue_init(&side->stall_timeouts, loop->uv,
                       options->stall_timeout_ms ?: STALL_TIMEOUT_MS);
    list_push_back(&loop->sockets.servers, &side->link);
    server->loop = loop_ref(loop);
    server->fd = fd;
    server->poll = take(poll);
    server->poll->data = server;
    server->accept_pause = delay_new(loop->uv, start_accepting, server);
    list_init(&server->conns);
    task_init(&server->drained, on_drained);
    if (options->group)
        server->member = group_join(options->group, loop->uv, adopt, server);
    start_accepting(server);
    return server;
}

static void wind_down(struct http_server *server, bool shedding, void (*done)(void *arg), void *arg)
{
    stop_accepting(server);
    server->on_drained = done;
    server->drained_arg = arg;
    if (!server->side.draining || server->side.shedding != shedding) {
        server->side.draining = true;
        server->side.shedding = shedding;
        list_foreach(conn, &server->conns, struct conn, owner_link)
            if (conn_alive(conn))
                conn->ops->retire(conn);
    }
    check_drained(server);
}

void http_server_drain(struct http_server *server, void (*done)(void *arg), void *arg)
{
    wind_down(server, false, done, arg);
}

void http_server_shed(struct http_server *server, void (*done)(void *arg), void *arg)
{
    wind_down(server, true, done, arg);
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    stop_accepting(server);
    list_foreach(conn, &server->conns, struct conn, owner_link)
        conn_fail(conn, HTTP_ERROR_CLOSED, "the server is shutting down");
    task_cancel(&server->drained);
    list_remove(&server->side.link);
    timeout_queue_fini(&server->side.head_timeouts);
    timeout_queue_fini(&server->side.idle_timeouts);
    timeout_queue_fini(&server->side.stall_timeouts);
    loop_unref(server->loop);
    free(server);
}
