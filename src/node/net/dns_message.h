/* dns_message.h: answers DNS queries (RFC 1035) about the cluster's domain. No I/O. */
#pragma once

#include "base/buf.h"
#include "node/net/directory.h"

enum {
    DNS_UDP_MAX = 512,
    DNS_MESSAGE_MAX = 65535,
};

enum dns_action {
    DNS_DROP,    /* it is no query */
    DNS_REPLY,   /* `out` is the reply */
    DNS_FORWARD, /* the name is not the cluster's: ask the host's resolver, and pass the reply on */
    DNS_CHASE,   /* the name is an alias: ask the query in `out`, and then call dns_finish_chase */
};

/* A reply is cut to `max_size`, and then marked as truncated. `out` must be empty. */
enum dns_action dns_answer(const struct directory *directory, struct slice query, size_t max_size,
                           struct buf *out);

/* The reply to `query`, given the resolver's reply about the name that it is an alias of. */
void dns_finish_chase(struct slice query, struct slice resolver_reply, size_t max_size,
                      struct buf *out);

/* A SERVFAIL reply to a query that dns_answer did not drop. */
void dns_fail(struct slice query, struct buf *out);

/* Whether `reply` is a response with the ID of `query`. */
bool dns_replies_to(struct slice reply, struct slice query);
