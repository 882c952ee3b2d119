#include "http/conn.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/socket_feed.h"
#include "http/census.h"
#include "http/tls_session.h"

enum {
    SMALL_READ_BYTES = 8 * 1024,
    SESSION_BYTES = 128 * 1024, /* the most that TLS and HTTP/2 allocate for a new connection */
    STALL_GRACE_MS = 1000,
};

static void on_poll(uv_poll_t *poll, int status, int events);

static void release(struct conn *conn)
{
    struct http_loop *loop = conn->loop;
    if (conn->ops && conn->ops->free)
        conn->ops->free(conn);
    tls_session_free(conn->tls);
    fifo_clear(&conn->in, loop);
    fifo_clear(&conn->out, loop);
    free(conn);
    loop_unref(loop);
}

static void on_poll_closed(uv_handle_t *poll)
{
    release(poll->data);
}

static void on_release_due(struct task *task)
{
    release(container_of(task, struct conn, task));
}

/* Whoever closes first keeps the port for a minute, so a client that closes 500 connections a
 * second to one address runs out of ports. With this the socket is gone once the peer has
 * acknowledged all data and the FIN. Unlike with SO_LINGER, the peer reads a clean end. */
static void skip_time_wait(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_LINGER2, &(int){-1}, sizeof(int));
}

void conn_close(struct conn *conn)
{
    if (conn->state == CONN_DEAD)
        return;
    conn->state = CONN_DEAD;
    task_cancel(&conn->task);
    timeout_stop(&conn->timeout);
    timeout_stop(&conn->stall);
    list_remove(&conn->loop_link);
    list_remove(&conn->owner_link);
    list_remove(&conn->deferred_link);
    sockets_release(conn);
    if (conn->fd < 0) {
        task_init(&conn->task, on_release_due);
        task_post(&conn->task, conn->loop);
    } else {
        uv_close((uv_handle_t *)&conn->poll, on_poll_closed);
        if (conn->ending == CONN_RESET)
            setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                       sizeof(struct linger));
        else if (conn->client)
            skip_time_wait(conn->fd);
        close(conn->fd);
    }
    if (conn->closed)
        conn->closed(conn);
}

void conn_fail(struct conn *conn, enum http_error error, const char *message)
{
    if (conn_alive(conn) && conn->ops->failed)
        conn->ops->failed(conn, error, message);
    conn_close(conn);
}

static void fail_errno(struct conn *conn, int code)
{
    /* libuv's texts are static and in lower case. */
    conn_fail(conn, conn->state == CONN_CONNECTING ? HTTP_ERROR_CONNECT : HTTP_ERROR_CLOSED,
              uv_strerror(uv_translate_sys_error(code)));
}

/* The bytes as they go on the wire. */
static struct fifo *wire_fifo(struct conn *conn)
{
    return conn->tls ? tls_session_output(conn->tls) : &conn->out;
}

size_t conn_backlog(const struct conn *conn)
{
    return fifo_len(&conn->out) + (conn->tls ? fifo_len(tls_session_output(conn->tls)) : 0);
}

static void update_polling(struct conn *conn)
{
    int events = 0;
    if (conn->state == CONN_CONNECTING || fifo_len(wire_fifo(conn)))
        events |= UV_WRITABLE;
    if (conn->state != CONN_CONNECTING && !conn->got_eof) {
        if (!conn->paused)
            events |= UV_READABLE;
        else if (!conn->duplex)
            events |= UV_DISCONNECT;
    }
    if (events == conn->polled)
        return;
    conn->polled = events;
    if (events)
        uv_poll_start(&conn->poll, events, on_poll);
    else
        uv_poll_stop(&conn->poll);
}

/* One write: a short one means that the socket is full. */
static void write_wire(struct conn *conn)
{
    struct fifo *wire = wire_fifo(conn);
    struct slice data = fifo_slice(wire);
    if (data.len && !conn->write_errno) {
        /* The FIN follows at once, and can share a packet with the last bytes. */
        bool last = conn->state == CONN_FINISHING && conn->ending == CONN_LINGER;
        ssize_t count = send(conn->fd, data.data, data.len, MSG_NOSIGNAL | (last ? MSG_MORE : 0));
        if (count > 0) {
            conn->sent += (size_t)count;
            fifo_consume(wire, conn->loop, (size_t)count);
            timeout_stop(&conn->stall);
        } else if (errno != EAGAIN && errno != EINTR) {
            conn->write_errno = errno;
        }
    }
    if (conn->write_errno)
        fifo_clear(wire, conn->loop);
    if (fifo_len(wire) && conn->stall_queue && !timeout_running(&conn->stall))
        timeout_start(&conn->stall, conn->stall_queue);
}

