/* firewall.h: the instance's nftables table. libnftables is slow and keeps much memory, so these
 * are for errands. */
#pragma once

#include "node/keeper/bridge.h"

/* Pods reach the outside under this machine's address, nothing outside reaches them unasked, and on
 * the bridge's address they reach only the server's sockets. */
bool firewall_install(const struct bridge *bridge, struct err *err);
/* Absent is success. */
bool firewall_remove(const struct bridge *bridge, struct err *err);

/* TCP connections to `address` go to `port` on the bridge's address. */
struct firewall_redirect {
    union address address;
    uint16_t port;
};

/* Replaces them all, in one step. */
bool firewall_redirect(const struct bridge *bridge, const struct firewall_redirect *redirects,
                       size_t count, struct err *err);

/* If another firewall will drop pods' traffic, says which and how to let it pass. Otherwise NULL.
 * The caller frees it. */
char *firewall_find_obstacle(void);

/* In a pod's network namespace: sends the host's connections to `port` on to 127.0.0.1. */
bool firewall_expose_loopback(const struct bridge *bridge, uint16_t port, struct err *err);
