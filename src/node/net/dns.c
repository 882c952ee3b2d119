/* A query goes upstream by the transport that it came by, so a truncated answer sends the client
 * back over TCP and nothing here needs to know about EDNS. Each forwarded query has a socket of its
 * own, whose random port makes a reply hard to forge. */
#include "node/net/dns.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/file.h"
#include "base/list.h"
#include "node/net/dns_message.h"
#include "node/net/resolv.h"
#include "node/net/socket.h"

enum {
    FORWARDS_MAX = 512,
    CLIENTS_MAX = 128,
    DATAGRAMS_PER_TURN = 64,
    READ_SIZE = 4096,
    SERVER_TIMEOUT_MS = 2000,
    CLIENT_IDLE_MS = 10 * 1000,
    RESOLV_FRESH_MS = 1000,
};

struct dns {
    uv_loop_t *loop;
    const struct directory *directory;
    struct fd_watch *udp;
    struct acceptor *acceptor;
    struct list forwards, clients;
    size_t forward_count, client_count;

    const char *resolv_path;
    struct resolv resolv;
    int64_t resolv_until_ms;
    size_t first_server; /* the one that answered last */
};

/* A socket with messages under way. Over TCP each message follows its length (RFC 1035, 4.2.2). */
struct channel {
    struct fd_watch *watch;
    struct delay *deadline;
    struct buf in, out;
};

/* A TCP connection from a pod. It has one query at a time. */
struct client {
    struct dns *dns;
    struct list link;
    struct channel channel;
    struct forward *forward;
};

struct asker {
    struct client *client; /* NULL: it came over UDP, from: */
    union address address;
};

struct forward {
    struct dns *dns;
    struct list link;
    struct asker asker;
    struct buf query, chase; /* the second is asked instead, if it is not empty */
    struct channel channel;
    size_t server, tries;
};

static void channel_add(struct channel *channel, struct slice message)
{
    buf_add(&channel->out, &(uint16_t){htons(message.len)}, 2);
    buf_add_slice(&channel->out, message);
}

/* The first message that has arrived whole; its `data` is NULL if there is none. */
static struct slice channel_message(const struct channel *channel)
{
    const uint8_t *bytes = (const uint8_t *)channel->in.data;
    size_t size = channel->in.len >= 2 ? bytes[0] << 8 | bytes[1] : 0;
    return channel->in.len >= 2 + size ? (struct slice){channel->in.data + 2, size}
                                       : (struct slice){0};
}

/* Sends what waits, and else reads towards a whole message. Fails if the peer has gone. */
static bool channel_pump(struct channel *channel)
{
    int fd = fd_watch_fd(channel->watch);
    ssize_t size = 1;
    if (channel->out.len) {
        size = send(fd, channel->out.data, channel->out.len, MSG_NOSIGNAL);
        buf_consume(&channel->out, MAX(size, 0));
    } else if (!channel_message(channel).data) {
        size = read(fd, buf_reserve(&channel->in, READ_SIZE), READ_SIZE);
        buf_commit(&channel->in, MAX(size, 0));
    }
    fd_watch_want(channel->watch, channel->out.len ? UV_WRITABLE : UV_READABLE);
    return size > 0 || (size < 0 && socket_would_block());
}

static void channel_close(struct channel *channel)
{
    fd_watch_close(take(channel->watch));
    buf_fini(&channel->in);
    buf_fini(&channel->out);
}

static size_t max_reply_size(const struct asker *asker)
{
    return asker->client ? DNS_MESSAGE_MAX : DNS_UDP_MAX;
}

static void reply(struct dns *dns, const struct asker *asker, struct slice message)
{
    if (asker->client) {
        channel_add(&asker->client->channel, message);
        fd_watch_want(asker->client->channel.watch, UV_WRITABLE);
    } else {
        sendto(fd_watch_fd(dns->udp), message.data, message.len, 0, &asker->address.any,
               address_size(&asker->address));
    }
}

