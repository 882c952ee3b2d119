/* netlink.h: requests to the kernel about links, addresses and routes, each awaited in turn. They
 * act on the network namespace that the socket was opened in. On failure errno says why. IPv4
 * addresses are in host order. */
#pragma once

#include <libmnl/libmnl.h>

#include "base/macro.h"

struct netlink_request {
    union {
        struct nlmsghdr header;
        char bytes[1024];
    };
};

/* Begins a request, and returns its zeroed fixed part, of `size` bytes. */
void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags, size_t size);

/* Sends it, and calls `each` (may be NULL) on every answer. */
bool netlink_talk(int socket, struct netlink_request *request, mnl_cb_t each, void *arg);

/* A socket of the given family, or -1. */
int netlink_open(int family);

/* The hardware address of whoever has `ip`. Since it follows from the IP address, nobody's ARP
 * cache is ever wrong. */
struct netlink_mac {
    uint8_t bytes[6];
};
struct netlink_mac netlink_mac_of(uint32_t ip);

/* All of an instance's links are in one `group`, and can be deleted in one step. */
bool netlink_add_bridge(int socket, const char *name, uint32_t ip, uint32_t group);
/* A pair: `name` on the bridge, and eth0 in the namespace `peer_netns`. Both are down. */
bool netlink_add_veth(int socket, const char *name, int bridge, uint32_t group, int peer_netns,
                      uint32_t peer_ip);
bool netlink_delete_link(int socket, const char *name);
bool netlink_delete_group(int socket, uint32_t group);

/* The index of a link, or 0. Asking also makes a pending change of carrier take effect. */
int netlink_link_index(int socket, const char *name);
bool netlink_set_up(int socket, int link);
bool netlink_add_address(int socket, int link, uint32_t ip, int prefix);
bool netlink_add_default_route(int socket, int link, uint32_t gateway);

/* A permanent ARP entry. */
bool netlink_add_neighbour(int socket, int link, uint32_t ip);
bool netlink_delete_neighbour(int socket, int link, uint32_t ip);
/* Has the bridge send frames for `ip` to `port`, whoever else claims its hardware address. */
bool netlink_pin_port(int socket, int port, uint32_t ip);

struct netlink_route {
    uint32_t network;
    int prefix, link;
};

/* Visits the IPv4 routes of all tables. */
bool netlink_each_route(int socket, void (*visit)(void *arg, const struct netlink_route *route),
                        void *arg);
