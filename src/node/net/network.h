/* network.h: DNS and the relay, on a thread of their own, so that neither a busy API nor a busy
 * database delays a name or a cold start. Functions are for the control loop. */
#pragma once

#include "base/address.h"
#include "node/net/directory.h"

struct keeper_info;
struct network;

/* `host` must outlive it. */
struct network *network_new(const struct keeper_info *host, struct err *err);

/* As directory_put and directory_remove. */
void network_put(struct network *network, struct service *service);
void network_remove(struct network *network, const char *ns, const char *name);

/* As relay_listen and relay_unlisten. */
void network_listen(struct network *network, const union address *address, int fd);
void network_unlisten(struct network *network, const union address *address);

/* Takes NULL. */
void network_free(struct network *network);