static void reply_failure(struct dns *dns, const struct asker *asker, struct slice query)
{
    scoped(buf_fini) struct buf message = {0};
    dns_fail(query, &message);
    reply(dns, asker, buf_slice(&message));
}

static void forward_free(struct forward *forward)
{
    if (forward->asker.client)
        forward->asker.client->forward = NULL;
    forward->dns->forward_count--;
    list_remove(&forward->link);
    channel_close(&forward->channel);
    delay_free(forward->channel.deadline);
    buf_fini(&forward->query);
    buf_fini(&forward->chase);
    free(forward);
}

static void forward_finish(struct forward *forward, struct slice answer)
{
    scoped(buf_fini) struct buf chased = {0};
    if (forward->chase.len)
        dns_finish_chase(buf_slice(&forward->query), answer, max_reply_size(&forward->asker),
                         &chased);
    reply(forward->dns, &forward->asker, chased.len ? buf_slice(&chased) : answer);
    forward->dns->first_server = forward->server;
    forward_free(forward);
}

static void ask_next_server(void *arg);

static void on_server_ready(void *arg)
{
    struct forward *forward = arg;
    struct channel *channel = &forward->channel;
    struct slice answer = {0};
    bool alive;
    if (forward->asker.client) {
        alive = channel_pump(channel);
        answer = channel_message(channel);
    } else {
        char *space = buf_reserve(&channel->in, DNS_MESSAGE_MAX);
        ssize_t size = read(fd_watch_fd(channel->watch), space, DNS_MESSAGE_MAX);
        alive = size >= 0 || socket_would_block();
        answer = (struct slice){space, MAX(size, 0)};
    }
    if (dns_replies_to(answer, buf_slice(&forward->query)))
        forward_finish(forward, answer);
    else if (!alive || (forward->asker.client && answer.data))
        ask_next_server(forward);
}

static bool ask_server(struct forward *forward, const union address *server)
{
    struct channel *channel = &forward->channel;
    struct slice query = buf_slice(forward->chase.len ? &forward->chase : &forward->query);
    bool tcp = forward->asker.client != NULL;
    scoped(fd_drop) int fd = address_connect(server, tcp ? SOCK_STREAM : SOCK_DGRAM);
    if (fd < 0 || (!tcp && send(fd, query.data, query.len, 0) < 0))
        return false;
    if (tcp)
        channel_add(channel, query);
    channel->watch = fd_watch_new(forward->dns->loop, take_fd(fd), on_server_ready, forward);
    fd_watch_want(channel->watch, tcp ? UV_WRITABLE : UV_READABLE);
    delay_start(channel->deadline, SERVER_TIMEOUT_MS);
    return true;
}

static void ask_next_server(void *arg)
{
    struct forward *forward = arg;
    struct dns *dns = forward->dns;
    channel_close(&forward->channel);
    while (forward->tries < dns->resolv.server_count) {
        forward->server = (forward->server + (forward->tries++ > 0)) % dns->resolv.server_count;
        if (ask_server(forward, &dns->resolv.servers[forward->server]))
            return;
    }
    reply_failure(dns, &forward->asker, buf_slice(&forward->query));
    forward_free(forward);
}

/* Takes the contents of `chase`. */
static void forward_start(struct dns *dns, const struct asker *asker, struct slice query,
                          struct buf *chase)
{
    if (clock_mono_ms() >= dns->resolv_until_ms) { /* a laptop changes networks */
        resolv_fini(&dns->resolv);
        dns->resolv = resolv_read(dns->resolv_path);
        dns->resolv_until_ms = clock_mono_ms() + RESOLV_FRESH_MS;
    }
    struct forward *forward = xmalloc(sizeof *forward);
    *forward = (struct forward){
        .dns = dns,
        .asker = *asker,
        .chase = *chase,
        .channel.deadline = delay_new(dns->loop, ask_next_server, forward),
        .server = dns->first_server,
    };
    *chase = (struct buf){0};
    buf_add_slice(&forward->query, query);
    list_push_back(&dns->forwards, &forward->link);
    dns->forward_count++;
    if (asker->client)
        asker->client->forward = forward;
    ask_next_server(forward);
}

