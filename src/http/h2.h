/* h2.h: what the two ends of an HTTP/2 connection share. Private to this folder. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "http/protocol.h"

enum {
    H2_MAX_STREAMS = 256
};

struct h2;

/* What differs between a server and a client. */
struct h2_role {
    /* `stream` is NULL for a request. `refusal` is NULL if the head is fit to use. */
    void (*on_head)(struct h2 *h2, int32_t id, struct http_stream *stream,
                    const struct http_head *head, bool end, const struct refusal *refusal);
    /* The last stream has gone. */
    void (*on_idle)(struct h2 *h2);
    void (*on_ping_answered)(struct h2 *h2);
    void (*retire)(struct conn *conn);
    void (*timed_out)(struct conn *conn);
};

struct h2 {
    struct conn *conn;
    const struct h2_role *role;
    nghttp2_session *session;
    struct list streams;
    size_t stream_count;
    unsigned fault_count;
    bool blocked; /* nghttp2 has more to send */
    bool used;    /* a stream has ended */
    bool said_goodbye;

    /* The field block that is arriving. */
    struct fifo block, cookies;
    size_t block_count, block_bytes;
};

extern const struct stream_ops h2_stream_ops;

void h2_start(struct conn *conn, const struct h2_role *role);

void h2_attach(struct h2 *h2, struct http_stream *stream, int32_t id);
/* Resets the stream and fails it. */
void h2_reject(struct http_stream *stream, const char *message);
/* Sends GOAWAY and closes the connection, which has no streams. */
void h2_close(struct conn *conn);

/* h2_fields.c: between heads and nghttp2's lists of fields. */

void h2_block_clear(struct h2 *h2);
void h2_block_add(struct h2 *h2, struct slice name, struct slice value);
/* Points `head` into the block and into `fields`. Returns NULL, or why the head is unfit. */
const struct refusal *h2_block_read(struct h2 *h2, struct http_head *head,
                                    struct http_field fields[HTTP_MAX_FIELDS]);

/* Each returns a negative error of nghttp2's, or else 0 or the new stream's id. */
int32_t h2_submit_head(struct h2 *h2, struct http_stream *stream, const struct http_head *head,
                       const nghttp2_data_provider *body);
int32_t h2_submit_trailers(struct h2 *h2, int32_t id, struct http_fields trailers);

/* h2_stream.c */

int32_t h2_send_head(struct h2 *h2, struct http_stream *stream, const struct http_head *head,
                     bool end);
/* With `failure` NULL the stream just ends. */
void h2_detach(struct http_stream *stream, const struct http_failure *failure);
/* For a request that nobody reads, once its response has been sent: discards it for a short while,
 * and then resets it with NO_ERROR. RFC 9113, section 8.1, allows the reset at once, but curl 7.88
 * then drops the response. */
void h2_linger(struct http_stream *stream);
