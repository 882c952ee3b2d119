#include "base/fd_watch.h"

#include <assert.h>
#include <unistd.h>

#include "base/alloc.h"

struct fd_watch {
    uv_poll_t poll;
    int fd, events;
    void (*ready)(void *arg);
    void *arg;
};

struct fd_watch *fd_watch_new(uv_loop_t *loop, int fd, void (*ready)(void *arg), void *arg)
{
    struct fd_watch *watch = xmalloc(sizeof *watch);
    *watch = (struct fd_watch){.fd = fd, .ready = ready, .arg = arg};
    int failed = uv_poll_init(loop, &watch->poll, fd);
    assert(!failed);
    return watch;
}

static void on_event(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct fd_watch *watch = container_of(poll, struct fd_watch, poll);
    if (status < 0) /* libuv has stopped polling */
        watch->events = 0;
    watch->ready(watch->arg);
}

void fd_watch_want(struct fd_watch *watch, int events)
{
    if (events != watch->events)
        uv_poll_start(&watch->poll, events, on_event);
    watch->events = events;
}

int fd_watch_fd(const struct fd_watch *watch)
{
    return watch->fd;
}

static void on_closed(uv_handle_t *handle)
{
    free(container_of(handle, struct fd_watch, poll));
}

void fd_watch_close(struct fd_watch *watch)
{
    if (!watch)
        return;
    uv_close((uv_handle_t *)&watch->poll, on_closed);
    close(watch->fd);
}
