/* relay.h: a request on its way from the replica that accepted it to its revision's owner.
 *
 * The first replica routes it, makes the head that the app is to see, measures it and adds one
 * field. The owner takes that field off, and only finds it a slot. For one loop's thread. */
#pragma once

#include "base/list.h"
#include "gateway/forward.h"
#include "http/loop.h"

enum {
    /* Owners can move on while a request travels, but not for long. */
    RELAY_HOPS_MAX = 4
};

/* What the field says, besides the revision. */
struct relay_note {
    unsigned hops;  /* 0 for a request that was not relayed here */
    bool wants_pod; /* the response is to name the pod, for a session's tag */
    struct pod_wish wish;
};

/* A loop's connections to owners. Set `tls`, and initialise `pools`. */
struct relay {
    struct tls_context *tls;
    struct list pools;
};

void relay_fini(struct relay *relay);
void relay_forget(struct relay *relay, const union address *owner);
struct http_pool *relay_pool(struct relay *relay, struct http_loop *http,
                             const union address *owner, bool h2c);

/* False if the request is not a relayed one. */
bool relay_read_note(struct http_fields fields, struct slice *revision, struct relay_note *note);
/* False if the response does not name one. */
bool relay_read_pod(struct http_fields fields, uint32_t *pod_id);

/* The results last until `forward` is next used; `fields` may be in its memory. */
struct http_fields relay_add_note(struct forward *forward, struct http_fields fields,
                                  const char *revision, struct relay_note note);
struct http_fields relay_add_pod(struct forward *forward, struct http_fields fields,
                                 uint32_t pod_id);
/* Without what the two above add. */
struct http_fields relay_strip(struct forward *forward, struct http_fields fields);
