#include "node/net/relay.h"

#include <netinet/tcp.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/list.h"
#include "base/rations.h"
#include "node/net/socket.h"

enum {
    TUNNELS_MAX = 4096,
    DESCRIPTORS_SHARE = 16, /* of the process's, at two for a tunnel */
    CHUNK_SIZE = 64 * 1024,
};

struct relay {
    uv_loop_t *loop;
    const struct directory *directory;
    struct list listeners, tunnels;
    _Atomic size_t tunnel_count;
    size_t tunnel_max;
    char chunk[CHUNK_SIZE];
};

struct listener {
    struct relay *relay;
    struct list link;
    union address address;
    struct acceptor *acceptor;
};

/* A side is read only once the other has taken all that was read before. */
struct side {
    struct fd_watch *watch;
    struct buf unsent; /* what was read from it */
    bool ended, end_passed_on;
};

struct tunnel {
    struct relay *relay;
    struct list link;
    struct side client, server;
};

static void reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

/* A tunnel that is cut resets both sides, so that neither takes it for a clean end. */
static void tunnel_free(struct tunnel *tunnel, bool cut)
{
    struct side *sides[] = {&tunnel->client, &tunnel->server};
    for (size_t i = 0; i < countof(sides); i++) {
        if (cut)
            reset_on_close(fd_watch_fd(sides[i]->watch));
        fd_watch_close(sides[i]->watch);
        buf_fini(&sides[i]->unsent);
    }
    tunnel->relay->tunnel_count--;
    list_remove(&tunnel->link);
    free(tunnel);
}

static bool carry(struct side *from, struct side *to, char *chunk)
{
    struct slice data = buf_slice(&from->unsent);
    bool fresh = data.len == 0;
    if (fresh && !from->ended) {
        ssize_t size = read(fd_watch_fd(from->watch), chunk, CHUNK_SIZE);
        if (size < 0)
            return socket_would_block();
        data = (struct slice){chunk, size};
        from->ended = size == 0;
    }
    /* Also an empty send tells whether the connection has been made, as shutdown needs. */
    if (from->end_passed_on)
        return true;
    ssize_t sent = send(fd_watch_fd(to->watch), data.data, data.len, MSG_NOSIGNAL);
    if (sent < 0 && !socket_would_block())
        return false;
    if (fresh && data.len > (size_t)MAX(sent, 0))
        buf_add_slice(&from->unsent, slice_skip(data, MAX(sent, 0)));
    else if (!fresh)
        buf_consume(&from->unsent, MAX(sent, 0));
    if (from->unsent.len == 0)
        buf_fini(&from->unsent);
    if (from->ended && sent >= 0) {
        from->end_passed_on = true;
        shutdown(fd_watch_fd(to->watch), SHUT_WR);
    }
    return true;
}

static void watch_side(struct side *side, const struct side *other)
{
    bool reads = !side->ended && side->unsent.len == 0;
    bool writes = other->unsent.len || (other->ended && !other->end_passed_on);
    fd_watch_want(side->watch, (reads ? UV_READABLE : 0) | (writes ? UV_WRITABLE : 0));
}

static void on_ready(void *arg)
{
    struct tunnel *tunnel = arg;
    struct side *client = &tunnel->client, *server = &tunnel->server;
    if (!carry(server, client, tunnel->relay->chunk) ||
        !carry(client, server, tunnel->relay->chunk)) {
        tunnel_free(tunnel, true);
    } else if (client->end_passed_on && server->end_passed_on) {
        tunnel_free(tunnel, false);
    } else {
        watch_side(client, server);
        watch_side(server, client);
    }
}

static int connect_backend(const struct listener *listener, int client_fd)
{
    union address wanted = listener->address, peer = {0};
    getpeername(client_fd, &peer.any, &(socklen_t){sizeof peer});
    struct service *service = directory_find_ip(listener->relay->directory, wanted.v4.sin_addr);
    const struct backend *backend =
        service ? service_pick(service, address_port(&wanted), peer.v4.sin_addr) : NULL;
    if (!backend)
        return -1;
    wanted.v4.sin_addr = backend->ip;
    wanted.v4.sin_port = htons(backend->target_port);
    return address_connect(&wanted, SOCK_STREAM);
}

static void side_init(struct side *side, struct tunnel *tunnel, int fd)
{
    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    side->watch = fd_watch_new(tunnel->relay->loop, fd, on_ready, tunnel);
    fd_watch_want(side->watch, UV_READABLE);
}

static void on_connection(void *arg, int client_fd)
{
    struct listener *listener = arg;
    struct relay *relay = listener->relay;
    int server_fd =
        relay->tunnel_count < relay->tunnel_max ? connect_backend(listener, client_fd) : -1;
    if (server_fd < 0) {
        reset_on_close(client_fd);
        close(client_fd);
        return;
    }
    struct tunnel *tunnel = xcalloc(1, sizeof *tunnel);
    tunnel->relay = relay;
    side_init(&tunnel->client, tunnel, client_fd);
    side_init(&tunnel->server, tunnel, server_fd);
    list_push_back(&relay->tunnels, &tunnel->link);
    relay->tunnel_count++;
}

void relay_listen(struct relay *relay, const union address *address, int fd)
{
    struct listener *listener = xmalloc(sizeof *listener);
    *listener = (struct listener){.relay = relay, .address = *address};
    listener->acceptor = acceptor_new(relay->loop, fd, on_connection, listener);
    list_push_back(&relay->listeners, &listener->link);
}

static void listener_free(struct listener *listener)
{
    list_remove(&listener->link);
    acceptor_free(listener->acceptor);
    free(listener);
}

void relay_unlisten(struct relay *relay, struct in_addr ip)
{
    list_foreach(listener, &relay->listeners, struct listener, link) {
        if (listener->address.v4.sin_addr.s_addr == ip.s_addr) {
            acceptor_shut(listener->acceptor);
            listener_free(listener);
        }
    }
}

struct relay *relay_new(uv_loop_t *loop, const struct directory *directory)
{
    struct relay *relay = xmalloc(sizeof *relay);
    relay->loop = loop;
    relay->directory = directory;
    list_init(&relay->listeners);
    relay->tunnel_count = 0;
    relay->tunnel_max = MIN(ration_descriptors() / DESCRIPTORS_SHARE / 2, TUNNELS_MAX);
    list_init(&relay->tunnels);
    return relay;
}

void relay_stop_accepting(struct relay *relay)
{
    list_foreach(listener, &relay->listeners, struct listener, link)
        listener_free(listener);
}

bool relay_is_empty(const struct relay *relay)
{
    return relay->tunnel_count == 0;
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    list_foreach(tunnel, &relay->tunnels, struct tunnel, link)
        tunnel_free(tunnel, true);
    relay_stop_accepting(relay);
    free(relay);
}
