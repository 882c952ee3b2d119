/* overload.h: the bounds on all that a loop's clients can make it hold, together.
 *
 * Sockets. When few are left, each new one closes connections that have no request. When none is
 * left, a new connection is closed at once.
 *
 * Memory. Past its budget a loop sheds requests and connections, of whichever party holds the most,
 * until an eighth of the budget is free.
 *
 * By default a loop accepts a 32nd of the process's descriptors, and holds 256 MiB. */
#pragma once

#include "http/loop.h"
#include "http/stream.h"

/* A count that several loops may share. Set `max` and zero the rest. */
struct http_sockets {
    size_t max;
    _Atomic size_t used;
};

/* Before the loop has a connection. Those that it dials then count too. `sockets` is kept. */
void http_loop_share_sockets(struct http_loop *loop, struct http_sockets *sockets);
void http_loop_set_memory(struct http_loop *loop, size_t bytes);

/* Whether half of the sockets are in use. If so, *spare is how many more requests can have; some
 * are kept back, so that clients can still be told why they are refused. */
bool http_loop_crowded(const struct http_loop *loop, size_t *spare);

/* Whether a connection failed for want of a descriptor, which says nothing of its server. */
bool http_failure_is_shortage(const struct http_failure *failure);

struct http_holding {
    const void *party; /* requests with the same one share a portion of the budget */
    size_t bytes;      /* beside those of the server's stream */
    bool waits;        /* nothing has been done for it yet, so it goes first */
};

/* Both get the `arg` of the stream's events. */
struct http_holder {
    struct http_holding (*weigh)(void *arg);
    void (*shed)(void *arg); /* must close the stream, after a refusal if it can */
};

/* Servers only. A stream with no holder is shed by cutting its connection. `holder` is kept. */
void http_stream_set_holder(struct http_stream *stream, const struct http_holder *holder);

/* What it holds, with its connection if it has that to itself. Takes NULL. */
size_t http_stream_weight(const struct http_stream *stream);
