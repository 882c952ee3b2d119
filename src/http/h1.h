/* h1.h: what the two ends of an HTTP/1 connection share. Private to this folder. */
#pragma once

#include "http/h1_parse.h"
#include "http/protocol.h"

struct h1 {
    struct http_stream *stream; /* the current exchange, or NULL */
    struct h1_parser parser;
    bool keep_alive; /* another exchange may follow this one */
    bool chunked;    /* of the body that is being sent */
    bool used;       /* an exchange has ended */
    bool idle;

    /* Servers only. */
    bool http10, awaits_continue, until_close;
    size_t discarded;

    /* Clients only. */
    bool answered;  /* a byte of the response has come */
    bool seen_open; /* the server had not closed when the request's body was first spliced */
};

/* Installs a fresh struct h1 and the ops, whose `free` must be h1_free. */
struct h1 *h1_start(struct conn *conn, const struct conn_ops *ops);
void h1_free(struct conn *conn);
void h1_drained(struct conn *conn);
bool h1_splice_input(struct conn *conn);

/* Whether a body is sent with its length. Trailers need chunks, even if the length is known. */
bool h1_sends_length(const struct http_head *head, bool end);

/* What the connection adds to a head. */
struct h1_framing {
    bool sized;
    uint64_t length;
    bool chunked;
    struct slice connection; /* its value, or empty */
};

/* A request on a client, a response on a server. */
void h1_write_head(struct conn *conn, const struct http_head *head, struct h1_framing framing);
void h1_write_end(struct conn *conn, struct http_fields trailers);

/* For struct stream_ops. */
void h1_send(struct http_stream *stream, struct slice data);
size_t h1_splice_output(struct http_stream *stream, struct conn *from, uint64_t most);
size_t h1_backlog(const struct http_stream *stream);
void h1_consumed(struct http_stream *stream, size_t count);

/* Calls `read_piece` while it says that there may be more to do, and returns how much it used.
 * Stops reading if the stream, or what is left, then holds enough. */
size_t h1_read(struct conn *conn, struct slice input,
               bool (*read_piece)(struct conn *, struct slice *, struct h1_piece *));

/* Lets go of the stream, and reads again. */
void h1_detach(struct conn *conn);

/* A tunnel is over once both directions have ended. */
void h1_tunnel_eof(struct conn *conn);
void h1_tunnel_end(struct conn *conn);
