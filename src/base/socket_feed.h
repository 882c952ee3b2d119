/* socket_feed.h: TCP to a subnet that lies in another network namespace.
 *
 * A socket belongs to the namespace that it was made in, whoever uses it. So a process over there
 * keeps a Unix socket, the feed, full of new TCP sockets, and any thread here takes one when it
 * needs one. There is no request to wait for, and nothing that a crash could leave half done. */
#pragma once

#include "base/address.h"

/* Blocks, and fills `feed`, one end of a SOCK_SEQPACKET pair, until the other end is shut. */
void socket_feed_fill(int feed);

/* From now on the subnet, in host order, is reached through `feed`, which it takes. Call it
 * before any thread exists. */
void socket_feed_use(int feed, uint32_t network, int prefix);

bool socket_feed_covers(const union address *peer);

/* A new non-blocking socket of this type from which `peer` can be reached, or -1 with errno set. */
int socket_feed_open(const union address *peer, int type);

/* For a library that makes its own sockets: puts one from the feed in the place of `fd`, without
 * its options. On failure errno says why. */
bool socket_feed_replace(int fd);
