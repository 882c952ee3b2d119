#include "node/keeper/services.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "base/alloc.h"
#include "node/keeper/firewall.h"

struct waiter {
    uint64_t call;
    int fd;
};

struct kept_services {
    struct keep *keep;
    struct buf redirects; /* at most one for each port of the bridge */
    struct buf waiters;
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

bool kept_services_listen(struct keep *keep, struct keep_order *order, struct err *err)
{
    const union address *address = &order->request.address;
    struct bridge_socket bound;
    if (!subnet_has(keep->bridge.services, ntohl(address->v4.sin_addr.s_addr)))
        return err_set(err, ERR_INVALID, "%s is not in %s, the range of cluster IPs",
                       address_format_ip(address).text, subnet_format(keep->bridge.services).text);
    if (!bridge_bind(&keep->bridge, SOCK_STREAM, 0, &bound))
        return err_errno(err, "cannot listen for %s", address_format(address).text);
    add_redirect(&keep->services->redirects,
                 &(struct firewall_redirect){*address, bound.bound_port});
    const struct waiter waiter = {order->request.call, bound.fd};
    buf_add(&keep->services->waiters, &waiter, sizeof waiter);
    start_installing(keep->services);
    return true;
}

struct kept_services *kept_services_new(struct keep *keep)
{
    struct kept_services *services = xcalloc(1, sizeof *services);
    services->keep = keep;
    return services;
}

void kept_services_free(struct kept_services *services)
{
    buf_fini(&services->redirects);
    buf_fini(&services->waiters);
    free(services);
}
