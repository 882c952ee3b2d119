#include "node/net/socket.h"

#include "base/alloc.h"
#include "base/delay.h"
#include "base/file.h"

enum {
    ACCEPTS_PER_TURN = 32,
    REST_MS = 100, /* while there is no descriptor to accept with */
};

struct acceptor {
    struct fd_watch *watch;
    struct delay *rest;
    void (*on_connection)(void *arg, int fd);
    void *arg;
};

static void on_rested(void *arg)
{
    struct acceptor *acceptor = arg;
    fd_watch_want(acceptor->watch, UV_READABLE);
}

static void on_acceptable(void *arg)
{
    struct acceptor *acceptor = arg;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(fd_watch_fd(acceptor->watch), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            acceptor->on_connection(acceptor->arg, fd);
            continue;
        }
        if (!socket_would_block() && errno != ECONNABORTED) {
            fd_watch_want(acceptor->watch, 0);
            delay_start(acceptor->rest, REST_MS);
        }
        return;
    }
}

struct acceptor *acceptor_new(uv_loop_t *loop, int fd, void (*on_connection)(void *arg, int fd),
                              void *arg)
{
    struct acceptor *acceptor = xmalloc(sizeof *acceptor);
    *acceptor = (struct acceptor){
        .watch = fd_watch_new(loop, fd, on_acceptable, acceptor),
        .rest = delay_new(loop, on_rested, acceptor),
        .on_connection = on_connection,
        .arg = arg,
    };
    on_rested(acceptor);
    return acceptor;
}

void acceptor_shut(struct acceptor *acceptor)
{
    shutdown(fd_watch_fd(acceptor->watch), SHUT_RDWR);
}

void acceptor_free(struct acceptor *acceptor)
{
    if (!acceptor)
        return;
    fd_watch_close(acceptor->watch);
    delay_free(acceptor->rest);
    free(acceptor);
}
