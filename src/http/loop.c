#include <time.h>

#include "base/alloc.h"
#include "http/block.h"
#include "http/census.h"
#include "http/conn.h"
#include "http/splice.h"

enum {
    GRACE_MS = 2000,
    LAST_BYTES_MS = 30 * 1000,
    /* Tasks post tasks, without end if a fast peer reads an endless body. Then I/O gets a turn. */
    MAX_ROUNDS = 8,
};

static void run_round(struct http_loop *loop)
{
    struct list round;
    list_push_back(&loop->tasks, &round);
    list_remove(&loop->tasks);
    for (struct task *task; (task = list_first(&round, struct task, link));) {
        task_cancel(task);
        task->run(task);
    }
}

static void run_tasks(struct http_loop *loop)
{
    for (int i = 0; i < MAX_ROUNDS && !list_empty(&loop->tasks); i++)
        run_round(loop);
    if (list_empty(&loop->tasks) && list_empty(&loop->memory.deferred)) {
        uv_check_stop(&loop->check);
        uv_idle_stop(&loop->idle);
    }
}

static void on_check(uv_check_t *check)
{
    run_tasks(check->data);
}

static void on_idle(uv_idle_t *idle)
{
    conn_read_deferred(idle->data);
    run_tasks(idle->data);
}

void task_post(struct task *task, struct http_loop *loop)
{
    if (!list_empty(&task->link))
        return;
    if (list_empty(&loop->tasks)) {
        uv_check_start(&loop->check, on_check);
        uv_idle_start(&loop->idle, on_idle);
    }
    list_push_back(&loop->tasks, &task->link);
}

struct slice loop_date(struct http_loop *loop)
{
    time_t now_s = time(NULL);
    if (now_s != loop->date_s) {
        struct tm parts;
        loop->date_s = now_s;
        strftime(loop->date, sizeof loop->date, "%a, %d %b %Y %T GMT", gmtime_r(&now_s, &parts));
    }
    return (struct slice){loop->date, sizeof "Thu, 01 Jan 1970 00:00:00 GMT" - 1};
}

struct http_loop *http_loop_new(uv_loop_t *uv)
{
    struct http_loop *loop = xcalloc(1, sizeof *loop);
    loop->uv = uv;
    loop->refs = 1;
    list_init(&loop->tasks);
    list_init(&loop->conns);
    sockets_init(&loop->sockets);
    census_init(loop);
    uv_check_init(uv, &loop->check);
    uv_idle_init(uv, &loop->idle);
    loop->check.data = loop->idle.data = loop;
    timeout_queue_init(&loop->grace, uv, GRACE_MS);
    timeout_queue_init(&loop->last_bytes, uv, LAST_BYTES_MS);
    loop->read_buffer = xmalloc(LOOP_READ_BYTES);
    loop->plain_buffer = xmalloc(LOOP_PLAIN_BYTES);
    return loop;
}

static void on_idle_closed(uv_handle_t *idle)
{
    struct http_loop *loop = idle->data;
    block_free_all(loop);
    splice_close_pipe(loop);
    free(loop->read_buffer);
    free(loop->plain_buffer);
    free(loop);
}

static void on_check_closed(uv_handle_t *check)
{
    struct http_loop *loop = check->data;
    uv_close((uv_handle_t *)&loop->idle, on_idle_closed);
}

struct http_loop *loop_ref(struct http_loop *loop)
{
    loop->refs++;
    return loop;
}

void loop_unref(struct http_loop *loop)
{
    if (--loop->refs)
        return;
    task_cancel(&loop->memory.census);
    timeout_queue_fini(&loop->grace);
    timeout_queue_fini(&loop->last_bytes);
    uv_close((uv_handle_t *)&loop->check, on_check_closed);
}

void http_loop_free(struct http_loop *loop)
{
    if (!loop)
        return;
    for (struct conn *conn; (conn = list_first(&loop->conns, struct conn, loop_link));)
        conn_fail(conn, HTTP_ERROR_CLOSED, "shutting down");
    loop_unref(loop);
}
