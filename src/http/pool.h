/* pool.h: the client. A pool holds the connections from one loop to one address.
 *
 * An HTTP/1 request takes the idle connection that was used last, or opens one. HTTP/2 requests
 * share a connection up to the server's limit on streams, and then open another. A pool never
 * makes a request wait for another, and never sends one twice: see struct http_failure. */
#pragma once

#include "http/loop.h"
#include "http/stream.h"

struct http_pool;
struct tls_context;

enum http_protocol {
    HTTP_PROTOCOL_1,    /* HTTP/1.1 */
    HTTP_PROTOCOL_2,    /* HTTP/2, except that a request with `upgrade` goes by HTTP/1.1 */
    HTTP_PROTOCOL_ALPN, /* what the server picks in the first TLS handshake; else HTTP/1.1 */
};

struct http_pool_options {
    union address address;
    enum http_protocol protocol;

    struct tls_context *tls; /* NULL for plain text; must outlive the pool and its streams */
    const char *server_name; /* copied: the name or IP to verify; NULL for the address's IP */

    /* Zero picks the default. Time limits on a request are its owner's business. */
    int64_t connect_timeout_ms; /* with the handshake: 10 s */
    int64_t idle_timeout_ms;    /* 90 s */
    unsigned max_idle;          /* HTTP/1 connections: 1024 */
};

/* Connects only when a request needs it. */
struct http_pool *http_pool_new(struct http_loop *loop, const struct http_pool_options *options);

/* Takes NULL. Closes the idle connections. Streams that are open carry on to their end. */
void http_pool_free(struct http_pool *pool);

/* Sends a request's head, which needs `method` and `target`; an empty `authority` becomes the
 * address. With `end` there is no body; otherwise send it at once, without waiting for the
 * connection. `events` is as for http_stream_watch, and may be NULL. Never returns NULL. */
struct http_stream *http_pool_request(struct http_pool *pool, const struct http_head *head,
                                      bool end, const struct http_events *events, void *arg);
