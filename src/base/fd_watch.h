/* fd_watch.h: a descriptor and its poll handle, which the owner can close at any moment. */
#pragma once

#include <uv.h>

struct fd_watch;

/* Takes `fd`. `ready` is also called on an error, which the next read or write then reveals. */
struct fd_watch *fd_watch_new(uv_loop_t *loop, int fd, void (*ready)(void *arg), void *arg);

/* UV_READABLE, UV_WRITABLE, both or neither. It starts with neither. */
void fd_watch_want(struct fd_watch *watch, int events);

int fd_watch_fd(const struct fd_watch *watch);

/* Takes NULL. Closes the descriptor; the callback does not run afterwards. */
void fd_watch_close(struct fd_watch *watch);
