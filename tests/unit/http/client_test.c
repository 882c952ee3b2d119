#include "http/client.h"

#include <unistd.h>

#include "base/fd_watch.h"
#include "base/text.h"
#include "http/resolver.h"
#include "http/rig.h"

/* A client, the rig's server, and a name server that knows one name. */
struct scene {
    struct rig *rig;
    struct http_client *client;
    struct fd_watch *dns;
    const char *dns_ips[3];
    bool dns_refuses, free_on_done;

    size_t done_count;
    enum http_outcome outcome;
    int status;
    char *text; /* the body, or the error */
};

#define KNOWN_NAME "\1a\2ns\3svc\7cluster\5local"

static void on_query(void *arg)
{
    struct scene *scene = arg;
    union address peer;
    socklen_t peer_size = sizeof peer;
    char query[512] = "";
    if (recvfrom(fd_watch_fd(scene->dns), query, sizeof query - 8, 0, &peer.any, &peer_size) < 17)
        return;
    size_t end = 12 + strlen(query + 12) + 5;
    bool known = text_eq(query + 12, KNOWN_NAME), wants_ipv4 = query[end - 3] == 1;
    scoped(buf_fini) struct buf reply = {0};
    buf_add(&reply, query, end);
    reply.data[2] = (char)0x81;
    reply.data[3] = (char)(0x80 | (scene->dns_refuses ? 5 : known ? 0 : 3));
    memset(reply.data + 6, 0, 6);
    for (const char **ip = scene->dns_ips; known && wants_ipv4 && *ip; ip++) {
        union address address;
        address_from_ip(*ip, 0, &address);
        buf_add_slice(&reply, SLICE("\xc0\x0c\0\1\0\1\0\0\0\0\0\4"));
        buf_add(&reply, &address.v4.sin_addr, 4);
        reply.data[7]++;
    }
    sendto(fd_watch_fd(scene->dns), reply.data, reply.len, 0, &peer.any, peer_size);
}

static struct scene *scene_new(enum link link)
{
    struct scene *scene = xcalloc(1, sizeof *scene);
    scene->rig = rig_new((struct rig_options){link});
    scene->client = http_client_new(scene->rig->loop);
    scene->dns_ips[0] = "127.0.0.1";

    union address address;
    address_from_ip("127.0.0.1", 0, &address);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(fd, &address.any, address_size(&address)), 0);
    assert_int_equal(getsockname(fd, &address.any, &(socklen_t){sizeof address}), 0);
    scene->dns = fd_watch_new(&scene->rig->uv, fd, on_query, scene);
    fd_watch_want(scene->dns, UV_READABLE);
    resolver_use_cluster(&address, "cluster.local");
    return scene;
}

static void scene_drop(struct scene **pointer)
{
    struct scene *scene = *pointer;
    http_client_free(scene->client);
    fd_watch_close(scene->dns);
    rig_drop(&scene->rig);
    free(scene->text);
    free(scene);
}

static void on_done(void *arg, const struct http_response *response)
{
    struct scene *scene = arg;
    if (scene->free_on_done)
        http_client_free(take(scene->client));
    scene->done_count++;
    scene->outcome = response->outcome;
    scene->status = response->head ? response->head->status : 0;
    free(scene->text);
    scene->text = xstrdup(response->error ?: response->body.data);
}

/* The server's port goes between `origin` and the request's url. */
static struct http_call *call(struct scene *scene, const char *origin, struct http_request request)
{
    scoped(free_drop) char *url =
        xasprintf("%s:%u%s", origin, address_port(&scene->rig->address), request.url ?: "");
    request.url = url;
    scene->done_count = 0;
    struct http_call *started = http_client_call(scene->client, &request, on_done, scene);
    assert_int_equal(scene->done_count, 0);
    return started;
}

static void expect(struct scene *scene, enum http_outcome outcome, const char *text)
{
    rig_until(scene->rig, scene->done_count);
    unit_assert_contains(scene->text, text);
    assert_int_equal(scene->outcome, outcome);
}

static void answer(struct scene *scene)
{
    end_respond(rig_accept(scene->rig), 200, "fine");
    expect(scene, HTTP_ANSWERED, "fine");
}

