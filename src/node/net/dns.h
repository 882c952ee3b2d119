/* dns.h: the pods' name server, over UDP and TCP. It answers for the cluster's domain, and forwards
 * the rest to the host's resolvers without caching. */
#pragma once

#include <uv.h>

#include "node/net/directory.h"

struct dns;

/* Uses its own duplicates of the sockets. `directory` and `resolv_path` must outlive it. */
struct dns *dns_new(uv_loop_t *loop, int udp_fd, int tcp_fd, const struct directory *directory,
                    const char *resolv_path);
void dns_free(struct dns *dns);
