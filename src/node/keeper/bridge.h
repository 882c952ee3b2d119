/* bridge.h: the pods' subnet, the bridge that joins them, and the server's sockets on it. Blocks.
 */
#pragma once

#include <net/if.h>

#include "base/address.h"
#include "base/slice.h"

/* In host order. */
struct subnet {
    uint32_t network;
    int prefix;
};

enum bridge_service {
    BRIDGE_GATEWAY,
    BRIDGE_DNS_UDP,
    BRIDGE_DNS_TCP,
    BRIDGE_SERVICES,
};

struct bridge_socket {
    int fd;
    const char *protocol;
    uint16_t port;       /* what pods connect to */
    uint16_t bound_port; /* another, if a program on the host has `port` on every address */
};

struct bridge {
    uint32_t instance;
    char name[IFNAMSIZ];
    int index;
    struct subnet subnet;
    struct subnet pods, services; /* its two halves */
    uint32_t ip;                  /* the first of `pods` */
    struct bridge_socket sockets[BRIDGE_SERVICES];
};

/* Names it, and changes nothing. */
void bridge_init(struct bridge *bridge, uint32_t instance);

/* `cidr` is NULL for a subnet that no route of the current network namespace overlaps. */
bool bridge_choose_subnet(struct bridge *bridge, const char *cidr, struct err *err);

/* Chooses the subnet unless that is done, and turns IP forwarding on. */
bool bridge_make(struct bridge *bridge, const char *cidr, struct err *err);

/* Closes the sockets and deletes all the instance's links, also those of an earlier run. */
bool bridge_remove(struct bridge *bridge, struct err *err);

/* Binds a non-blocking socket, which listens if it is a stream. Port 0 is any. Sets errno. */
bool bridge_bind(const struct bridge *bridge, int type, uint16_t port, struct bridge_socket *bound);

/* Reads the value of --pod-cidr. */
bool subnet_parse(const char *text, struct subnet *subnet, struct err *err);
bool subnet_has(struct subnet subnet, uint32_t ip);
struct address_text subnet_format(struct subnet subnet);
union address address_from_host_order(uint32_t ip);

/* Keeps a link of the current namespace from soliciting routers and probing for duplicates. */
void link_disable_ipv6(const char *name);

/* Sets "net.ipv4.ip_forward" or the like, in the current namespaces. */
bool sysctl_write(struct slice name, struct slice value, struct err *err);
