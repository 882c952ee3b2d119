/* socket.h: the non-blocking socket steps that DNS and the relay share. */
#pragma once

#include <errno.h>

#include "base/address.h"
#include "base/fd_watch.h"

/* Whether the call that just failed would only have blocked. */
static inline bool socket_would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

struct acceptor;

/* Takes `fd`. `on_connection` takes the new, non-blocking socket. */
struct acceptor *acceptor_new(uv_loop_t *loop, int fd, void (*on_connection)(void *arg, int fd),
                              void *arg);
/* Refuses connections from now on, also if another process holds the socket. */
void acceptor_shut(struct acceptor *acceptor);
/* Takes NULL. */
void acceptor_free(struct acceptor *acceptor);