static void serve(struct dns *dns, const struct asker *asker, struct slice query)
{
    scoped(buf_fini) struct buf out = {0};
    enum dns_action action = dns_answer(dns->directory, query, max_reply_size(asker), &out);
    if (action == DNS_REPLY)
        reply(dns, asker, buf_slice(&out));
    else if (action != DNS_DROP && dns->forward_count >= FORWARDS_MAX)
        reply_failure(dns, asker, query);
    else if (action != DNS_DROP)
        forward_start(dns, asker, query, &out);
}

static void on_datagram(void *arg)
{
    struct dns *dns = arg;
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        char query[READ_SIZE];
        struct asker asker = {0};
        ssize_t size = recvfrom(fd_watch_fd(dns->udp), query, sizeof query, 0, &asker.address.any,
                                &(socklen_t){sizeof asker.address});
        if (size < 0)
            break;
        serve(dns, &asker, (struct slice){query, size});
    }
    fd_watch_want(dns->udp, UV_READABLE);
}

static void client_free(void *arg)
{
    struct client *client = arg;
    if (client->forward)
        forward_free(client->forward);
    client->dns->client_count--;
    list_remove(&client->link);
    channel_close(&client->channel);
    delay_free(client->channel.deadline);
    free(client);
}

static void on_client_ready(void *arg)
{
    struct client *client = arg;
    struct channel *channel = &client->channel;
    if (!channel_pump(channel)) {
        client_free(client);
        return;
    }
    for (struct slice query;
         !channel->out.len && !client->forward && (query = channel_message(channel)).data;) {
        serve(client->dns, &(struct asker){.client = client}, query);
        buf_consume(&channel->in, 2 + query.len);
        delay_start(channel->deadline, CLIENT_IDLE_MS);
    }
    if (client->forward)
        fd_watch_want(channel->watch, 0);
}

static void on_connection(void *arg, int fd)
{
    struct dns *dns = arg;
    if (dns->client_count == CLIENTS_MAX)
        client_free(list_first(&dns->clients, struct client, link));
    struct client *client = xcalloc(1, sizeof *client);
    client->dns = dns;
    client->channel.watch = fd_watch_new(dns->loop, fd, on_client_ready, client);
    client->channel.deadline = delay_new(dns->loop, client_free, client);
    fd_watch_want(client->channel.watch, UV_READABLE);
    delay_start(client->channel.deadline, CLIENT_IDLE_MS);
    list_push_back(&dns->clients, &client->link);
    dns->client_count++;
}

struct dns *dns_new(uv_loop_t *loop, int udp_fd, int tcp_fd, const struct directory *directory,
                    const char *resolv_path)
{
    struct dns *dns = xmalloc(sizeof *dns);
    *dns = (struct dns){
        .loop = loop,
        .directory = directory,
        .udp = fd_watch_new(loop, fcntl(udp_fd, F_DUPFD_CLOEXEC, 0), on_datagram, dns),
        .acceptor = acceptor_new(loop, fcntl(tcp_fd, F_DUPFD_CLOEXEC, 0), on_connection, dns),
        .resolv_path = resolv_path,
    };
    list_init(&dns->forwards);
    list_init(&dns->clients);
    fd_watch_want(dns->udp, UV_READABLE);
    return dns;
}

void dns_free(struct dns *dns)
{
    if (!dns)
        return;
    list_foreach(client, &dns->clients, struct client, link)
        client_free(client);
    list_foreach(forward, &dns->forwards, struct forward, link)
        forward_free(forward);
    acceptor_free(dns->acceptor);
    fd_watch_close(dns->udp);
    resolv_fini(&dns->resolv);
    free(dns);
}
