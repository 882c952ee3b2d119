/* resolver.h: host names to addresses, on one loop and without blocking it.
 *
 * It follows /etc/hosts and /etc/resolv.conf. IP addresses, `localhost` and the names below it
 * (RFC 6761) need no server. c-ares is loaded for the first name that does. */
#pragma once

#include <uv.h>

#include "base/address.h"

/* Has every resolver of the process ask the cluster's name server, and complete short names such as
 * "name.namespace" and "name.namespace.svc" as a pod does. For where resolv.conf does not lead
 * there already. Safe on any thread; it holds for the lookups that start afterwards. */
void resolver_use_cluster(const union address *server, const char *cluster_domain);

enum {
    RESOLVER_MAX_ADDRESSES = 8
};

struct resolved {
    union address addresses[RESOLVER_MAX_ADDRESSES];
    size_t count; /* at least one */
    int64_t ttl_ms;
};

struct lookup;

/* `done` gets either `resolved`, or an error that names the host: ERR_NOT_FOUND if there is no such
 * name, ERR_UNAVAILABLE if no server answered. It runs once and never inline, and ends the lookup.
 */
struct lookup *lookup_start(uv_loop_t *uv, const char *host, uint16_t port,
                            void (*done)(void *arg, const struct resolved *resolved,
                                         const struct err *err),
                            void *arg);

/* Takes NULL. */
void lookup_cancel(struct lookup *lookup);
