#include "node/keeper/services.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/fd_watch.h"
#include "base/file.h"
#include "base/map.h"
#include "node/keeper/firewall.h"

enum {
    OFFER_MS = 30 * 1000, /* a server that asks later gets a new socket */
};

struct waiter {
    uint64_t call;
    int fd;
};

/* A copy of a server's socket, at which connections wait for the next server. A server that has no
 * more use for a socket shuts it down. */
struct held {
    struct kept_services *services;
    const char *key;
    struct fd_watch *watch;
    unsigned server; /* the last that was given it */
};

struct kept_services {
    struct keep *keep;
    struct map held;      /* by address */
    struct buf redirects; /* at most one for each port of the bridge */
    struct buf waiters;
    struct delay *offer;
    size_t installing; /* how many of the waiters the running errand serves */
};

static bool install(void *arg, struct wire *result, struct err *err)
{
    (void)result;
    const struct kept_services *services = arg;
    return firewall_redirect(&services->keep->bridge, (const void *)services->redirects.data,
                             services->redirects.len / sizeof(struct firewall_redirect), err);
}

static void on_installed(void *arg, const struct errand_end *end);

/* One errand at a time writes them all, so the newest always wins. */
static void start_installing(struct kept_services *services)
{
    if (services->installing || !services->waiters.len)
        return;
    services->installing = services->waiters.len / sizeof(struct waiter);
    errand_start(&services->keep->reaper,
                 &(struct errand_spec){.work = install, .done = on_installed, .arg = services});
}

static void on_installed(void *arg, const struct errand_end *end)
{
    struct kept_services *services = arg;
    const struct waiter *waiters = (const void *)services->waiters.data;
    for (size_t i = 0; i < services->installing; i++) {
        if (end->failure) {
            close(waiters[i].fd);
            keep_answer(services->keep, waiters[i].call, end->failure);
        } else {
            keep_send(services->keep, &(struct keeper_answer){.call = waiters[i].call},
                      waiters[i].fd);
        }
    }
    buf_consume(&services->waiters, services->installing * sizeof *waiters);
    services->installing = 0;
    start_installing(services);
}

/* Drops what `added` supersedes. If the kernel gave out a port again, its socket was closed. */
static void add_redirect(struct buf *redirects, const struct firewall_redirect *added)
{
    struct firewall_redirect *all = (void *)redirects->data;
    size_t kept = 0;
    for (size_t i = 0; i < redirects->len / sizeof *all; i++) {
        const struct sockaddr_in *a = &all[i].address.v4, *b = &added->address.v4;
        if (all[i].port != added->port &&
            (a->sin_addr.s_addr != b->sin_addr.s_addr || a->sin_port != b->sin_port))
            all[kept++] = all[i];
    }
    buf_truncate(redirects, kept * sizeof *all);
    buf_add(redirects, added, sizeof *added);
}

static void release(void *arg)
{
    struct held *held = arg;
    if (!held)
        return;
    fd_watch_close(held->watch);
    map_remove(&held->services->held, held->key);
    free(held);
}

static void hold(struct kept_services *services, const char *key, int fd)
{
    release(map_get(&services->held, key));
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return;
    struct held *held = xmalloc(sizeof *held);
    *held = (struct held){services, map_put(&services->held, key, held),
                          fd_watch_new(&services->keep->loop, copy, release, held),
                          services->keep->servers};
    fd_watch_want(held->watch, UV_DISCONNECT);
}

/* A server that asks twice is about to shut the first socket down. */
static bool inherit(struct keep *keep, const char *key, struct bridge_socket *bound)
{
    const struct held *held = map_get(&keep->services->held, key);
    union address local = {0};
    if (!held || held->server == keep->servers ||
        getsockname(fd_watch_fd(held->watch), &local.any, &(socklen_t){sizeof local}) < 0)
        return false;
    bound->fd = fcntl(fd_watch_fd(held->watch), F_DUPFD_CLOEXEC, 0);
    bound->bound_port = address_port(&local);
    return bound->fd >= 0;
}

bool kept_services_listen(struct keep *keep, struct keep_order *order, struct err *err)
{
    const union address *address = &order->request.address;
    struct bridge_socket bound;
    if (!subnet_has(keep->bridge.services, ntohl(address->v4.sin_addr.s_addr)))
        return err_set(err, ERR_INVALID, "%s is not in %s, the range of cluster IPs",
                       address_format_ip(address).text, subnet_format(keep->bridge.services).text);
    const struct address_text key = address_format(address);
    if (!inherit(keep, key.text, &bound) && !bridge_bind(&keep->bridge, SOCK_STREAM, 0, &bound))
        return err_errno(err, "cannot listen for %s", key.text);
    hold(keep->services, key.text, bound.fd);
    add_redirect(&keep->services->redirects,
                 &(struct firewall_redirect){*address, bound.bound_port});
    const struct waiter waiter = {order->request.call, bound.fd};
    buf_add(&keep->services->waiters, &waiter, sizeof waiter);
    start_installing(keep->services);
    return true;
}

/* The last server may have died between a Service's deletion and the shutdown of its socket. */
static void on_offer_ended(void *arg)
{
    struct kept_services *services = arg;
    map_foreach(entry, &services->held) {
        struct held *held = entry->value;
        if (services->keep->requests && held->server != services->keep->servers)
            release(held);
    }
}

void kept_services_offer(struct kept_services *services)
{
    delay_start(services->offer, OFFER_MS);
}

struct kept_services *kept_services_new(struct keep *keep)
{
    struct kept_services *services = xcalloc(1, sizeof *services);
    services->keep = keep;
    services->offer = delay_new(&keep->loop, on_offer_ended, services);
    return services;
}

void kept_services_stop(struct kept_services *services)
{
    map_foreach(entry, &services->held)
        release(entry->value);
    map_fini(&services->held);
    delay_free(take(services->offer));
}

void kept_services_free(struct kept_services *services)
{
    buf_fini(&services->redirects);
    buf_fini(&services->waiters);
    free(services);
}
