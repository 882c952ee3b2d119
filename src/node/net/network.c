#include "node/net/network.h"

#include "base/alloc.h"
#include "base/loop_thread.h"
#include "node/keeper/keeper.h"
#include "node/net/dns.h"
#include "node/net/relay.h"
#include "node/net/resolv.h"

struct network {
    struct loop_thread thread;
    const struct keeper_info *host;
    struct directory directory;
    struct dns *dns;
    struct relay *relay;
};

struct update {
    struct network *network;
    struct service *put;
    char *removed;
    union address address;
    int fd; /* to listen on for `address`; -1 to stop listening */
};

static void apply(void *arg)
{
    struct update *update = arg;
    struct network *network = update->network;
    if (update->put)
        directory_put(&network->directory, update->put);
    else if (update->removed)
        directory_remove(&network->directory, update->removed);
    else if (update->fd >= 0)
        relay_listen(network->relay, &update->address, update->fd);
    else
        relay_unlisten(network->relay, update->address.v4.sin_addr);
    free(update->removed);
    free(update);
}

static void post(struct update fields)
{
    struct update *update = xmalloc(sizeof *update);
    *update = fields;
    mailbox_post(fields.network->thread.mailbox, apply, update);
}

void network_put(struct network *network, struct service *service)
{
    post((struct update){network, .put = service});
}

void network_remove(struct network *network, const char *ns, const char *name)
{
    post((struct update){network, .removed = xasprintf("%s.%s", name, ns)});
}

void network_listen(struct network *network, const union address *address, int fd)
{
    post((struct update){network, .address = *address, .fd = fd});
}

void network_unlisten(struct network *network, const union address *address)
{
    post((struct update){network, .address = *address, .fd = -1});
}

static void begin(void *arg)
{
    struct network *network = arg;
    network->relay = relay_new(&network->thread.loop, &network->directory);
}

static void start_dns(void *arg)
{
    struct network *network = arg;
    const struct keeper_info *host = network->host;
    network->dns = dns_new(&network->thread.loop, host->dns_udp_fd, host->dns_tcp_fd,
                           &network->directory, RESOLV_PATH);
}

void network_start_dns(struct network *network)
{
    mailbox_post(network->thread.mailbox, start_dns, network);
}

static void stop_accepting(void *arg)
{
    struct network *network = arg;
    dns_free(take(network->dns));
    relay_stop_accepting(network->relay);
}

void network_suspend(struct network *network)
{
    mailbox_post(network->thread.mailbox, stop_accepting, network);
    loop_thread_suspend(&network->thread);
}

bool network_resume(struct network *network, struct err *err)
{
    return loop_thread_resume(&network->thread, err);
}

bool network_is_empty(const struct network *network)
{
    return relay_is_empty(network->relay);
}

struct network *network_new(const struct keeper_info *host, struct err *err)
{
    scoped(free_drop) struct network *network = xcalloc(1, sizeof *network);
    network->host = host;
    if (!loop_thread_start(&network->thread, "knap-network", err))
        return NULL;
    mailbox_post(network->thread.mailbox, begin, network);
    return take(network);
}

static void end(void *arg)
{
    struct network *network = arg;
    dns_free(network->dns);
    relay_free(network->relay);
    directory_fini(&network->directory);
}

void network_free(struct network *network)
{
    if (network)
        loop_thread_join(&network->thread, end, network);
    free(network);
}
