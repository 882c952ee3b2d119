/* proxy.h: the requests of one loop, from their place in a queue to the end of their answer. For
 * that loop's thread. */
#pragma once

#include "gateway/chores.h"
#include "gateway/deadline.h"
#include "gateway/forward.h"
#include "gateway/guest.h"
#include "gateway/relay.h"

struct proxy {
    struct gateway_loop loop;
    const struct routes *routes;
    struct inbox *inbox;
    struct deadlines open; /* every request has one */
    struct brake *brake;
    struct chores chores;
    struct forward forward;
    struct list spares;
    size_t spare_count;
    bool closed;

    struct relay relay;
    size_t relayed;                     /* open requests that came from other replicas */
    void (*on_none_relayed)(void *arg); /* may be set, for one call */
    void *none_relayed_arg;
};

void proxy_init(struct proxy *proxy, uv_loop_t *loop, struct http_loop *http, struct inbox *inbox,
                const struct routes *routes);
void proxy_fini(struct proxy *proxy);

/* Takes the stream, and references of its own to what `route` borrows. With `end` the request has
 * no body. `body` is NULL, or the whole of it, which it may take and leave empty. */
void proxy_start(struct proxy *proxy, struct http_stream *client, bool end,
                 const struct route *route, struct buf *body);

/* The same for a request that another replica has relayed. Takes the reference to `queue`. */
void proxy_start_relayed(struct proxy *proxy, struct http_stream *client, bool end,
                         struct queue *queue, struct relay_note note);

/* Carries on with the requests that have arrived in the inbox. */
void proxy_collect(struct proxy *proxy);

/* As gateway_lose_owner. */
void proxy_lose_owner(struct proxy *proxy, const union address *owner);

/* Ends every open request, and refuses those that come later. */
void proxy_close(struct proxy *proxy);