static void fail_tls(struct conn *conn)
{
    write_wire(conn); /* the alert */
    conn_fail(conn, HTTP_ERROR_TLS, tls_session_error(conn->tls));
}

static bool encrypt_output(struct conn *conn)
{
    if (!tls_session_write(conn->tls, fifo_slice(&conn->out)))
        return false;
    fifo_clear(&conn->out, conn->loop);
    if (conn->wants_shutdown)
        tls_session_shutdown(conn->tls);
    return true;
}

static bool must_linger(const struct conn *conn)
{
    return conn->ending == CONN_LINGER && !conn->got_eof &&
           (!conn->expects_silence || conn_has_input(conn));
}

static void after_last_byte(struct conn *conn)
{
    bool finishing = conn->state == CONN_FINISHING;
    if (finishing && !must_linger(conn)) {
        conn_close(conn);
        return;
    }
    if (conn->wants_shutdown && !conn->did_shutdown) {
        conn->did_shutdown = true;
        shutdown(conn->fd, SHUT_WR);
    }
    if (finishing && !timeout_running(&conn->timeout))
        timeout_start(&conn->timeout, &conn->loop->grace);
}

static void flush(struct conn *conn)
{
    if (conn->state == CONN_OPEN && conn->ops->produce)
        conn->ops->produce(conn);
    if (conn->state == CONN_DEAD)
        return;
    if (conn->tls && conn->was_open && !encrypt_output(conn)) {
        fail_tls(conn);
        return;
    }
    if (conn->state != CONN_CONNECTING)
        write_wire(conn);
    if (conn->write_errno && (!conn->duplex || conn->got_eof || conn->state != CONN_OPEN)) {
        fail_errno(conn, conn->write_errno);
        return;
    }

    size_t backlog = conn_backlog(conn);
    if (backlog == 0 && conn->was_open)
        after_last_byte(conn);
    if (conn->state == CONN_OPEN && backlog < LOW_WATER && conn->ops->drained)
        conn->ops->drained(conn);
    if (conn->state != CONN_DEAD)
        update_polling(conn);
}

static void offer(struct conn *conn, struct slice fresh)
{
    conn->reoffer = false;
    if (fifo_len(&conn->in)) {
        fifo_add(&conn->in, conn->loop, fresh);
        fifo_consume(&conn->in, conn->loop, conn->ops->input(conn, fifo_slice(&conn->in)));
    } else if (fresh.len) {
        fifo_add(&conn->in, conn->loop, slice_skip(fresh, conn->ops->input(conn, fresh)));
    }
}

static void become_open(struct conn *conn)
{
    conn->state = CONN_OPEN;
    conn->was_open = true;
    if (conn->client)
        timeout_stop(&conn->timeout);
    if (conn->ops->opened)
        conn->ops->opened(conn);
    conn_flush(conn);
}

static void on_eof(struct conn *conn)
{
    /* A failed write took the socket's error, so that a reset now reads as an end. */
    if (conn->write_errno && conn->write_errno != EPIPE) {
        fail_errno(conn, conn->write_errno);
        return;
    }
    int unacknowledged = 0;
    if (conn->client && ioctl(conn->fd, SIOCOUTQ, &unacknowledged) != 0)
        unacknowledged = 0;
    conn->sent_before_eof = conn->sent - MIN(conn->sent, (uint64_t)unacknowledged);
    conn->got_eof = true;

    if (conn->state == CONN_OPEN && conn->reoffer)
        offer(conn, SLICE(""));
    if (conn->state == CONN_HANDSHAKING)
        conn_fail(conn, HTTP_ERROR_TLS, "the connection closed during the TLS handshake");
    else if (conn->state == CONN_OPEN)
        conn->ops->eof(conn);
    conn_flush(conn);
}

static void give_up_tls(struct conn *conn)
{
    tls_session_free(take(conn->tls));
    conn->state = CONN_OPEN;
    conn->was_open = true;
    conn->ops->opened_without_tls(conn);
}