static void test_request_and_response(void **state)
{
    scoped(scene_drop) struct scene *scene = scene_new(LINK_H1);
    call(scene, "http://me:p%40ss@x.localhost",
         (struct http_request){"POST", "?q=1", FIELDS(FIELD("A", "b")), SLICE("body")});
    struct end *server = rig_accept(scene->rig);
    rig_until(scene->rig, server->ended);
    const struct http_head *head = end_head(server);
    assert_true(slice_has_prefix(head->authority, SLICE("x.localhost:")));
    assert_slice(head->target, "/?q=1");
    assert_slice(http_fields_get(head->fields, SLICE("a")), "b");
    assert_slice(http_fields_get(head->fields, SLICE("authorization")), "Basic bWU6cEBzcw==");
    assert_string_equal(server->data.data, "body");
    uint16_t first_port = address_port(http_stream_peer(server->stream));
    end_respond(server, 418, "tea");
    expect(scene, HTTP_ANSWERED, "tea");
    assert_int_equal(scene->status, 418);

    call(scene, "http://x.localhost", (struct http_request){.max_body = 3});
    server = rig_accept(scene->rig);
    assert_int_equal(address_port(http_stream_peer(server->stream)), first_port);
    end_respond(server, 200, "four");
    scene->free_on_done = true;
    expect(scene, HTTP_TOO_LARGE, "larger than 3 bytes");
    assert_int_equal(scene->status, 200);
}

static void test_names(void **state)
{
    scoped(scene_drop) struct scene *scene = scene_new(LINK_H1);
    static const char *const origins[] = {"http://a.ns.svc.cluster.local", "http://A.ns.svc",
                                          "http://a.ns", "http://127.0.0.1"};
    for (size_t i = 0; i < countof(origins); i++) {
        call(scene, origins[i], (struct http_request){0});
        answer(scene);
    }
    call(scene, "http://b.ns", (struct http_request){0});
    expect(scene, HTTP_UNRESOLVED, "cannot resolve b.ns: there is no such host");
    scene->dns_refuses = true;
    call(scene, "http://c.ns", (struct http_request){0});
    expect(scene, HTTP_UNRESOLVED, "no name server answered");
}

static void test_other_addresses_are_tried(void **state)
{
    scoped(scene_drop) struct scene *scene = scene_new(LINK_H1);
    scene->dns_ips[0] = "127.0.0.2"; /* the server does not listen there */
    call(scene, "http://a.ns", (struct http_request){"POST"});
    expect(scene, HTTP_FAILED, ": connection refused");

    scene->dns_ips[1] = "127.0.0.1";
    call(scene, "http://a.ns", (struct http_request){"POST"});
    answer(scene);
}

static void test_trust(void **state)
{
    scoped(scene_drop) struct scene *scene = scene_new(LINK_TLS_ALPN);
    struct http_request trusting = {.ca = slice_of(scene->rig->authority.cert)};
    call(scene, "https://127.0.0.1", trusting);
    answer(scene);
    call(scene, "https://127.0.0.1", (struct http_request){0});
    expect(scene, HTTP_FAILED, "issuer");
    call(scene, "https://a.ns", trusting);
    expect(scene, HTTP_FAILED, "hostname mismatch");
    call(scene, "https://127.0.0.1", (struct http_request){.ca = SLICE("junk")});
    expect(scene, HTTP_BAD_REQUEST, "not valid PEM");
}

static void test_bad_requests(void **state)
{
    scoped(scene_drop) struct scene *scene = scene_new(LINK_H1);
    call(scene, "gopher://127.0.0.1", (struct http_request){0});
    expect(scene, HTTP_BAD_REQUEST, "neither http://");
    call(scene, "http://127.0.0.1",
         (struct http_request){.fields = FIELDS(FIELD("A", "b\r\nC: d"))});
    expect(scene, HTTP_BAD_REQUEST, "does not allow");
    assert_int_equal(scene->rig->server_count, 0);
}

static void test_timeout_and_cancel(void **state)
{
    scoped(scene_drop) struct scene *scene = scene_new(LINK_H1);
    call(scene, "http://127.0.0.1", (struct http_request){.timeout_ms = 20});
    expect(scene, HTTP_TIMED_OUT, " within 20ms");

    http_call_cancel(call(scene, "http://a.ns", (struct http_request){0}));
    rig_settle(scene->rig);
    assert_int_equal(scene->done_count, 0);
    call(scene, "http://a.ns.svc", (struct http_request){0}); /* freed with its lookup */
}

static void test_only_a_repeatable_request_is_sent_again(void **state)
{
    for (int repeatable = 0; repeatable < 2; repeatable++) {
        scoped(scene_drop) struct scene *scene = scene_new(LINK_H1);
        call(scene, "http://127.0.0.1", (struct http_request){0});
        answer(scene);
        call(scene, "http://127.0.0.1", (struct http_request){"POST", .repeatable = repeatable});
        end_close(rig_accept(scene->rig));
        if (repeatable)
            answer(scene);
        else
            expect(scene, HTTP_FAILED, "the request failed with 127.0.0.1:");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_request_and_response),
        cmocka_unit_test(test_names),
        cmocka_unit_test(test_other_addresses_are_tried),
        cmocka_unit_test(test_trust),
        cmocka_unit_test(test_bad_requests),
        cmocka_unit_test(test_timeout_and_cancel),
        cmocka_unit_test(test_only_a_repeatable_request_is_sent_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
