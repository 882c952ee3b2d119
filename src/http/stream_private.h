/* stream_private.h: a stream as the protocols see it.
 *
 * A stream has two holders: its owner, until http_stream_close, and its protocol, until
 * stream_detach. Its memory goes at the end of the turn in which the second lets go, so a pointer
 * to it survives any callback. */
#pragma once

#include "http/conn.h"
#include "http/syntax.h"

/* The arguments are checked, and come in a valid order. None may run an owner's callback. */
struct stream_ops {
    void (*send_head)(struct http_stream *stream, const struct http_head *head, bool end);
    void (*send)(struct http_stream *stream, struct slice data);
    /* As splice_between. May be NULL. */
    size_t (*splice)(struct http_stream *stream, struct conn *from, uint64_t most);
    void (*end)(struct http_stream *stream, struct http_fields trailers);
    size_t (*backlog)(const struct http_stream *stream);
    /* The owner is given this many bytes. May be NULL. */
    void (*consumed)(struct http_stream *stream, size_t count);
    /* The owner has closed it, or it has `failed`, in which case it must be detached at once. */
    void (*leave)(struct http_stream *stream);
};

/* A head, or just its fields, with memory of its own. */
struct kept_head {
    struct http_head head;
    void *block;
    size_t size;
};

struct gatherer;

struct http_stream {
    struct http_loop *loop;
    const struct http_events *events;
    void *arg;
    struct task task;
    struct gatherer *gatherer;
    bool server, secure, tunnel, closed;

    /* Receiving. */
    bool has_head, paused, in_ended, end_delivered;
    uint8_t interim_count;
    struct kept_head in_head;
    struct fifo held;
    struct kept_head *in_trailers;

    /* Sending. */
    bool head_sent, out_ended, out_sized, wants_room, is_head_request, offers_upgrade;
    uint64_t out_left;

    bool failed, error_due, error_delivered;
    struct http_failure failure;

    /* The protocol's. `ops` is NULL once it has let go. */
    const struct stream_ops *ops;
    struct conn *conn;
    struct list link;
    int32_t id;
    bool reused;
    uint64_t mark; /* conn->sent when the request was made */
    struct fifo out;
    struct kept_head *out_head, *out_trailers;

    /* Servers only. */
    const struct http_holder *holder;
    struct timeout_queue *stall_queue;
    struct timeout in_stall, out_stall;
    union address peer;
};

struct http_stream *stream_new(struct http_loop *loop);
/* A server's stream for this request, which the protocol then passes to on_request. */
struct http_stream *stream_accept(struct conn *conn, const struct stream_ops *ops,
                                  const struct http_head *head, bool end);
/* Notes the final head that is about to be sent. If it is not valid, the stream fails. */
bool stream_start_sending(struct http_stream *stream, const struct http_head *head, bool end);

/* Moves up to `most` bytes of the body from the stream's socket to the stream that its owner names,
 * and returns how many. Unless that is 0, stream_got_spliced must follow. */
size_t stream_splice(struct http_stream *stream, uint64_t most);

/* These four may run the owner's callbacks. The first is false after too many 1xx heads. */
bool stream_got_head(struct http_stream *stream, const struct http_head *head, bool end);
void stream_got_data(struct http_stream *stream, struct slice data);
void stream_got_spliced(struct http_stream *stream, size_t count);
void stream_got_end(struct http_stream *stream, struct http_fields trailers);

/* These leave the callbacks to the end of the turn. */
void stream_end_input(struct http_stream *stream);
void stream_got_room(struct http_stream *stream);
void stream_detach(struct http_stream *stream);
/* Also detaches. `failure.message` must be static. */
void stream_fail(struct http_stream *stream, struct http_failure failure);

/* Answers a request that the server's owner never sees, and closes the stream. */
void stream_refuse(struct http_stream *stream, const struct refusal *refusal,
                   const char *reason_field);

/* NULL for no fields. */
struct kept_head *kept_trailers_new(struct http_loop *loop, struct http_fields trailers);
struct kept_head *kept_head_new(struct http_loop *loop, const struct http_head *head);
/* Takes NULL. */
void kept_head_free(struct http_loop *loop, struct kept_head *kept);
void kept_head_init(struct kept_head *kept, struct http_loop *loop, const struct http_head *head);

static inline struct http_fields kept_fields(const struct kept_head *kept)
{
    return kept ? kept->head.fields : (struct http_fields){0};
}

/* Both take NULL. */
size_t gatherer_weight(const struct gatherer *gatherer);
void gatherer_free(struct gatherer *gatherer);
