/* protocol.h: how servers and pools meet the protocols. Private to this folder. */
#pragma once

#include "http/server.h"
#include "http/stream_private.h"

/* The `owner` of a server's connections. */
struct server_side {
    struct http_server_options options;
    struct list link; /* in its loop's */
    struct timeout_queue head_timeouts, idle_timeouts, stall_timeouts;
    bool draining;
    bool shedding; /* it drains, but an HTTP/1 connection ends only with an answer that says so */
};

/* The `owner` of a pool's connections, which list themselves here by their `owner_link`. */
struct client_side {
    struct list idle; /* HTTP/1, the latest first */
    size_t idle_count, max_idle;
    struct list shared; /* HTTP/2 */
    struct timeout_queue idle_timeouts;
    bool retired;
};

/* Each takes charge of a connection. */
void h1_serve(struct conn *conn);
void h1_refuse_plain_text(struct conn *conn);
void h2_serve(struct conn *conn);
void h1_client_start(struct conn *conn);
void h2_client_start(struct conn *conn);

/* Puts a connection that has no request into the idle list, or closes it. */
void h1_client_park(struct conn *conn);
bool h2_client_has_room(const struct conn *conn);

/* Each attaches the stream and sends a head that stream_start_sending has seen. */
void h1_client_request(struct conn *conn, struct http_stream *stream, const struct http_head *head,
                       bool end);
void h2_client_request(struct conn *conn, struct http_stream *stream, const struct http_head *head,
                       bool end);
