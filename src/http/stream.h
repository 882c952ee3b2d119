/* stream.h: one request and its response, the same for every HTTP version and for both ends.
 *
 * Lifetime. A server hands out a stream with each request, and http_pool_request returns one. It is
 * valid until its owner calls http_stream_close or http_stream_respond, which the owner does
 * exactly once, whatever happened: also after on_error, and also after both directions ended. No
 * callback runs after that.
 *
 * Re-entrancy. No function of this folder calls back inline. A callback may call any of them, on
 * any stream, and may close its own stream or free its server or pool. Callback arguments last for
 * the call, except the final head.
 *
 * Sending never fails and never blocks: bytes are copied, and written together at the end of the
 * loop's turn. A failure comes through on_error, and what is sent after it is dropped.
 *
 * Each direction is: head, data, end. A head with `end` set is the whole message, and neither data
 * nor end follows it. Before the final head of a response come any number of 1xx heads. The two
 * directions are independent, so a response may start, or end, before its request has ended.
 *
 * Upgrades. A request with `upgrade` set has `end` clear, and no data until it is answered. After a
 * 101, which is a final head, data is raw bytes both ways and an end is a half-close. After any
 * other answer the request just ends. So a proxy needs no special case.
 *
 * Expect: 100-continue is a field like any other. A proxy passes it on, and passes the 100 back.
 *
 * A proxy is this, in each direction:
 *     on_head:  http_stream_send_head(other, head, end);
 *     on_data:  if (!http_stream_send(other, data)) http_stream_pause(self);
 *     on_room:  http_stream_resume(other);
 *     on_end:   http_stream_end(other, trailers);
 * and it closes both streams once both directions have ended, or either fails. */
#pragma once

#include "base/address.h"
#include "http/head.h"

struct http_stream;

enum http_error {
    HTTP_ERROR_CONNECT,  /* refused, unreachable, not answered in time, or no descriptor left */
    HTTP_ERROR_TLS,      /* a failed handshake, an untrusted certificate or a bad record */
    HTTP_ERROR_CLOSED,   /* the connection ended early. On a server: the client left */
    HTTP_ERROR_RESET,    /* the peer reset or refused the HTTP/2 stream */
    HTTP_ERROR_PROTOCOL, /* the peer sent malformed HTTP. An HTTP/1 server has answered 400 */
    HTTP_ERROR_TIMEOUT,  /* the client stopped sending its body, or reading the response */
    HTTP_ERROR_INVALID,  /* the owner sent a malformed head, or a body of the wrong length */
};

struct http_failure {
    enum http_error error;
    const char *message; /* the cause, in lower case: "connection refused" */

    /* On a client. `unseen`: the server cannot have acted on the request, so any request may be
     * sent again. `reused`: the connection had served an earlier request and no byte of this answer
     * came, so the server may just have closed it as idle; send again only what is idempotent. */
    bool unseen, reused;
};

/* Any of them may be NULL. */
struct http_events {
    /* Clients only: a 1xx head or the final one. Comes even while the stream is paused. */
    void (*on_head)(void *arg, const struct http_head *head, bool end);
    /* Never empty. The bytes count as consumed. */
    void (*on_data)(void *arg, struct slice data);
    void (*on_end)(void *arg, struct http_fields trailers);
    /* There is room again after http_stream_send returned false. */
    void (*on_room)(void *arg);
    /* The last callback; the owner still has to close the stream. A server learns at once, even
     * while paused. A client, and either end of a tunnel, first gets the data that had arrived. A
     * client whose response arrived whole gets no error, even if its request was cut short. */
    void (*on_error)(void *arg, const struct http_failure *failure);

    /* Both or neither. Parts of a large body may then go to another stream without being copied.
     * The first names that stream, or gives NULL, and does nothing else. The second comes in place
     * of on_data, once the bytes are sent. The thread must ignore or block SIGPIPE. */
    struct http_stream *(*splice_to)(void *arg);
    void (*on_spliced)(void *arg, size_t count);
};

/* Sets or replaces the callbacks; `events` is kept, not copied. Until the first call a server's
 * stream holds back its data, its end and its error. */
void http_stream_watch(struct http_stream *stream, const struct http_events *events, void *arg);

/* The request on a server; on a client the final response, or NULL before it came. The head and
 * its slices last until the stream is closed. */
const struct http_head *http_stream_head(const struct http_stream *stream);

/* Servers only: sends a 1xx head or the final one. Date is added if it is missing. With `end` the
 * length need not be set. Data for a response that has no body (HEAD, 204, 304) is dropped. */
void http_stream_send_head(struct http_stream *stream, const struct http_head *head, bool end);

/* Takes all of `data`. False means that enough is queued: stop producing until on_room. */
bool http_stream_send(struct http_stream *stream, struct slice data);

/* Ends the sending direction; a second end is ignored. Pass (struct http_fields){0} for no
 * trailers. HTTP/1.1 carries them if the head was not `sized` or has a Trailer field. */
void http_stream_end(struct http_stream *stream, struct http_fields trailers);

/* Stops and restarts on_data and on_end. While paused, a bounded amount is held and then the peer
 * is made to wait. Both are cheap and idempotent. */
void http_stream_pause(struct http_stream *stream);
void http_stream_resume(struct http_stream *stream);

/* Whether it has failed. A paused tunnel holds on_error back behind the data that had arrived. */
bool http_stream_failed(const struct http_stream *stream);

/* Takes NULL. Gives the stream up. A response that has ended is still delivered whole, and what is
 * left of its request is discarded. In any other unfinished state the peer sees a reset, so a cut
 * message never looks complete. */
void http_stream_close(struct http_stream *stream);

/* Servers only. Both last until the stream is closed. */
const union address *http_stream_peer(const struct http_stream *stream);
bool http_stream_secure(const struct http_stream *stream);

/* For owners that deal in whole bodies. */

/* Servers only: answers with one buffer and closes the stream. `content_type` may be NULL. The
 * arguments may point into the request's head or its collected body. */
void http_stream_respond(struct http_stream *stream, int status, const char *content_type,
                         struct http_fields fields, struct slice body);

enum http_collected {
    HTTP_COLLECTED,
    HTTP_COLLECT_TOO_LARGE, /* a server should answer 413 */
    HTTP_COLLECT_FAILED,
};

struct http_body {
    enum http_collected result;
    struct slice data; /* followed by a NUL; lasts until the stream is closed */
    struct http_fields trailers;
    const struct http_failure *failure; /* with HTTP_COLLECT_FAILED, else NULL */
};

/* In place of http_stream_watch, before any data was delivered: gathers the incoming body, up to
 * `limit` bytes, and calls `done` once, also if there is no body. A server sends 100 Continue if
 * the client waits for it. A client may call this right after http_pool_request, and finds the
 * response in http_stream_head. The stream stays open: answer it, watch it or close it. */
void http_stream_collect(struct http_stream *stream, size_t limit,
                         void (*done)(void *arg, struct http_stream *stream,
                                      const struct http_body *body),
                         void *arg);
