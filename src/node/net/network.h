/* network.h: DNS and the relay, on a thread of their own, so that neither a busy API nor a busy
 * database delays a name or a cold start. Functions are for the control loop. */
#pragma once

#include "base/address.h"
#include "node/net/directory.h"

struct keeper_info;
struct network;

/* `host` must outlive it. */
struct network *network_new(const struct keeper_info *host, struct err *err);

/* Queries wait until this is called, so that none meets a directory that is incomplete. */
void network_start_dns(struct network *network);

/* As directory_put and directory_remove. */
void network_put(struct network *network, struct service *service);
void network_remove(struct network *network, const char *ns, const char *name);

/* As relay_listen and relay_unlisten. */
void network_listen(struct network *network, const union address *address, int fd);
void network_unlisten(struct network *network, const union address *address);

/* Leaves only the relay's open connections, and ends the thread, so that the process can fork. */
void network_suspend(struct network *network);
/* These two need no loop. */
bool network_resume(struct network *network, struct err *err);
bool network_is_empty(const struct network *network);

/* Takes NULL. */
void network_free(struct network *network);
