/* conn.h: a TCP connection, with or without TLS, under a protocol. Private to this folder.
 *
 * It polls its own socket, level-triggered, and reads once for each event. Output gathers in `out`
 * and is written once at the end of the loop's turn. So a small exchange costs one read and one
 * write, and the polled events change only under backpressure.
 *
 * A connection's memory, and its protocol's, lasts until the loop's close phase, so code that has
 * called out only needs to check conn_alive. */
#pragma once

#include "http/block.h"
#include "http/stream.h"

enum {
    /* A sender is told to stop at the first, and to go on below the second. */
    HIGH_WATER = 64 * 1024,
    LOW_WATER = 16 * 1024,
};

struct census;
struct conn;
struct tls_context;
struct tls_session;

/* `input` and `eof` are required. Only those, `splice` and `opened` may run an owner's callbacks.
 */
struct conn_ops {
    void (*opened)(struct conn *conn);
    /* In place of `opened`, on a TLS server whose client speaks plain HTTP. So does it, from now.
     */
    void (*opened_without_tls)(struct conn *conn);
    /* Returns how much it used. The rest is offered again with more, or after conn_reoffer. */
    size_t (*input)(struct conn *conn, struct slice input);
    /* Before each read. True if it took input from the socket itself, in place of that read. */
    bool (*splice)(struct conn *conn);
    void (*eof)(struct conn *conn);
    /* The last chance to add to `out` before a write. */
    void (*produce)(struct conn *conn);
    /* After a write, if less than LOW_WATER is left. */
    void (*drained)(struct conn *conn);
    /* The server drains, or the pool was freed. */
    void (*retire)(struct conn *conn);
    void (*timed_out)(struct conn *conn);
    void (*failed)(struct conn *conn, enum http_error error, const char *message);
    /* Servers only: adds all that the connection holds. */
    void (*survey)(struct conn *conn, struct census *census);
    /* Servers only: whether every response has ended, and the client leaves one unread. */
    bool (*deserted)(const struct conn *conn);
    void (*free)(struct conn *conn);
};

enum conn_state {
    CONN_CONNECTING,
    CONN_HANDSHAKING,
    CONN_OPEN,
    CONN_FINISHING, /* the protocol is done, and hears nothing more */
    CONN_DEAD,
};

/* What follows the last byte. */
enum conn_ending {
    CONN_CLOSE,
    /* Closing with unread input resets the connection, which can destroy the last response. So
     * this half-closes, and discards input for a short while (RFC 9112, section 9.6). */
    CONN_LINGER,
    CONN_RESET,
};

struct conn {
    struct http_loop *loop;
    const struct conn_ops *ops;
    void *protocol;
    enum conn_state state;
    enum conn_ending ending;

    int fd, polled;
    int write_errno;
    bool client, was_open, paused, reoffer, got_eof, wants_shutdown, did_shutdown;
    /* A half-close is not a farewell, and input is read to its end even after a write failed. */
    bool duplex;
    /* The peer has said that it sends no more, so lingering is needed only if it did. */
    bool expects_silence;
    uint8_t small_reads; /* that are still to come */
    bool counted;        /* by sockets_admit */

    struct fifo in, out;
    uint64_t sent, sent_before_eof;
    struct tls_session *tls;
    struct task task;

    struct timeout timeout; /* the protocol's, and then the lingering */
    struct timeout stall;
    struct timeout_queue *stall_queue; /* bounds a write that makes no progress; may be NULL */

    void *owner;
    void (*closed)(struct conn *conn); /* tells the owner */
    struct list owner_link, loop_link, deferred_link;
    union address peer;
    uv_poll_t poll;
};

/* Takes `fd`. Returns NULL if the loop cannot poll it, or has no room for it. */
struct conn *conn_accept(struct http_loop *loop, int fd, const union address *peer,
                         struct tls_context *tls);

/* Any failure comes later, through the ops. `alpn` is in wire format. */
struct conn *conn_connect(struct http_loop *loop, const union address *peer,
                          struct tls_context *tls, const char *server_name, struct slice alpn);

/* Whether the protocol is still in charge. */
static inline bool conn_alive(const struct conn *conn)
{
    return conn->state <= CONN_OPEN;
}

/* Has `out` written at the end of the turn. */
static inline void conn_flush(struct conn *conn)
{
    if (conn->state != CONN_DEAD)
        task_post(&conn->task, conn->loop);
}

void conn_write(struct conn *conn, struct slice data);
size_t conn_backlog(const struct conn *conn);

void conn_pause(struct conn *conn, bool paused);
void conn_reoffer(struct conn *conn);
bool conn_has_input(const struct conn *conn);
/* Reads for the connections that a census made wait, in order, until another is due. */
void conn_read_deferred(struct http_loop *loop);

/* Whether `stall`, which runs in the connection's `stall_queue`, has run for a second. */
bool conn_stalled(const struct conn *conn, const struct timeout *stall);

/* Whether it is certain that the peer acted on nothing written since `sent` was `mark`. */
bool conn_unseen_since(const struct conn *conn, uint64_t mark);
/* Whether an end or a reset has arrived, though perhaps unread. Costs a system call. */
bool conn_peer_closed(const struct conn *conn);

/* Half-closes once `out` is written. */
void conn_shutdown(struct conn *conn);
/* Ends the connection once `out` is written. The protocol must have let go of its streams. */
void conn_finish(struct conn *conn, enum conn_ending ending);
/* Closes at once, after telling the protocol. `message` must be static. */
void conn_fail(struct conn *conn, enum http_error error, const char *message);
/* Closes at once. The protocol must have let go of its streams. */
void conn_close(struct conn *conn);