static void decrypt_input(struct conn *conn, struct slice records)
{
    struct slice plain;
    enum tls_status status = tls_session_read(conn->tls, records, &plain);
    if (conn->state == CONN_HANDSHAKING && tls_session_established(conn->tls))
        become_open(conn);
    if (conn->state == CONN_OPEN && plain.len)
        offer(conn, plain);
    if (conn->state == CONN_DEAD)
        return;
    if (status == TLS_FAILED)
        fail_tls(conn);
    else if (status == TLS_PLAIN_HTTP)
        give_up_tls(conn);
    else if (status == TLS_ENDED)
        on_eof(conn);
    else if (fifo_len(wire_fifo(conn)))
        conn_flush(conn);
}

/* After a splice come the body's last bytes and the next head. That message is likely to be large
 * too, and what is read along with its head has to be copied. */
static size_t next_read_size(struct conn *conn)
{
    if (!conn->small_reads)
        return LOOP_READ_BYTES;
    conn->small_reads--;
    return SMALL_READ_BYTES;
}

static void read_once(struct conn *conn)
{
    if (census_due(conn->loop)) {
        if (list_empty(&conn->deferred_link))
            list_push_back(&conn->loop->memory.deferred, &conn->deferred_link);
        return;
    }
    if (conn->state == CONN_OPEN && conn->ops->splice && conn->ops->splice(conn)) {
        conn->small_reads = 2;
        return;
    }
    ssize_t count = recv(conn->fd, conn->loop->read_buffer, next_read_size(conn), 0);
    if (count < 0) {
        if (errno != EAGAIN && errno != EINTR)
            fail_errno(conn, errno);
        return;
    }
    struct slice data = {conn->loop->read_buffer, (size_t)count};
    census_note_growth(conn->loop, data.len); /* an owner may keep it */
    if (count == 0)
        on_eof(conn);
    else if (conn->state == CONN_FINISHING)
        conn->expects_silence = false;
    else if (conn->tls)
        decrypt_input(conn, data);
    else
        offer(conn, data);
}

/* The kernel reports sockets that stay readable in the same order each turn, so without this the
 * first could spend every credit and the last never be read. */
void conn_read_deferred(struct http_loop *loop)
{
    struct conn *conn;
    while (!census_due(loop) &&
           (conn = list_first(&loop->memory.deferred, struct conn, deferred_link))) {
        list_remove(&conn->deferred_link);
        if (!conn->paused && !conn->got_eof)
            read_once(conn);
    }
}

static void on_connected(struct conn *conn)
{
    int code = 0;
    if (getsockopt(conn->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code}) != 0)
        code = errno;
    if (code) {
        fail_errno(conn, code);
    } else if (conn->tls) {
        conn->state = CONN_HANDSHAKING;
        decrypt_input(conn, SLICE(""));
    } else {
        become_open(conn);
    }
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct conn *conn = poll->data;
    if (status < 0) {
        /* libuv has stopped polling. The calls below find the cause, after any input before it. */
        events = conn->polled;
        conn->polled = 0;
        conn_flush(conn);
    }
    if (conn->state == CONN_CONNECTING) {
        on_connected(conn);
        return;
    }
    if (events & UV_WRITABLE)
        conn_flush(conn);
    if (events & UV_READABLE)
        read_once(conn);
    else if ((events & UV_DISCONNECT) && conn->paused && !conn->duplex)
        conn_fail(conn, HTTP_ERROR_CLOSED, "the client closed the connection");
}

static void on_turn_end(struct task *task)
{
    struct conn *conn = container_of(task, struct conn, task);
    if (conn->fd < 0) {
        fail_errno(conn, conn->write_errno);
        return;
    }
    if (conn->reoffer && conn->state == CONN_OPEN)
        offer(conn, SLICE(""));
    flush(conn);
}

static void on_timeout(struct timeout *timeout)
{
    struct conn *conn = container_of(timeout, struct conn, timeout);
    if (conn->state == CONN_OPEN && conn->ops->timed_out)
        conn->ops->timed_out(conn);
    else if (conn->state == CONN_HANDSHAKING)
        conn_fail(conn, HTTP_ERROR_TLS, "the TLS handshake timed out");
    else
        fail_errno(conn, ETIMEDOUT);
}

static void on_stall(struct timeout *timeout)
{
    struct conn *conn = container_of(timeout, struct conn, stall);
    conn->ending = CONN_RESET;
    conn_fail(conn, HTTP_ERROR_TIMEOUT, "the peer stopped reading");
}

