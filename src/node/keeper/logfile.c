#include "node/keeper/logfile.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"

enum {
    READ_SIZE = 16 << 10,
    MAX_PIPE_BYTES = 1 << 20, /* the most that a writer can raise a pipe's size to */
};

struct stream {
    uv_poll_t poll;
    struct logfile *log;
    const char *name;
    int pipe;
    struct buf unfinished; /* the start of a line */
};

struct logfile {
    struct stream streams[LOGFILE_STREAMS];
    int open_streams;
    char *path;
    int fd;
    off_t size;
    size_t lost; /* bytes of records that the disk has refused since the last that it took */
};

char *logfile_path(const char *pod_uid, const char *container, uint32_t run)
{
    return xasprintf("logs/%s/%s/%u.log", pod_uid, container, run);
}

static void reopen(struct logfile *log)
{
    scoped(err_fini) struct err ignored = {0};
    scoped(free_drop) char *dir = xmemdup(log->path, strrchr(log->path, '/') - log->path);
    dir_make(AT_FDCWD, dir, 0750, &ignored);
    fd_drop(&log->fd);
    log->fd = open(log->path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0640);
    log->size = 0;
}

/* Leaves no half record on a full disk. */
static bool put(struct logfile *log, struct slice records)
{
    if (fd_write_all(log->fd, records)) {
        log->size += records.len;
        return true;
    }
    if (ftruncate(log->fd, log->size) < 0)
        fd_drop(&log->fd);
    return false;
}

static bool admit_loss(struct logfile *log, struct slice records)
{
    struct slice time = slice_cut(&records, ' ');
    scoped(buf_fini) struct buf note = {0};
    buf_printf(&note, "%.*s stderr F knap: the disk refused %zu bytes of this log\n", (int)time.len,
               time.data, log->lost);
    return put(log, buf_slice(&note));
}

static void append(struct logfile *log, struct slice records)
{
    if (!log->path || !records.len)
        return;
    if (log->size && log->size + records.len > LOGFILE_MAX_BYTES) {
        scoped(free_drop) char *older = xasprintf("%s.1", log->path);
        rename(log->path, older);
        fd_drop(&log->fd);
    }
    if (log->fd < 0)
        reopen(log);
    if (log->lost && admit_loss(log, records))
        log->lost = 0;
    if (log->lost || !put(log, records))
        log->lost += records.len;
}

/* The record holds what was unfinished, and then `rest`. */
static void add_record(struct buf *records, struct stream *stream, const char *time, char tag,
                       struct slice rest)
{
    buf_printf(records, "%s %s %c ", time, stream->name, tag);
    buf_add_slice(records, buf_slice(&stream->unfinished));
    buf_add_slice(records, rest);
    buf_add_char(records, '\n');
    buf_fini(&stream->unfinished);
}

static void copy(struct stream *stream, struct slice bytes, bool last)
{
    scoped(buf_fini) struct buf records = {0};
    struct time_text now = time_format_ns(clock_wall_ns());
    while (bytes.len) {
        size_t room = LOGFILE_MAX_LINE - stream->unfinished.len;
        const char *end = memchr(bytes.data, '\n', MIN(bytes.len, room + 1));
        if (!end && bytes.len <= room) {
            buf_add_slice(&stream->unfinished, bytes);
            break;
        }
        size_t len = end ? (size_t)(end - bytes.data) : room;
        add_record(&records, stream, now.text, end ? 'F' : 'P', (struct slice){bytes.data, len});
        bytes = slice_skip(bytes, end ? len + 1 : len);
    }
    if (last && stream->unfinished.len)
        add_record(&records, stream, now.text, 'F', SLICE(""));
    append(stream->log, buf_slice(&records));
}

/* One read for each turn of the loop, so that a flood starves nobody. */
static size_t pump(struct stream *stream)
{
    char bytes[READ_SIZE];
    ssize_t size = read(stream->pipe, bytes, sizeof bytes);
    if (size > 0) {
        copy(stream, (struct slice){bytes, size}, false);
        return size;
    }
    if (size == 0 || errno != EAGAIN) {
        uv_poll_stop(&stream->poll);
        copy(stream, SLICE(""), true);
    }
    return 0;
}

static void on_readable(uv_poll_t *poll, int status, int ready)
{
    (void)status, (void)ready;
    pump(poll->data);
}

struct logfile *logfile_new(uv_loop_t *loop, int output[LOGFILE_STREAMS], struct err *err)
{
    static const char *const names[LOGFILE_STREAMS] = {"stdout", "stderr"};
    int pipes[LOGFILE_STREAMS][2] = {{-1, -1}, {-1, -1}};
    if (pipe2(pipes[0], O_CLOEXEC) < 0 || pipe2(pipes[1], O_CLOEXEC) < 0) {
        err_errno(err, "cannot make a pipe for the log");
        fd_drop(&pipes[0][0]);
        fd_drop(&pipes[0][1]);
        return NULL;
    }
    /* An entrypoint may change its user and then open /dev/stdout. */
    for (size_t i = 0; i < LOGFILE_STREAMS; i++)
        fchmod(pipes[i][1], 0622);
    struct logfile *log = xcalloc(1, sizeof *log);
    log->fd = -1;
    log->open_streams = LOGFILE_STREAMS;
    for (int i = 0; i < LOGFILE_STREAMS; i++) {
        struct stream *stream = &log->streams[i];
        *stream = (struct stream){.log = log, .name = names[i], .pipe = pipes[i][0]};
        output[i] = pipes[i][1];
        uv_poll_init(loop, &stream->poll, stream->pipe);
        stream->poll.data = stream;
        uv_poll_start(&stream->poll, UV_READABLE, on_readable);
    }
    return log;
}

void logfile_begin(struct logfile *log, const char *pod_uid, const char *container, uint32_t run)
{
    log->path = logfile_path(pod_uid, container, run);
    reopen(log);
    if (run >= 2) {
        scoped(free_drop) char *stale = logfile_path(pod_uid, container, run - 2);
        scoped(free_drop) char *older = xasprintf("%s.1", stale);
        unlink(stale);
        unlink(older);
    }
}

static void on_closed(uv_handle_t *handle)
{
    struct stream *stream = handle->data;
    struct logfile *log = stream->log;
    close(stream->pipe);
    if (--log->open_streams == 0) {
        free(log->path);
        free(log);
    }
}

void logfile_close(struct logfile *log)
{
    for (int i = 0; i < LOGFILE_STREAMS; i++) {
        struct stream *stream = &log->streams[i];
        for (size_t total = 0, size; total < MAX_PIPE_BYTES && (size = pump(stream));)
            total += size;
        copy(stream, SLICE(""), true);
        uv_close((uv_handle_t *)&stream->poll, on_closed);
    }
    fd_drop(&log->fd);
}
