#include "node/keeper/bridge.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "node/keeper/netlink.h"

enum {
    CHOSEN_PREFIX = 21, /* half is for pods, and a bridge has at most 1023 ports */
};

/* Where to look for a free subnet: private ranges that Docker, Podman, the usual Kubernetes
 * installers and home routers do not take first, and then the one reserved for benchmarks. */
static const struct subnet pools[] = {
    {0x0aa00000, 11}, /* 10.160.0.0 */
    {0xac180000, 13}, /* 172.24.0.0 */
    {0xc6120000, 15}, /* 198.18.0.0 */
};

union address address_from_host_order(uint32_t ip)
{
    union address address = {.v6 = {0}};
    address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(ip)};
    return address;
}

struct address_text subnet_format(struct subnet subnet)
{
    union address address = address_from_host_order(subnet.network);
    struct address_text out = address_format_ip(&address);
    size_t len = strlen(out.text);
    snprintf(out.text + len, sizeof out.text - len, "/%d", subnet.prefix);
    return out;
}

bool sysctl_write(struct slice name, struct slice value, struct err *err)
{
    scoped(free_drop) char *path = xasprintf("/proc/sys/%.*s", SLICE_ARG(name));
    for (char *dot = path; (dot = strchr(dot, '.'));)
        *dot = '/';
    return file_write(AT_FDCWD, path, value, 0, err);
}

void link_disable_ipv6(const char *name)
{
    scoped(free_drop) char *setting = xasprintf("net.ipv6.conf.%s.disable_ipv6", name);
    scoped(err_fini) struct err no_ipv6 = {0};
    sysctl_write(slice_of(setting), SLICE("1"), &no_ipv6);
}

/* The subnet */

static uint32_t mask_of(int prefix)
{
    return prefix ? UINT32_MAX << (32 - prefix) : 0;
}

bool subnet_has(struct subnet subnet, uint32_t ip)
{
    return (ip & mask_of(subnet.prefix)) == subnet.network;
}

bool subnet_parse(const char *text, struct subnet *subnet, struct err *err)
{
    struct slice rest = slice_of(text);
    scoped(free_drop) char *ip = slice_dup(slice_cut(&rest, '/'));
    struct in_addr address;
    uint64_t prefix;
    if (inet_pton(AF_INET, ip, &address) != 1 || !slice_to_u64(rest, 28, &prefix) || prefix < 8 ||
        (ntohl(address.s_addr) & ~mask_of(prefix)))
        return err_set(err, ERR_INVALID,
                       "--pod-cidr %s is not an IPv4 subnet between /8 and /28: give one such as "
                       "10.160.0.0/21",
                       text);
    *subnet = (struct subnet){ntohl(address.s_addr), prefix};
    return true;
}

static void collect_route(void *routes, const struct netlink_route *route)
{
    /* Shorter prefixes are default routes, whole or halved as VPNs do. */
    if (route->prefix >= 8)
        buf_add(routes, route, sizeof *route);
}

static const struct netlink_route *find_clash(const struct buf *routes, struct subnet subnet)
{
    const struct netlink_route *route = (const void *)routes->data;
    for (size_t i = 0; i < routes->len / sizeof *route; i++)
        if (!((route[i].network ^ subnet.network) & mask_of(MIN(route[i].prefix, subnet.prefix))))
            return &route[i];
    return NULL;
}

/* Each instance begins at a place of its own, so it gets the same subnet every time, and two that
 * start at the same moment do not reach for the same one. */
static bool choose_subnet(struct bridge *bridge, const struct buf *routes, struct err *err)
{
    for (size_t i = 0; i < countof(pools); i++) {
        uint32_t count = 1U << (CHOSEN_PREFIX - pools[i].prefix);
        for (uint32_t n = 0; n < count; n++) {
            uint32_t offset = (bridge->instance + n) % count << (32 - CHOSEN_PREFIX);
            bridge->subnet = (struct subnet){pools[i].network + offset, CHOSEN_PREFIX};
            if (!find_clash(routes, bridge->subnet))
                return true;
        }
    }
    return err_set(err, ERR_CONFLICT,
                   "this machine routes every subnet that knap would give to pods: name a free one "
                   "with --pod-cidr");
}

