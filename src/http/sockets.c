#include "http/sockets.h"

#include <stdatomic.h>

#include "base/log.h"
#include "base/rations.h"
#include "http/protocol.h"

enum {
    DEFAULT_SHARE = 32,
    DEFAULT_MIN = 256,
    EVICTIONS_PER_SOCKET = 2,
    EVICTIONS_PER_FAILURE = 16,
    EVICTIONS_PER_SWEEP = 1024,
    HEAD_GRACE_MS = 1000, /* that a client has for its head, however short sockets are */
    SEARCH_GAP_MS = 250,
    WARNING_GAP_MS = 10 * 1000,
};

void sockets_init(struct loop_sockets *sockets)
{
    sockets->own.max = MAX(ration_descriptors() / DEFAULT_SHARE, DEFAULT_MIN);
    sockets->count = &sockets->own;
    list_init(&sockets->servers);
}

void http_loop_share_sockets(struct http_loop *loop, struct http_sockets *sockets)
{
    loop->sockets.count = sockets;
}

bool http_loop_crowded(const struct http_loop *loop, size_t *spare)
{
    const struct http_sockets *count = loop->sockets.count;
    size_t used = atomic_load_explicit(&count->used, memory_order_relaxed);
    if (used < count->max / 2)
        return false;
    size_t usable = count->max - count->max / 16;
    *spare = usable - MIN(used, usable);
    return true;
}

bool http_failure_is_shortage(const struct http_failure *failure)
{
    return failure->error == HTTP_ERROR_CONNECT &&
           (strcmp(failure->message, uv_strerror(UV_EMFILE)) == 0 ||
            strcmp(failure->message, uv_strerror(UV_ENFILE)) == 0);
}

static bool may_warn(struct http_loop *loop)
{
    int64_t now_ms = (int64_t)uv_now(loop->uv);
    if (now_ms < loop->sockets.quiet_until_ms)
        return false;
    loop->sockets.quiet_until_ms = now_ms + WARNING_GAP_MS;
    return true;
}

/* The connection that has waited longest for a head, if its grace is over. */
static struct conn *late_head(struct server_side *side)
{
    struct timeout_queue *heads = &side->head_timeouts;
    struct timeout *first = list_first(&heads->waiting, struct timeout, link);
    if (!first || first->due_ms - heads->length_ms + HEAD_GRACE_MS > (int64_t)uv_now(heads->uv))
        return NULL;
    return container_of(first, struct conn, timeout);
}

/* Ends that connection, or else the one that was idle longest. */
static void evict(struct server_side *side)
{
    struct conn *conn = late_head(side);
    if (!conn)
        timeout_queue_hasten(&side->idle_timeouts);
    else if (conn_backlog(conn)) /* it is owed an answer */
        timeout_queue_hasten(&side->head_timeouts);
    else
        conn_fail(conn, HTTP_ERROR_TIMEOUT, "its head came too slowly");
}

/* Silent connections that came within one grace can have taken every socket. At two evictions for
 * each newcomer, thousands of requests would be refused before any were to spare again. */
static void sweep_late_heads(struct http_loop *loop)
{
    const struct http_sockets *count = loop->sockets.count;
    size_t enough = count->max - count->max / 8;
    list_foreach(side, &loop->sockets.servers, struct server_side, link)
        for (int i = 0; i < EVICTIONS_PER_SWEEP && count->used > enough && late_head(side); i++)
            evict(side);
}

/* A response that has ended counts against no revision, and eviction waits for its last bytes. No
 * list has just these connections, so that no request pays for one. */
static void reset_deserted(struct http_loop *loop)
{
    const struct http_sockets *count = loop->sockets.count;
    int64_t now_ms = (int64_t)uv_now(loop->uv);
    if (count->used < count->max - count->max / 8 || now_ms < loop->sockets.next_search_ms)
        return;
    loop->sockets.next_search_ms = now_ms + SEARCH_GAP_MS;
    list_foreach(conn, &loop->conns, struct conn, loop_link) {
        if (!conn->client && conn->ops && conn->ops->deserted && conn->ops->deserted(conn)) {
            conn->ending = CONN_RESET;
            conn_fail(conn, HTTP_ERROR_TIMEOUT, "the peer stopped reading");
        }
    }
}

static void make_room(struct http_loop *loop, int count)
{
    list_foreach(side, &loop->sockets.servers, struct server_side, link)
        for (int i = 0; i < count; i++)
            evict(side);
}

bool sockets_admit(struct conn *conn)
{
    struct http_loop *loop = conn->loop;
    struct http_sockets *count = loop->sockets.count;
    if (conn->client && count == &loop->sockets.own)
        return true;
    if (count->used >= count->max - count->max / 4) {
        make_room(loop, EVICTIONS_PER_SOCKET);
        sweep_late_heads(loop);
        reset_deserted(loop);
    }
    conn->counted = count->used++ < count->max;
    if (conn->counted)
        return true;
    count->used--;
    if (may_warn(loop))
        log_warn("http",
                 "%zu connections are open, so new ones are refused; that bound rises with the "
                 "limit on open files, which is %zu",
                 count->max, ration_descriptors());
    return false;
}

void sockets_release(struct conn *conn)
{
    if (conn->counted)
        conn->loop->sockets.count->used--;
}

void sockets_ran_out(struct http_loop *loop, int code)
{
    if (list_empty(&loop->sockets.servers))
        return;
    if (may_warn(loop))
        log_warn("http", "cannot take on another connection: %s; the limit on open files is %zu",
                 uv_strerror(uv_translate_sys_error(code)), ration_descriptors());
    make_room(loop, EVICTIONS_PER_FAILURE);
}
