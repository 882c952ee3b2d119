/* Each lookup has a c-ares channel of its own. Lookups are rare, since their owners keep the
 * answers, and so a change of resolv.conf needs no watching and nothing is held between them. */
#include "http/resolver.h"

#include <ares.h>
#include <fcntl.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/dynlib.h"
#include "base/fd_watch.h"
#include "base/list.h"
#include "base/socket_feed.h"
#include "base/text.h"

enum {
    TRY_TIMEOUT_MS = 2000,
    TRIES = 2,
    /* A name with fewer dots, such as "name.namespace.svc", is tried in the cluster first. */
    CLUSTER_NDOTS = 3,
    FIXED_TTL_MS = 3600 * 1000,
};

/* clang-format off */
#define ARES_FUNCTIONS(X) \
    X(destroy) X(freeaddrinfo) X(getaddrinfo) X(init_options) X(library_init) X(process_fd) \
    X(set_servers_ports_csv) X(set_socket_configure_callback) X(strerror) X(timeout)
/* clang-format on */
#define SLOT(name) __typeof__(ares_##name) *(name);
#define SYMBOL(name) {"ares_" #name, &ares.name},

static struct {
    ARES_FUNCTIONS(SLOT)
} ares;

static struct {
    pthread_mutex_t lock;
    struct cluster_dns {
        union address server;
        char services[256]; /* "svc.<domain>", or empty for no cluster */
    } dns;
} cluster = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct lookup {
    uv_loop_t *uv;
    char *host;
    uint16_t port;
    ares_channel channel;
    struct list sockets;
    struct delay *timer; /* c-ares' next timeout, and then the delivery of the result */

    bool finished;
    struct resolved resolved;
    struct err err;
    void (*done)(void *arg, const struct resolved *resolved, const struct err *err);
    void *arg;
};

struct lookup_socket {
    struct list link;
    struct lookup *lookup;
    int fd;
    bool writing;
    struct fd_watch *watch;
};

void resolver_use_cluster(const union address *server, const char *cluster_domain)
{
    pthread_mutex_lock(&cluster.lock);
    cluster.dns.server = *server;
    snprintf(cluster.dns.services, sizeof cluster.dns.services, "svc.%s", cluster_domain);
    pthread_mutex_unlock(&cluster.lock);
}

static bool start_library(struct err *err)
{
    int status = ares.library_init(ARES_LIB_INIT_ALL);
    return status == ARES_SUCCESS ||
           err_set(err, ERR_SYSTEM, "cannot start c-ares: %s", ares.strerror(status));
}

static bool load_library(struct err *err)
{
    static const struct dynlib_symbol symbols[] = {ARES_FUNCTIONS(SYMBOL)};
    static struct dynlib lib = {
        .soname = "libcares.so.2",
        .package = "libc-ares2",
        .symbols = symbols,
        .symbol_count = countof(symbols),
        .init = start_library,
    };
    return dynlib_load(&lib, err);
}

static void wait_for_more(struct lookup *lookup)
{
    struct timeval most = {.tv_sec = TRY_TIMEOUT_MS / 1000}, space;
    const struct timeval *left =
        lookup->finished ? NULL : ares.timeout(lookup->channel, &most, &space);
    delay_start(lookup->timer, left ? left->tv_sec * 1000 + left->tv_usec / 1000 + 1 : 0);
}

static void on_socket_ready(void *arg)
{
    struct lookup_socket *socket = arg;
    struct lookup *lookup = socket->lookup;
    /* An error has stopped the polling, and c-ares may keep the socket. */
    fd_watch_want(socket->watch, UV_READABLE | (socket->writing ? UV_WRITABLE : 0));
    ares.process_fd(lookup->channel, socket->fd, socket->writing ? socket->fd : ARES_SOCKET_BAD);
    wait_for_more(lookup);
}

static struct lookup_socket *find_socket(struct lookup *lookup, int fd)
{
    list_foreach(socket, &lookup->sockets, struct lookup_socket, link)
        if (socket->fd == fd)
            return socket;
    return NULL;
}

static void on_socket_state(void *arg, ares_socket_t fd, int reading, int writing)
{
    struct lookup *lookup = arg;
    struct lookup_socket *socket = find_socket(lookup, fd);
    if (!reading && !writing) {
        if (socket) {
            list_remove(&socket->link);
            fd_watch_close(socket->watch);
            free(socket);
        }
        return;
    }
    if (!socket) {
        /* The watch closes what it is given, and so does c-ares. Without one the lookup times out.
         */
        int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        if (copy < 0)
            return;
        socket = xmalloc(sizeof *socket);
        *socket = (struct lookup_socket){.lookup = lookup, .fd = fd};
        socket->watch = fd_watch_new(lookup->uv, copy, on_socket_ready, socket);
        list_push_back(&lookup->sockets, &socket->link);
    }
    socket->writing = writing;
    fd_watch_want(socket->watch, UV_READABLE | (writing ? UV_WRITABLE : 0));
}

/* The families take turns (RFC 8305, section 4), so that one without a route cannot use up every
 * attempt. IPv4 goes first, since hosts with a broken IPv6 route are the common case. */
