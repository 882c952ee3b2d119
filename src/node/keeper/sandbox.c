#include "node/keeper/sandbox.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/file.h"
#include "node/keeper/idmap.h"
#include "node/keeper/keeper.h"
#include "node/keeper/netlink.h"

enum {
    SPARES = 2,
    REFILL_AFTER_MS = 50, /* so as not to compete with the cold start that took a spare */
    FIRST_HOST = 2,       /* after the subnet's own address and the bridge's */
    MAX_ADDRESSES = 1021, /* a bridge has no more ports */
};

struct sandbox_pool {
    struct reaper *reaper;
    const struct bridge *bridge;
    struct delay *refill;
    struct sandbox *spares[SPARES];
    size_t spare_count;
    bool refilling;
    /* Addresses are given out in turn, so that one is rarely reused while others remember it. */
    bool used[MAX_ADDRESSES];
    uint32_t address_count, next_address;
};

struct making {
    struct sandbox_pool *pool;
    uint32_t ip;
    void (*done)(void *, struct sandbox *, const struct err *);
    void *arg;
};

static const char *const namespace_files[] = {
    [SANDBOX_NET] = "/proc/self/ns/net",
    [SANDBOX_IPC] = "/proc/self/ns/ipc",
    [SANDBOX_UTS] = "/proc/self/ns/uts",
    [SANDBOX_MOUNTS] = "/proc/self/ns/mnt",
};

/* In the errand */

static bool add_veth(int host, const char *name, const struct bridge *bridge, int netns,
                     uint32_t ip)
{
    if (netlink_add_veth(host, name, bridge->index, bridge->instance, netns, ip))
        return true;
    /* The kernel has not yet got round to the last namespace that had this address. */
    return errno == EEXIST && netlink_delete_link(host, name) &&
           netlink_add_veth(host, name, bridge->index, bridge->instance, netns, ip);
}

/* Begins in `netns` and ends in `host_netns`, to which the socket `host` belongs. */
static bool connect_to_bridge(const struct bridge *bridge, uint32_t ip, int host, int host_netns,
                              int netns)
{
    char name[IFNAMSIZ];
    snprintf(name, sizeof name, "kp%08x%03x", bridge->instance, (ip - bridge->ip) & 0xfff);
    scoped(fd_drop) int pod = netlink_open(NETLINK_ROUTE);
    int port, eth0;
    if (!add_veth(host, name, bridge, netns, ip) || !(port = netlink_link_index(host, name)) ||
        !(eth0 = netlink_link_index(pod, "eth0")))
        return false;
    link_disable_ipv6("eth0");
    if (setns(host_netns, CLONE_NEWNET) < 0)
        return false;
    link_disable_ipv6(name);
    return netlink_set_up(pod, netlink_link_index(pod, "lo")) && netlink_set_up(pod, eth0) &&
           netlink_set_up(host, port) && netlink_add_address(pod, eth0, ip, bridge->pods.prefix) &&
           netlink_add_default_route(pod, eth0, bridge->ip) &&
           netlink_add_neighbour(pod, eth0, bridge->ip) &&
           netlink_add_neighbour(host, bridge->index, ip) &&
           /* Left alone, the kernel may take a second to notice that the links have a carrier. */
           netlink_link_index(pod, "eth0") && netlink_link_index(host, name) &&
           netlink_link_index(host, bridge->name) && netlink_pin_port(host, port, ip);
}

