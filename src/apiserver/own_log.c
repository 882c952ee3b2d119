#include "apiserver/own_log.h"

#include "api/own_pods.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "cluster/cluster.h"

enum {
    PIECE_SIZE = 16 * 1024
};

struct own_log {
    uv_async_t news; /* lines are written on any thread */
    struct log_cursor cursor;
    bool follow, timestamps;
    int64_t since_wall_ms, bytes_left;
    struct buf piece;
    void (*on_more)(void *);
    void *arg;
};

static void wake(void *news)
{
    uv_async_send(news);
}

static void on_news(uv_async_t *news)
{
    struct own_log *log = news->data;
    log->on_more(log->arg);
}

static void *open_log(void *cluster, const char *ns, const char *name,
                      const struct apiserver_log_query *query, void (*on_more)(void *), void *arg,
                      struct err *err)
{
    const struct own_pod *pod = own_pod_find(ns, name);
    if (query->container && !text_eq(query->container, pod->app)) {
        err_set(err, ERR_MALFORMED, "container %s is not valid for pod %s, choose one of: [%s]",
                query->container, name, pod->app);
        return NULL;
    }
    if (query->previous) {
        err_set(err, ERR_MALFORMED,
                "pod %s is knap itself, whose earlier runs logged to its standard error", name);
        return NULL;
    }
    struct own_log *log = xmalloc(sizeof *log);
    *log = (struct own_log){
        .cursor = {.channel = pod->channel, .wake = query->follow ? wake : NULL, .arg = &log->news},
        .follow = query->follow,
        .timestamps = query->timestamps,
        .since_wall_ms = query->since_wall_ms,
        .bytes_left = query->limit_bytes < 0 ? INT64_MAX : query->limit_bytes,
        .on_more = on_more,
        .arg = arg,
    };
    uv_async_init(cluster_loop(cluster), &log->news, on_news);
    log->news.data = log;
    log_cursor_open(&log->cursor, query->tail_lines);
    return log;
}

static bool add_line(struct own_log *log)
{
    scoped(buf_fini) struct buf line = {0};
    int64_t wall_ns;
    if (!log_cursor_next(&log->cursor, &line, &wall_ns))
        return false;
    if (wall_ns / 1000000 < log->since_wall_ms)
        return true;
    if (log->timestamps)
        buf_printf(&log->piece, "%s ", time_format_ns(wall_ns).text);
    buf_printf(&log->piece, "%s\n", line.data);
    return true;
}

static bool read_log(void *arg, struct slice *piece)
{
    struct own_log *log = arg;
    buf_truncate(&log->piece, 0);
    for (bool more = true; more && log->piece.len < PIECE_SIZE;)
        more = add_line(log);
    *piece = buf_slice(&log->piece);
    piece->len = MIN(piece->len, (size_t)log->bytes_left);
    log->bytes_left -= (int64_t)piece->len;
    return piece->len || (log->follow && log->bytes_left);
}

static void on_closed(uv_handle_t *news)
{
    struct own_log *log = news->data;
    buf_fini(&log->piece);
    free(log);
}

static void close_log(void *arg)
{
    struct own_log *log = arg;
    log_cursor_close(&log->cursor);
    uv_close((uv_handle_t *)&log->news, on_closed);
}

const struct apiserver_logs own_logs = {.open = open_log, .read = read_log, .close = close_log};
