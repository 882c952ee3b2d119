/* forward.h: the head that the app sees, made from the one that the client sent. No I/O. */
#pragma once

#include "base/address.h"
#include "base/buf.h"
#include "gateway/routes.h"

/* Memory that is used again for each request. Start from {0}. */
struct forward {
    struct http_field *fields;
    size_t count, capacity;
    struct buf chain, forwarded, note;
};

/* The result borrows from all of the arguments, and lasts until the next call. */
struct http_head forward_head(struct forward *forward, const struct http_head *request,
                              const struct route *route, const union address *peer, bool secure);

/* For making another list of fields in the same memory. */
void forward_reset(struct forward *forward);
void forward_add(struct forward *forward, struct slice name, struct slice value);

void forward_fini(struct forward *forward);
