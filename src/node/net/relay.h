/* relay.h: carries TCP connections to cluster IPs on to the Services' endpoints. */
#pragma once

#include <uv.h>

#include "base/address.h"
#include "node/net/directory.h"

struct relay;

/* `directory` must outlive it. */
struct relay *relay_new(uv_loop_t *loop, const struct directory *directory);

/* Takes `fd`, a listening socket that gets the connections to `address`. */
void relay_listen(struct relay *relay, const union address *address, int fd);

/* Closes the sockets of a cluster IP. Connections that are open carry on. */
void relay_unlisten(struct relay *relay, struct in_addr ip);

/* Closes every socket, but leaves it open to other processes. */
void relay_stop_accepting(struct relay *relay);
bool relay_is_empty(const struct relay *relay); /* safe on any thread */

void relay_free(struct relay *relay);