static struct conn *conn_new(struct http_loop *loop, const union address *peer)
{
    struct conn *conn = xcalloc(1, sizeof *conn);
    conn->loop = loop_ref(loop);
    conn->fd = -1;
    conn->peer = *peer;
    task_init(&conn->task, on_turn_end);
    timeout_init(&conn->timeout, on_timeout);
    timeout_init(&conn->stall, on_stall);
    list_init(&conn->owner_link);
    list_init(&conn->deferred_link);
    list_push_back(&loop->conns, &conn->loop_link);
    conn_flush(conn);
    return conn;
}

/* Takes `fd`, and returns an errno. */
static int adopt_socket(struct conn *conn, int fd)
{
    int code = -uv_poll_init(conn->loop->uv, &conn->poll, fd);
    if (code) {
        close(fd);
        return code;
    }
    conn->poll.data = conn;
    conn->fd = fd;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return 0;
}

struct conn *conn_accept(struct http_loop *loop, int fd, const union address *peer,
                         struct tls_context *tls)
{
    struct conn *conn = conn_new(loop, peer);
    if (adopt_socket(conn, fd) || !sockets_admit(conn)) {
        conn->ending = CONN_RESET;
        conn_close(conn);
        return NULL;
    }
    census_note_growth(loop, SESSION_BYTES);
    conn->tls = tls ? tls_session_accept(tls, loop) : NULL;
    conn->state = tls ? CONN_HANDSHAKING : CONN_OPEN;
    conn->was_open = !tls;
    return conn;
}

struct conn *conn_connect(struct http_loop *loop, const union address *peer,
                          struct tls_context *tls, const char *server_name, struct slice alpn)
{
    struct conn *conn = conn_new(loop, peer);
    conn->client = conn->duplex = true;
    conn->tls = tls ? tls_session_connect(tls, loop, server_name, alpn) : NULL;
    if (!sockets_admit(conn)) {
        conn->write_errno = EMFILE;
        return conn;
    }
    int fd = socket_feed_open(peer, SOCK_STREAM);
    if (fd < 0) {
        conn->write_errno = errno;
        if (errno == EMFILE || errno == ENFILE)
            sockets_ran_out(loop, errno);
    } else if (connect(fd, &peer->any, address_size(peer)) != 0 && errno != EINPROGRESS) {
        conn->write_errno = errno;
        close(fd);
    } else {
        conn->write_errno = adopt_socket(conn, fd);
    }
    return conn;
}

void conn_write(struct conn *conn, struct slice data)
{
    fifo_add(&conn->out, conn->loop, data);
    conn_flush(conn);
}

void conn_pause(struct conn *conn, bool paused)
{
    if (conn->paused == paused)
        return;
    conn->paused = paused;
    conn_flush(conn);
}

void conn_reoffer(struct conn *conn)
{
    if (fifo_len(&conn->in) == 0)
        return;
    conn->reoffer = true;
    conn_flush(conn);
}

bool conn_has_input(const struct conn *conn)
{
    char byte;
    return fifo_len(&conn->in) || recv(conn->fd, &byte, 1, MSG_PEEK) > 0;
}

bool conn_stalled(const struct conn *conn, const struct timeout *stall)
{
    return timeout_running(stall) &&
           stall->due_ms - conn->stall_queue->length_ms + STALL_GRACE_MS <=
               (int64_t)uv_now(conn->loop->uv);
}

/* A peer's FIN acknowledges all that its kernel had received. If that is none of a request, the
 * peer closed before the request arrived. A reset proves nothing of the kind. */
bool conn_unseen_since(const struct conn *conn, uint64_t mark)
{
    return !conn->was_open || (conn->got_eof ? conn->sent_before_eof : conn->sent) <= mark;
}

bool conn_peer_closed(const struct conn *conn)
{
    return poll(&(struct pollfd){.fd = conn->fd, .events = POLLRDHUP}, 1, 0) != 0;
}

void conn_shutdown(struct conn *conn)
{
    conn->wants_shutdown = true;
    conn_flush(conn);
}

void conn_finish(struct conn *conn, enum conn_ending ending)
{
    if (conn->state != CONN_OPEN) {
        if (conn_alive(conn))
            conn_close(conn);
        return;
    }
    conn->state = CONN_FINISHING;
    conn->ending = ending;
    conn->paused = false;
    if (!conn->stall_queue)
        conn->stall_queue = &conn->loop->last_bytes;
    conn->wants_shutdown |= ending != CONN_RESET;
    timeout_stop(&conn->timeout);
    conn_flush(conn);
}
