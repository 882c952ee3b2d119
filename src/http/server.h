/* server.h: accepts connections on one loop and hands out their requests as streams.
 *
 * It speaks HTTP/1.0, HTTP/1.1 and HTTP/2: by prior knowledge in plain text, by ALPN with TLS. It
 * answers a malformed, ambiguous, oversized or overdue HTTP/1 request itself, and closes the
 * connection. An HTTP/1 client that closes its sending side before its answer has left. */
#pragma once

#include "http/loop.h"
#include "http/stream.h"

struct http_server;
struct tls_context;

/* Servers on different loops that listen on the same socket join one group, which gives each new
 * connection to the member that has the fewest. Safe on any thread. Free it after its members. */
struct http_group;
struct http_group *http_group_new(void);
void http_group_free(struct http_group *group);

struct http_server_options {
    int fd;                   /* listening and non-blocking; the server uses its own duplicate */
    struct tls_context *tls;  /* NULL for plain text; must outlive the server */
    struct http_group *group; /* may be NULL */

    /* The callee owns `stream`. `head` is http_stream_head(stream). With `end` there is no body. */
    void (*on_request)(void *arg, struct http_stream *stream, const struct http_head *head,
                       bool end);
    void *arg;

    /* If set, the server's own refusals carry a field of this name, with a CamelCase cause such as
     * MalformedRequest as its value. Kept, not copied. */
    const char *reason_field;

    /* Zero picks the default. There is no limit on the time that the owner takes. */
    int64_t head_timeout_ms;  /* for a handshake or a whole request head: 30 s */
    int64_t idle_timeout_ms;  /* between requests: 5 min */
    int64_t stall_timeout_ms; /* for a client to take any byte that waits for it: 5 min */
};

/* Call on the loop's thread, or before the loop runs. */
struct http_server *http_server_new(struct http_loop *loop,
                                    const struct http_server_options *options, struct err *err);

/* Stops accepting, closes idle connections, and has the others close after their open requests
 * (Connection: close, GOAWAY). Calls `done` once no connection is left. For a deadline, free the
 * server when it is due. */
void http_server_drain(struct http_server *server, void (*done)(void *arg), void *arg);

/* The same for a server whose listener another takes over, so that no request may be lost: an idle
 * HTTP/1 connection gets the time for a head, to bring its last. A drain may follow. */
void http_server_shed(struct http_server *server, void (*done)(void *arg), void *arg);

/* Takes NULL. Cuts every connection; neither on_request nor a drain's `done` runs afterwards.
 * Streams that are still open get on_error later in the loop's turn, and must still be closed. */
void http_server_free(struct http_server *server);