static void take_addresses(struct lookup *lookup, const struct ares_addrinfo *info)
{
    struct resolved *resolved = &lookup->resolved;
    const struct ares_addrinfo_node *next[] = {info->nodes, info->nodes};
    for (size_t turn = 0; (next[0] || next[1]) && resolved->count < RESOLVER_MAX_ADDRESSES;
         turn ^= 1) {
        const struct ares_addrinfo_node *node = next[turn];
        while (node && node->ai_family != (turn ? AF_INET6 : AF_INET))
            node = node->ai_next;
        next[turn] = node ? node->ai_next : NULL;
        if (!node)
            continue;
        union address *address = &resolved->addresses[resolved->count++];
        memcpy(address, node->ai_addr, MIN(node->ai_addrlen, sizeof *address));
        *(turn ? &address->v6.sin6_port : &address->v4.sin_port) = htons(lookup->port);
        resolved->ttl_ms = MIN(resolved->ttl_ms, (int64_t)node->ai_ttl * 1000);
    }
}

static void on_answer(void *arg, int status, int timeouts, struct ares_addrinfo *info)
{
    (void)timeouts;
    struct lookup *lookup = arg;
    lookup->finished = true;
    if (info) {
        take_addresses(lookup, info);
        ares.freeaddrinfo(info);
    }
    if (lookup->resolved.count)
        return;
    if (status == ARES_SUCCESS || status == ARES_ENOTFOUND || status == ARES_ENODATA ||
        status == ARES_EBADNAME)
        err_set(&lookup->err, ERR_NOT_FOUND, "there is no such host");
    else
        err_set(&lookup->err, ERR_UNAVAILABLE, "no name server answered (%s)",
                ares.strerror(status));
}

static int on_new_socket(ares_socket_t fd, int type, void *arg)
{
    (void)type, (void)arg;
    return socket_feed_replace(fd) ? ARES_SUCCESS : -1;
}

static bool ask(struct lookup *lookup, struct err *err)
{
    pthread_mutex_lock(&cluster.lock);
    struct cluster_dns dns = cluster.dns;
    pthread_mutex_unlock(&cluster.lock);

    char *domains[] = {dns.services, dns.services + strlen("svc.")};
    bool fed = *dns.services && socket_feed_covers(&dns.server); /* which means TCP */
    struct ares_options options = {
        .flags = ARES_FLAG_USEVC,
        .timeout = TRY_TIMEOUT_MS,
        .tries = TRIES,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = lookup,
        .domains = domains,
        .ndomains = countof(domains),
        .ndots = CLUSTER_NDOTS,
    };
    int given = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB |
                (*dns.services ? ARES_OPT_DOMAINS | ARES_OPT_NDOTS : 0) |
                (fed ? ARES_OPT_FLAGS : 0);
    int status = ares.init_options(&lookup->channel, &options, given);
    if (status == ARES_SUCCESS && *dns.services)
        status = ares.set_servers_ports_csv(lookup->channel, address_format(&dns.server).text);
    if (status != ARES_SUCCESS)
        return err_set(err, ERR_SYSTEM, "%s", ares.strerror(status));
    if (fed)
        ares.set_socket_configure_callback(lookup->channel, on_new_socket, NULL);

    struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT, .ai_socktype = SOCK_STREAM};
    ares.getaddrinfo(lookup->channel, lookup->host, NULL, &hints, on_answer, lookup);
    return true;
}

static bool known_already(struct lookup *lookup)
{
    struct resolved *resolved = &lookup->resolved;
    if (address_from_ip(lookup->host, lookup->port, &resolved->addresses[0])) {
        resolved->count = 1;
    } else if (text_eq(lookup->host, "localhost") || text_has_suffix(lookup->host, ".localhost")) {
        address_from_ip("127.0.0.1", lookup->port, &resolved->addresses[0]);
        address_from_ip("::1", lookup->port, &resolved->addresses[1]);
        resolved->count = 2;
    }
    return resolved->count;
}

static void on_timer(void *arg)
{
    struct lookup *lookup = arg;
    if (!lookup->finished) {
        ares.process_fd(lookup->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
        wait_for_more(lookup);
        return;
    }
    bool found = lookup->resolved.count;
    if (!found)
        err_wrap(&lookup->err, "cannot resolve %s", lookup->host);
    lookup->done(lookup->arg, found ? &lookup->resolved : NULL, found ? NULL : &lookup->err);
    lookup_cancel(lookup);
}

struct lookup *lookup_start(uv_loop_t *uv, const char *host, uint16_t port,
                            void (*done)(void *arg, const struct resolved *resolved,
                                         const struct err *err),
                            void *arg)
{
    struct lookup *lookup = xmalloc(sizeof *lookup);
    *lookup = (struct lookup){
        .uv = uv,
        .host = xstrdup(host),
        .port = port,
        .timer = delay_new(uv, on_timer, lookup),
        .resolved.ttl_ms = FIXED_TTL_MS,
        .done = done,
        .arg = arg,
    };
    list_init(&lookup->sockets);
    for (char *c = lookup->host; *c; c++)
        *c = ascii_lower(*c);
    if (known_already(lookup) || !load_library(&lookup->err) || !ask(lookup, &lookup->err))
        lookup->finished = true;
    wait_for_more(lookup);
    return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
    if (!lookup)
        return;
    if (lookup->channel)
        ares.destroy(lookup->channel); /* which reports each socket as closed */
    delay_free(lookup->timer);
    err_fini(&lookup->err);
    free(lookup->host);
    free(lookup);
}
