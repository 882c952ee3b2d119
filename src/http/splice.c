/* A loop has one pipe, which is empty between calls: what the receiving socket does not take is
 * copied to its connection's `out`. So a slow peer holds no descriptors, and backpressure needs no
 * special case. */
#include "http/splice.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/sock_diag.h>
#include <unistd.h>

enum {
    MAX_BYTES = 1024 * 1024,
    /* A user's pipes share 64 MiB (pipe-user-pages-soft), past which every new one is tiny. */
    MAX_LARGE_PIPES = 16,
    SMALL_PIPE_BYTES = 128 * 1024,
};

static _Atomic unsigned pipe_count;

static bool open_pipe(struct http_loop *loop)
{
    if (loop->has_pipe)
        return true;
    if (pipe2(loop->pipe, O_NONBLOCK | O_CLOEXEC) != 0)
        return false;
    int size = pipe_count++ < MAX_LARGE_PIPES ? MAX_BYTES : SMALL_PIPE_BYTES;
    fcntl(loop->pipe[0], F_SETPIPE_SZ, size); /* a smaller one works too */
    loop->has_pipe = true;
    return true;
}

void splice_close_pipe(struct http_loop *loop)
{
    if (!loop->has_pipe)
        return;
    close(loop->pipe[0]);
    close(loop->pipe[1]);
    loop->has_pipe = false;
    pipe_count--;
}

/* About how much a write would take. */
static size_t socket_room(int fd)
{
    uint32_t memory[SK_MEMINFO_VARS];
    if (getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof memory}) != 0)
        return 0;
    uint32_t size = memory[SK_MEMINFO_SNDBUF];
    return size - MIN(size, memory[SK_MEMINFO_WMEM_QUEUED]);
}

static bool is_bare(const struct conn *conn)
{
    return conn->state == CONN_OPEN && !conn->tls;
}

static void keep_rest(struct conn *to, size_t count)
{
    char *at = fifo_reserve(&to->out, to->loop, count);
    ssize_t got = read(to->loop->pipe[0], at, count);
    assert(got == (ssize_t)count);
    fifo_commit(&to->out, at + count);
    conn_flush(to);
}

size_t splice_between(struct conn *from, struct conn *to, uint64_t most)
{
    struct http_loop *loop = to->loop;
    if (!is_bare(from) || fifo_len(&from->in) || !is_bare(to) || fifo_len(&to->out) ||
        to->write_errno)
        return 0;
    size_t room = socket_room(to->fd);
    most = MIN(most, MIN(room, MAX_BYTES));
    if (most < SPLICE_MIN_BYTES || !open_pipe(loop))
        return 0;
    ssize_t count = splice(from->fd, NULL, loop->pipe[1], NULL, most, SPLICE_F_NONBLOCK);
    if (count <= 0)
        return 0;

    ssize_t sent = splice(loop->pipe[0], NULL, to->fd, NULL, (size_t)count, SPLICE_F_NONBLOCK);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        to->write_errno = errno;
    sent = MAX(sent, 0);
    to->sent += (size_t)sent;
    if (sent < count)
        keep_rest(to, (size_t)(count - sent));
    return (size_t)count;
}
