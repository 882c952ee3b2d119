/* No request pays for keeping accounts. Each read and each allocation lowers a credit, which is
 * what the budget had left at the last census; only when that is spent are the connections weighed.
 * The credit is never less than a 16th of the budget, which bounds both how often that happens and
 * how far the budget is overshot.
 *
 * If they weigh too much, every party is cut down to one level, the highest at which the sum fits.
 * So a party that holds less than the others loses nothing. Connections whose requests have no
 * holder, or that have no request, are one party. */
#include "http/census.h"

#include "base/alloc.h"
#include "base/buf.h"
#include "base/log.h"
#include "http/stream_private.h"
#include "http/tls_session.h"

enum {
    DEFAULT_BYTES = 256 << 20,
    /* Estimates of what OpenSSL keeps. */
    TLS_BYTES = 32 * 1024,
    HANDSHAKE_BYTES = 96 * 1024,
    WARNING_GAP_MS = 10 * 1000,
};

struct entry {
    struct http_holding holding;
    size_t party_bytes;
    struct conn *conn;
    struct http_stream *stream; /* NULL: it stands for the connection */
};

struct census {
    struct buf entries;
    size_t total, entry_max;
};

size_t census_conn_weight(const struct conn *conn)
{
    size_t bytes = sizeof *conn + conn->in.cap + conn->out.cap;
    if (conn->tls)
        bytes +=
            tls_session_output(conn->tls)->cap + (conn->was_open ? TLS_BYTES : HANDSHAKE_BYTES);
    return bytes;
}

static size_t kept_weight(const struct kept_head *kept)
{
    return kept ? kept->size : 0;
}

static bool has_own_conn(const struct http_stream *stream)
{
    return stream->conn && stream->id == 0;
}

size_t http_stream_weight(const struct http_stream *stream)
{
    if (!stream)
        return 0;
    return sizeof *stream + stream->in_head.size + stream->held.cap + stream->out.cap +
           kept_weight(stream->in_trailers) + kept_weight(stream->out_head) +
           kept_weight(stream->out_trailers) + gatherer_weight(stream->gatherer) +
           (has_own_conn(stream) ? census_conn_weight(stream->conn) : 0);
}

void http_stream_set_holder(struct http_stream *stream, const struct http_holder *holder)
{
    stream->holder = holder;
}

/* One message that is larger than the budget, such as a long list, can still be served. */
static void add(struct census *census, struct entry entry)
{
    entry.holding.bytes = MIN(entry.holding.bytes, census->entry_max);
    census->total += entry.holding.bytes;
    buf_add(&census->entries, &entry, sizeof entry);
}

size_t census_add_stream(struct census *census, struct http_stream *stream)
{
    if (!stream->holder || stream->closed)
        return http_stream_weight(stream);
    struct http_holding holding = stream->holder->weigh(stream->arg);
    holding.bytes += http_stream_weight(stream);
    add(census, (struct entry){.holding = holding, .conn = stream->conn, .stream = stream});
    return 0;
}

void census_add_conn(struct census *census, struct conn *conn, size_t bytes)
{
    struct http_holding holding = {.bytes = bytes, .waits = timeout_running(&conn->timeout)};
    if (bytes)
        add(census, (struct entry){.holding = holding, .conn = conn});
}

/* By party, and within one in the order of shedding. */
static int compare(const void *left, const void *right)
{
    const struct http_holding *a = &((const struct entry *)left)->holding;
    const struct http_holding *b = &((const struct entry *)right)->holding;
    if (a->party != b->party)
        return (uintptr_t)a->party < (uintptr_t)b->party ? -1 : 1;
    if (a->waits != b->waits)
        return a->waits ? -1 : 1;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* Gives each entry the sum of itself and of those of its party that are shed after it. */
static void sum_parties(struct entry *entries, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        bool same = i + 1 < count && entries[i + 1].holding.party == entries[i].holding.party;
        entries[i].party_bytes = entries[i].holding.bytes + (same ? entries[i + 1].party_bytes : 0);
    }
}

static size_t weight_up_to(const struct entry *entries, size_t count, size_t level)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += entries[i].party_bytes <= level ? entries[i].holding.bytes : 0;
    return bytes;
}

static size_t find_level(const struct entry *entries, size_t count, size_t target, size_t total)
{
    size_t fits = 0, too_high = total;
    while (too_high - fits > 1) {
        size_t level = fits + (too_high - fits) / 2;
        *(weight_up_to(entries, count, level) <= target ? &fits : &too_high) = level;
    }
    return fits;
}

/* Streams and connections keep their memory until the turn ends, so an entry cannot dangle. */
static void shed_entry(const struct entry *entry)
{
    struct http_stream *stream = entry->stream;
    bool clogged = stream && has_own_conn(stream) && conn_backlog(entry->conn) >= LOW_WATER;
    if (stream && !stream->closed)
        stream->holder->shed(stream->arg);
    if (stream && !clogged)
        return;
    entry->conn->ending = CONN_RESET;
    conn_fail(entry->conn, HTTP_ERROR_CLOSED, "the server is short of memory");
}

static void shed(struct http_loop *loop, struct census *census)
{
    struct entry *entries = (struct entry *)census->entries.data;
    size_t count = census->entries.len / sizeof *entries, budget = loop->memory.budget;
    qsort(entries, count, sizeof *entries, compare);
    sum_parties(entries, count);
    size_t level = find_level(entries, count, budget - budget / 8, census->total), lost = 0;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].party_bytes > level) {
            shed_entry(&entries[i]);
            census->total -= entries[i].holding.bytes;
            lost++;
        }
    }

    int64_t now_ms = (int64_t)uv_now(loop->uv);
    if (now_ms < loop->memory.quiet_until_ms)
        return;
    loop->memory.quiet_until_ms = now_ms + WARNING_GAP_MS;
    log_warn("http", "requests hold more than this loop's %zu MiB; shed %zu of the largest",
             budget >> 20, lost);
}

static void take_census(struct task *task)
{
    struct http_loop *loop = container_of(task, struct http_loop, memory.census);
    size_t budget = loop->memory.budget;
    struct census census = {.entry_max = budget / 2};
    list_foreach(conn, &loop->conns, struct conn, loop_link) {
        if (conn->client)
            continue;
        if (conn->ops->survey)
            conn->ops->survey(conn, &census);
        else
            census_add_conn(&census, conn, census_conn_weight(conn));
    }
    if (census.total > budget)
        shed(loop, &census);
    buf_fini(&census.entries);
    task_cancel(task);
    loop->memory.credit = (int64_t)MAX(budget - census.total, budget / 16);
}

void http_loop_set_memory(struct http_loop *loop, size_t bytes)
{
    loop->memory.budget = bytes;
    loop->memory.credit = (int64_t)(bytes / 16);
}

void census_init(struct http_loop *loop)
{
    task_init(&loop->memory.census, take_census);
    list_init(&loop->memory.deferred);
    http_loop_set_memory(loop, DEFAULT_BYTES);
}
