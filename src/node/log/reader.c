#include "node/log/reader.h"

#include <libgen.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/file.h"
#include "base/text.h"
#include "node/log/record.h"
#include "node/log/tail.h"

enum {
    CHUNK_SIZE = 32 * 1024,
    RECORD_MAX = 1024 * 1024,
    CHUNKS_PER_CALL = 32, /* so that skipping old records does not hold up the loop */
    POLL_MS = 250,        /* when the kernel has no inotify watch left */
};

struct node_log {
    struct list link;
    char *pod_uid, *container, *path;
    int64_t run;

    int fd, next_fd; /* the rotated file comes first */
    struct buf input, output;
    bool timestamps, mid_line, following;
    struct time_text since;
    int64_t bytes_left;

    uv_fs_event_t *changes;
    struct delay *nudge;
    bool hungry; /* the last read came up empty */
    void (*on_more)(void *);
    void *arg;
};

static void on_nudge(void *arg)
{
    struct node_log *log = arg;
    if (log->hungry) {
        log->hungry = false;
        log->on_more(log->arg);
    }
}

static void on_change(uv_fs_event_t *handle, const char *name, int events, int status)
{
    (void)name, (void)events, (void)status;
    on_nudge(handle->data);
}

static void close_changes(struct node_log *log)
{
    if (log->changes)
        uv_close((uv_handle_t *)take(log->changes), (uv_close_cb)free);
}

/* Watches the folder, since the file is replaced when it is full. */
static void follow(struct node_log *log, uv_loop_t *loop)
{
    scoped(free_drop) char *path = xstrdup(log->path);
    log->following = true;
    log->changes = xmalloc(sizeof *log->changes);
    uv_fs_event_init(loop, log->changes);
    log->changes->data = log;
    if (uv_fs_event_start(log->changes, on_change, dirname(path), 0) != 0)
        close_changes(log);
}

static bool same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_ino == second.st_ino;
}

static bool open_source(struct node_log *log, const struct log_source *source, struct err *err)
{
    if (!source->path) {
        log->fd = memfd_create("log", MFD_CLOEXEC);
        return (log->fd >= 0 && fd_write_all(log->fd, source->records) &&
                lseek(log->fd, 0, SEEK_SET) == 0) ||
               err_errno(err, "cannot read the log");
    }
    log->fd = open(source->path, O_RDONLY | O_CLOEXEC);
    scoped(free_drop) char *older_path = xasprintf("%s.1", source->path);
    scoped(fd_drop) int older = open(older_path, O_RDONLY | O_CLOEXEC);
    if (older >= 0 && !same_file(older, log->fd)) {
        log->next_fd = log->fd;
        log->fd = take_fd(older);
    }
    return log->fd >= 0 || err_set(err, ERR_NOT_FOUND, "the log of container \"%s\" is gone",
                                   source->container ?: "");
}

static void seek_tail(struct node_log *log, int64_t lines)
{
    if (log->next_fd >= 0) {
        off_t offset = log_tail_offset(log->next_fd, &lines, INT64_MAX);
        if (offset > 0 || lines == 0) {
            fd_drop(&log->fd);
            log->fd = take_fd(log->next_fd);
            lseek(log->fd, offset, SEEK_SET);
            return;
        }
    }
    lseek(log->fd, log_tail_offset(log->fd, &lines, INT64_MAX), SEEK_SET);
}

struct node_log *log_reader_open(uv_loop_t *loop, const struct log_source *source,
                                 const struct node_log_query *query, void (*on_more)(void *),
                                 void *arg, struct err *err)
{
    struct node_log *log = xmalloc(sizeof *log);
    *log = (struct node_log){
        .pod_uid = xstrdup(source->pod_uid),
        .container = xstrdup(source->container),
        .path = xstrdup(source->path),
        .run = source->run,
        .fd = -1,
        .next_fd = -1,
        .timestamps = query->timestamps,
        .bytes_left = query->limit_bytes < 0 ? INT64_MAX : query->limit_bytes,
        .nudge = delay_new(loop, on_nudge, log),
        .on_more = on_more,
        .arg = arg,
    };
    list_push_back(source->readers, &log->link);
    if (!open_source(log, source, err)) {
        node_log_close(log);
        return NULL;
    }
    if (query->since_wall_ms >= 0)
        log->since = time_format_ns(MIN(query->since_wall_ms, INT64_MAX / 1000000) * 1000000);
    if (query->tail_lines >= 0)
        seek_tail(log, query->tail_lines);
    if (query->follow && source->growing)
        follow(log, loop);
    return log;
}

static void add_record(struct node_log *log, const struct log_record *record)
{
    if (strncmp(record->time.data, log->since.text, record->time.len) < 0)
        return;
    if (log->timestamps && !log->mid_line)
        buf_printf(&log->output, "%.*s ", SLICE_ARG(record->time));
    buf_add_slice(&log->output, record->text);
    if (record->ends_line)
        buf_add_char(&log->output, '\n');
    log->mid_line = !record->ends_line;
}

static void convert(struct node_log *log)
{
    struct slice rest = buf_slice(&log->input);
    while (memchr(rest.data, '\n', rest.len)) {
        struct log_record record;
        if (log_record_parse(slice_cut(&rest, '\n'), &record))
            add_record(log, &record);
    }
    buf_consume(&log->input, log->input.len - (rest.len < RECORD_MAX ? rest.len : 0));
}

/* Returns false when there is nothing more for now. */
static bool read_chunk(struct node_log *log)
{
    ssize_t size = read(log->fd, buf_reserve(&log->input, CHUNK_SIZE), CHUNK_SIZE);
    if (size > 0) {
        buf_commit(&log->input, size);
        convert(log);
        return true;
    }
    if (log->next_fd >= 0) {
        fd_drop(&log->fd);
        log->fd = take_fd(log->next_fd);
        return true;
    }
    /* If the file was rotated, it is read to its end once more before the new one. */
    scoped(fd_drop) int latest = log->path ? open(log->path, O_RDONLY | O_CLOEXEC) : -1;
    if (latest < 0 || same_file(latest, log->fd))
        return false;
    log->next_fd = take_fd(latest);
    return true;
}

bool node_log_read(struct node_log *log, struct slice *piece)
{
    buf_truncate(&log->output, 0);
    bool more = log->bytes_left > 0;
    for (int i = 0; more && i < CHUNKS_PER_CALL && log->output.len == 0; i++)
        more = read_chunk(log);

    *piece = buf_slice(&log->output);
    piece->len = MIN(piece->len, (size_t)log->bytes_left);
    log->bytes_left -= (int64_t)piece->len;
    log->hungry = piece->len == 0;
    if (piece->len)
        return true;
    if (more)
        delay_start(log->nudge, 0);
    else if (!log->following || log->bytes_left == 0)
        return false;
    else if (!log->changes)
        delay_start(log->nudge, POLL_MS);
    return true;
}

void log_readers_finish(struct list *readers, const char *pod_uid, const char *container,
                        int64_t next_run)
{
    list_foreach(log, readers, struct node_log, link) {
        if (log->following && text_eq(log->pod_uid, pod_uid) && log->run < next_run &&
            (!container || text_eq(log->container, container))) {
            log->following = false;
            delay_start(log->nudge, 0);
        }
    }
}

void node_log_close(struct node_log *log)
{
    if (!log)
        return;
    list_remove(&log->link);
    close_changes(log);
    delay_free(log->nudge);
    fd_drop(&log->fd);
    fd_drop(&log->next_fd);
    buf_fini(&log->input);
    buf_fini(&log->output);
    free(log->pod_uid);
    free(log->container);
    free(log->path);
    free(log);
}
