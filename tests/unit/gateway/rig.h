/* rig.h: the whole gateway on real sockets. A test plays both the clients and the pods, one
 * blocking step at a time, so it can stop at the moments that matter. */
#pragma once

#include "cluster/world.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdatomic.h>
#include <unistd.h>

#include "api/condition.h"
#include "base/file.h"
#include "base/text.h"
#include "gateway/gateway.h"

#define GET "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
#define POST "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 4\r\n\r\nbody"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ndone"
#define HEAD_END "\r\n\r\n"

enum {
    WAIT_S = 30
};

struct endpoint {
    int fd;
    union address address;
};

static struct {
    struct world *world;
    struct gateway *gateway;
    struct endpoint public, internal;
    struct buf heard;
    int fds[256];
    size_t fd_count;
    _Atomic unsigned notices, idles;
    bool drained;
} t;

static const struct gateway_guest *guest; /* set it before setup */

static inline int keep(int fd)
{
    assert_true(fd >= 0);
    struct timeval limit = {WAIT_S};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    size_t i = 0;
    while (i < t.fd_count && t.fds[i] >= 0)
        i++;
    t.fd_count = MAX(t.fd_count, i + 1);
    return t.fds[i] = fd;
}

static inline void hang_up(int fd)
{
    for (size_t i = 0; i < t.fd_count; i++)
        if (t.fds[i] == fd)
            fd_drop(&t.fds[i]);
}

static inline struct endpoint listen_here(void)
{
    struct endpoint endpoint;
    struct err err = {0};
    address_from_ip("127.0.0.1", 0, &endpoint.address);
    endpoint.fd = keep(address_listen(&endpoint.address, &err));
    return endpoint;
}

static inline void say(int fd, const char *text)
{
    assert_true(fd_write_all(fd, slice_of(text)));
}

/* Reads up to and including `last`; for NULL, until the peer closes. */
static inline const char *hear(int fd, const char *last)
{
    buf_truncate(&t.heard, 0);
    buf_add_text(&t.heard, "");
    struct slice want = slice_of(last);
    for (char c; recv(fd, &c, 1, 0) == 1;) {
        buf_add_char(&t.heard, c);
        if (last && t.heard.len >= want.len &&
            slice_eq(slice_skip(buf_slice(&t.heard), t.heard.len - want.len), want))
            return t.heard.data;
    }
    if (last)
        fail_msg("expected \"%s\" after \"%s\"", last, t.heard.data);
    return t.heard.data;
}

static inline int ask_at(const struct endpoint *listener, const char *request)
{
    int fd = keep(socket(AF_INET, SOCK_STREAM, 0));
    assert_int_equal(connect(fd, &listener->address.any, address_size(&listener->address)), 0);
    say(fd, request);
    return fd;
}

static inline int ask(const char *request)
{
    return ask_at(&t.public, request);
}

static inline bool is_called(const struct endpoint *pod, int within_ms)
{
    return poll(&(struct pollfd){pod->fd, POLLIN}, 1, within_ms) == 1;
}

static inline int pick_up(const struct endpoint *pod, const char *last)
{
    assert_true(is_called(pod, WAIT_S * 1000));
    int fd = keep(accept(pod->fd, NULL, NULL));
    hear(fd, last);
    return fd;
}

static inline void answer(int app, int client)
{
    say(app, OK);
    unit_assert_contains(hear(client, "done"), "HTTP/1.1 200");
}

/* Returns the sentence. */
static inline const char *expect_refusal(int client, int status, const char *reason)
{
    scoped(free_drop) char *line = xasprintf("HTTP/1.1 %d", status);
    scoped(free_drop) char *field = xasprintf("Knap-Reason: %s\r\n", reason);
    unit_assert_contains(hear(client, HEAD_END), line);
    unit_assert_contains(t.heard.data, field);
    return hear(client, ".\n");
}

static inline struct endpoint start_pod(const char *name)
{
    struct endpoint pod = listen_here();
    gateway_pod_ready(t.gateway, "default", "rev", name, &pod.address);
    return pod;
}

static inline bool has_waiting(void *count)
{
    return gateway_read_demand(t.gateway, "default", "rev").waiting == *(uint32_t *)count;
}

static inline void await_waiting(uint32_t count)
{
    world_await(t.world, has_waiting, &count);
}

static inline void on_waiting(void *arg, const char *ns, const char *revision, uint32_t pods)
{
    t.notices++;
}

static inline void on_idle(void *arg, const char *ns, const char *revision)
{
    t.idles++;
}

static inline void on_drained(void *arg)
{
    t.drained = true;
}

static inline bool is_drained(void *arg)
{
    return t.drained;
}

static inline void start_gateway(void)
{
    struct gateway_listener listeners[] = {{t.public.fd, false}, {t.internal.fd, true}};
    struct gateway_options options = {
        listeners, 2, 2, "10.9.0.1", .hooks = {on_waiting, on_idle}, .guest = guest};
    struct err err = {0};
    t.gateway = gateway_new(t.world->cluster, &options, &err);
    assert_non_null(t.gateway);
}

static inline void put_ingress(const char *name, const char *host, const char *split,
                               const char *more)
{
    scoped(free_drop) char *yaml = xasprintf(
        "{apiVersion: networking.internal.knative.dev/v1alpha1, kind: Ingress,"
        " metadata: {name: %s}, spec: {%s rules: [{hosts: [%s], visibility: ExternalIP,"
        " http: {paths: [{splits: [{serviceNamespace: default, servicePort: 80, percent: 100,"
        " %s}]}]}}]}}",
        name, more, host, split);
    world_apply(t.world, yaml);
    world_settle(t.world);
}

static inline int setup(void **state)
{
    memset(&t, 0, sizeof t);
    t.world = world_new();
    t.public = listen_here();
    t.internal = listen_here();
    start_gateway();
    world_apply(t.world,
                "{apiVersion: serving.knative.dev/v1, kind: Revision, metadata: {name: rev},"
                " spec: {containerConcurrency: 1, containers: [{image: app}]}}");
    put_ingress("main", "h", "serviceName: rev, appendHeaders: {Knative-Serving-Revision: rev}",
                "");
    return 0;
}

static inline int teardown(void **state)
{
    gateway_free(t.gateway);
    world_free(t.world);
    for (size_t i = 0; i < t.fd_count; i++)
        fd_drop(&t.fds[i]);
    buf_fini(&t.heard);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
