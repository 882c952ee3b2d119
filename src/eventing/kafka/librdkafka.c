#include "eventing/kafka/librdkafka.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/dynlib.h"
#include "base/log.h"
#include "base/socket_feed.h"
#include "base/text.h"
#include "http/resolver.h"

struct rdkafka rdkafka;

#define SYMBOL(name) {"rd_kafka_" #name, &rdkafka.name},

static const struct dynlib_symbol symbols[] = {RDKAFKA_FUNCTIONS(SYMBOL)};

bool rdkafka_load(struct err *err)
{
    static struct dynlib lib = {
        .soname = "librdkafka.so.1",
        .package = "librdkafka1",
        .symbols = symbols,
        .symbol_count = countof(symbols),
    };
    return dynlib_load(&lib, err);
}

void rdkafka_partitions_drop(rd_kafka_topic_partition_list_t **list)
{
    if (*list)
        rdkafka.topic_partition_list_destroy(take(*list));
}

/* One allocation, which starts with the head of the list. */
struct answer {
    struct addrinfo list[RESOLVER_MAX_ADDRESSES];
    struct resolved resolved;
    int code;
};

static void on_resolved(void *arg, const struct resolved *resolved, const struct err *err)
{
    struct answer *answer = arg;
    if (!resolved) {
        answer->code = err->code == ERR_NOT_FOUND ? EAI_NONAME : EAI_AGAIN;
        return;
    }
    answer->resolved = *resolved;
    answer->code = 0;
    for (size_t i = 0; i < resolved->count; i++) {
        union address *address = &answer->resolved.addresses[i];
        answer->list[i] = (struct addrinfo){
            .ai_family = address->any.sa_family,
            .ai_socktype = SOCK_STREAM,
            .ai_addr = &address->any,
            .ai_addrlen = address_size(address),
            .ai_next = i + 1 < resolved->count ? &answer->list[i + 1] : NULL,
        };
    }
}

/* Both getaddrinfo and freeaddrinfo, on a thread of the library's that expects to be blocked. */
static int resolve(const char *host, const char *service, const struct addrinfo *hints,
                   struct addrinfo **result, void *opaque)
{
    (void)hints;
    (void)opaque;
    if (!host) {
        free(*result);
        return 0;
    }
    int64_t port;
    if (!text_to_i64(service, 0, UINT16_MAX, &port))
        return EAI_SERVICE;
    uv_loop_t loop;
    if (uv_loop_init(&loop) != 0)
        return EAI_AGAIN;
    scoped(free_drop) struct answer *answer = xcalloc(1, sizeof *answer);
    answer->code = EAI_AGAIN;
    lookup_start(&loop, host, (uint16_t)port, on_resolved, answer);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    if (answer->code)
        return answer->code;
    *result = take(answer)->list;
    return 0;
}

/* Returns 0 or an errno. */
static int connect_socket(int fd, const struct sockaddr *peer, int size, const char *id,
                          void *opaque)
{
    (void)id, (void)opaque;
    const int on = 1;
    union address address = {0};
    memcpy(&address, peer, MIN((size_t)size, sizeof address));
    if (socket_feed_covers(&address)) {
        if (!socket_feed_replace(fd))
            return errno;
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }
    return connect(fd, peer, size) == 0 || errno == EINPROGRESS ? 0 : errno;
}

/* What matters also comes as an event, and ends in a condition. */
static void on_log(const rd_kafka_t *rk, int level, const char *facility, const char *text)
{
    (void)level;
    log_note("kafka", "%s: %s: %s", rk ? rdkafka.name(rk) : "", facility, text);
}

rd_kafka_conf_t *rdkafka_conf_new(void)
{
    rd_kafka_conf_t *conf = rdkafka.conf_new();
    rdkafka.conf_set_log_cb(conf, on_log);
    rdkafka.conf_set_connect_cb(conf, connect_socket);
    rdkafka.conf_set_resolve_cb(conf, resolve);
    return conf;
}

static void *destroy(void *rk)
{
    rdkafka.destroy_flags(rk, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    return NULL;
}

bool rdkafka_destroy(rd_kafka_t *rk, int patience_s)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, destroy, rk) != 0) {
        destroy(rk);
        return true;
    }
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += patience_s;
    if (pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
        return true;
    pthread_detach(thread);
    return false;
}