bool bridge_choose_subnet(struct bridge *bridge, const char *cidr, struct err *err)
{
    scoped(fd_drop) int netlink = netlink_open(NETLINK_ROUTE);
    scoped(buf_fini) struct buf routes = {0};
    if (!netlink_each_route(netlink, collect_route, &routes))
        return err_errno(err, "cannot list this machine's routes");
    if (!cidr)
        return choose_subnet(bridge, &routes, err);
    if (!subnet_parse(cidr, &bridge->subnet, err))
        return false;
    const struct netlink_route *clash = find_clash(&routes, bridge->subnet);
    char link[IFNAMSIZ];
    return !clash ||
           err_set(err, ERR_CONFLICT,
                   "--pod-cidr %s overlaps the route to %s on %s: choose another subnet, or leave "
                   "the option out",
                   cidr, subnet_format((struct subnet){clash->network, clash->prefix}).text,
                   if_indextoname(clash->link, link) ?: "this machine");
}

/* The bridge */

bool bridge_bind(const struct bridge *bridge, int type, uint16_t port, struct bridge_socket *bound)
{
    union address address = address_from_host_order(bridge->ip);
    socklen_t size = sizeof address.v4;
    const int on = 1;
    address.v4.sin_port = htons(port);
    scoped(fd_drop) int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        (type == SOCK_STREAM && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0) ||
        bind(fd, &address.any, size) < 0 || (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0) ||
        getsockname(fd, &address.any, &size) < 0)
        return false;
    bound->fd = take_fd(fd);
    bound->bound_port = address_port(&address);
    return true;
}

static bool open_socket(struct bridge *bridge, enum bridge_service service, int type, uint16_t port,
                        struct err *err)
{
    struct bridge_socket *own = &bridge->sockets[service];
    own->protocol = type == SOCK_STREAM ? "tcp" : "udp";
    own->port = port;
    return bridge_bind(bridge, type, port, own) ||
           (errno == EADDRINUSE && bridge_bind(bridge, type, 0, own)) ||
           err_errno(err, "cannot listen on port %u of the bridge %s", port, bridge->name);
}

static bool enable_forwarding(struct err *err)
{
    scoped(buf_fini) struct buf now = {0};
    if (file_read(AT_FDCWD, "/proc/sys/net/ipv4/ip_forward", 64, &now, err) &&
        slice_has_prefix(buf_slice(&now), SLICE("1")))
        return true;
    return sysctl_write(SLICE("net.ipv4.ip_forward"), SLICE("1"), err);
}

void bridge_init(struct bridge *bridge, uint32_t instance)
{
    *bridge = (struct bridge){.instance = instance};
    snprintf(bridge->name, sizeof bridge->name, "knap%08x", instance);
    for (int i = 0; i < BRIDGE_SERVICES; i++)
        bridge->sockets[i].fd = -1;
}

bool bridge_make(struct bridge *bridge, const char *cidr, struct err *err)
{
    scoped(fd_drop) int netlink = netlink_open(NETLINK_ROUTE);
    if ((cidr || !bridge->subnet.prefix) && !bridge_choose_subnet(bridge, cidr, err))
        return false;
    int half = bridge->subnet.prefix + 1;
    bridge->pods = (struct subnet){bridge->subnet.network, half};
    bridge->services = (struct subnet){bridge->subnet.network + (1U << (32 - half)), half};
    bridge->ip = bridge->pods.network + 1;
    if (!netlink_add_bridge(netlink, bridge->name, bridge->ip, bridge->instance) ||
        !(bridge->index = netlink_link_index(netlink, bridge->name)) ||
        !netlink_add_address(netlink, bridge->index, bridge->ip, bridge->subnet.prefix))
        return err_errno(err, "cannot make the bridge %s", bridge->name);
    link_disable_ipv6(bridge->name);
    if (!netlink_set_up(netlink, bridge->index))
        return err_errno(err, "cannot bring the bridge %s up", bridge->name);
    return open_socket(bridge, BRIDGE_GATEWAY, SOCK_STREAM, 80, err) &&
           open_socket(bridge, BRIDGE_DNS_UDP, SOCK_DGRAM, 53, err) &&
           open_socket(bridge, BRIDGE_DNS_TCP, SOCK_STREAM, 53, err) && enable_forwarding(err);
}

bool bridge_remove(struct bridge *bridge, struct err *err)
{
    for (int i = 0; i < BRIDGE_SERVICES; i++)
        fd_drop(&bridge->sockets[i].fd);
    scoped(fd_drop) int netlink = netlink_open(NETLINK_ROUTE);
    return netlink_delete_group(netlink, bridge->instance) ||
           err_errno(err, "cannot remove the bridge %s", bridge->name);
}