static bool build(void *arg, struct wire *result, struct err *err)
{
    const struct making *making = arg;
    scoped(fd_drop) int host = netlink_open(NETLINK_ROUTE);
    scoped(fd_drop) int host_netns = open(namespace_files[SANDBOX_NET], O_RDONLY | O_CLOEXEC);
    if (unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWNS) < 0 ||
        mount("shm", "run/shm", "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=1777,size=64m") <
            0)
        return err_errno(err, "cannot make the pod's namespaces");
    for (int i = 0; i < SANDBOX_FDS; i++) {
        int fd = i == SANDBOX_DIAG ? netlink_open(NETLINK_SOCK_DIAG)
                                   : open(namespace_files[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return err_errno(err, "cannot hold the pod's namespaces");
        wire_add_fd(result, fd);
    }
    /* As containerd has it: any user may listen on port 80, and ping. */
    scoped(free_drop) char *groups = xasprintf("0 %u", idmap_last_group());
    if (!sysctl_write(SLICE("net.ipv4.ip_unprivileged_port_start"), SLICE("0"), err) ||
        !sysctl_write(SLICE("net.ipv4.ping_group_range"), slice_of(groups), err))
        return false;
    return connect_to_bridge(making->pool->bridge, making->ip, host, host_netns,
                             result->fds[SANDBOX_NET]) ||
           err_errno(err, "cannot connect the pod to the bridge %s", making->pool->bridge->name);
}

bool sandbox_enter(const struct sandbox *sandbox, const char *folder, struct err *err)
{
    for (size_t i = 0; i < countof(namespace_files); i++)
        if (setns(sandbox->fds[i], 0) < 0)
            return err_errno(err, "cannot enter the pod's namespaces");
    return chdir(folder) == 0 || err_errno(err, "cannot enter %s", folder);
}

void sandbox_unlink(const struct bridge *bridge, uint32_t ip)
{
    scoped(fd_drop) int host = netlink_open(NETLINK_ROUTE);
    netlink_delete_neighbour(host, bridge->index, ip);
}

/* The pool */

static bool *usage_of(struct sandbox_pool *pool, uint32_t ip)
{
    return &pool->used[ip - pool->bridge->pods.network - FIRST_HOST];
}

static bool reserve_address(struct sandbox_pool *pool, uint32_t *ip)
{
    for (uint32_t tried = 0; tried < pool->address_count; tried++) {
        *ip = pool->bridge->pods.network + FIRST_HOST + pool->next_address;
        pool->next_address = (pool->next_address + 1) % pool->address_count;
        if (!*usage_of(pool, *ip))
            return *usage_of(pool, *ip) = true;
    }
    return false;
}

static void on_built(void *arg, const struct errand_end *end)
{
    scoped(free_drop) struct making *making = arg;
    scoped(err_fini) struct err err = {0};
    if (!end->failure && end->result->fd_count == SANDBOX_FDS) {
        struct sandbox *sandbox = xmalloc(sizeof *sandbox);
        sandbox->ip = making->ip;
        for (int i = 0; i < SANDBOX_FDS; i++)
            sandbox->fds[i] = take_fd(end->result->fds[i]);
        making->done(making->arg, sandbox, NULL);
        return;
    }
    *usage_of(making->pool, making->ip) = false;
    err_set(&err, ERR_UNAVAILABLE, "the keeper has too many files open: raise ulimit -n");
    making->done(making->arg, NULL, end->failure ?: &err);
}

bool sandbox_make(struct sandbox_pool *pool,
                  void (*done)(void *arg, struct sandbox *, const struct err *failure), void *arg,
                  struct err *err)
{
    uint32_t ip;
    if (!reserve_address(pool, &ip))
        return err_set(err, ERR_UNAVAILABLE, "all %u addresses for pods are in use: %s",
                       pool->address_count,
                       pool->address_count < MAX_ADDRESSES ? "give knap serve a larger --pod-cidr"
                                                           : "one machine runs no more pods");
    struct making *making = xmalloc(sizeof *making);
    *making = (struct making){pool, ip, done, arg};
    errand_start(pool->reaper,
                 &(struct errand_spec){.work = build, .done = on_built, .arg = making});
    return true;
}

/* After a failure nothing is tried again until a pod asks, which then reports the cause. */
static void on_spare(void *arg, struct sandbox *sandbox, const struct err *failure)
{
    struct sandbox_pool *pool = arg;
    pool->refilling = false;
    if (failure)
        return;
    pool->spares[pool->spare_count++] = sandbox;
    if (pool->refill && !delay_armed(pool->refill))
        delay_start(pool->refill, 0);
}

static void refill(void *arg)
{
    struct sandbox_pool *pool = arg;
    scoped(err_fini) struct err full = {0};
    if (!pool->refilling && pool->spare_count < SPARES)
        pool->refilling = sandbox_make(pool, on_spare, pool, &full);
}

struct sandbox *sandbox_take(struct sandbox_pool *pool)
{
    delay_start(pool->refill, REFILL_AFTER_MS);
    return pool->spare_count ? pool->spares[--pool->spare_count] : NULL;
}

void sandbox_free(struct sandbox_pool *pool, struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    for (int i = 0; i < SANDBOX_FDS; i++)
        fd_drop(&sandbox->fds[i]);
    *usage_of(pool, sandbox->ip) = false;
    free(sandbox);
}

struct sandbox_pool *sandbox_pool_new(struct reaper *reaper, const struct bridge *bridge)
{
    struct sandbox_pool *pool = xcalloc(1, sizeof *pool);
    pool->reaper = reaper;
    pool->bridge = bridge;
    pool->address_count = MIN((1U << (32 - bridge->pods.prefix)) - FIRST_HOST - 1, MAX_ADDRESSES);
    pool->refill = delay_new(reaper->poll.loop, refill, pool);
    refill(pool);
    return pool;
}

void sandbox_pool_stop(struct sandbox_pool *pool)
{
    delay_free(take(pool->refill));
}

void sandbox_pool_free(struct sandbox_pool *pool)
{
    while (pool->spare_count)
        sandbox_free(pool, pool->spares[--pool->spare_count]);
    free(pool);
}

/* Ports. /proc/net/tcp would walk every connection on the machine; sock_diag visits listeners. */

static bool takes_ipv4_too(const struct nlmsghdr *header)
{
    const struct nlattr *attribute;
    mnl_attr_for_each(attribute, header, sizeof(struct inet_diag_msg))
        if (mnl_attr_get_type(attribute) == INET_DIAG_SKV6ONLY)
            return !mnl_attr_get_u8(attribute);
    return true;
}

static int note_listener(const struct nlmsghdr *header, void *arg)
{
    struct buf *ports = arg;
    const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(header);
    const uint32_t *ip = socket->id.idiag_src;
    bool v6 = socket->idiag_family == AF_INET6;
    bool mapped = v6 && !ip[0] && !ip[1] && ip[2] == htonl(0xffff);
    uint32_t ipv4 = ntohl(ip[mapped ? 3 : 0]);
    struct keeper_port *port = (void *)buf_reserve(ports, sizeof *port);
    memset(port, 0, sizeof *port);
    port->port = ntohs(socket->id.idiag_sport);
    if (v6 && !mapped) {
        port->unreachable = (ip[0] | ip[1] | ip[2] | ip[3]) || !takes_ipv4_too(header);
    } else {
        port->loopback_only = ipv4 == INADDR_LOOPBACK;
        port->unreachable = !port->loopback_only && ipv4 >> 24 == IN_LOOPBACKNET;
    }
    buf_commit(ports, sizeof *port);
    return MNL_CB_OK;
}

/* Of the sockets on one port, the easiest to reach comes first. */
static int compare_ports(const void *a, const void *b)
{
    const struct keeper_port *x = a, *y = b;
    return (x->port - y->port) ?: (x->unreachable - y->unreachable) ?: x->loopback_only - y->loopback_only;
}

static bool dump_listeners(int diag, uint8_t family, struct buf *ports)
{
    struct netlink_request request;
    struct inet_diag_req_v2 *filter =
        netlink_begin(&request, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof *filter);
    filter->sdiag_family = family;
    filter->sdiag_protocol = IPPROTO_TCP;
    filter->idiag_states = 1 << TCP_LISTEN;
    return netlink_talk(diag, &request, note_listener, ports);
}

bool sandbox_list_ports(const struct sandbox *sandbox, struct buf *ports, struct err *err)
{
    scoped(buf_fini) struct buf all = {0};
    if (!dump_listeners(sandbox->fds[SANDBOX_DIAG], AF_INET, &all) ||
        !dump_listeners(sandbox->fds[SANDBOX_DIAG], AF_INET6, &all))
        return err_errno(err, "cannot list the pod's sockets");
    struct keeper_port *found = (void *)all.data;
    size_t count = all.len / sizeof *found;
    if (count)
        qsort(found, count, sizeof *found, compare_ports);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || found[i].port != found[i - 1].port)
            buf_add(ports, &found[i], sizeof *found);
    return true;
}
