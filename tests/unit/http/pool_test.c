#include "http/rig.h"

#define OK "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

/* A pool whose server the test scripts, with one connection that has a request. */
struct fixture {
    struct rig *rig;
    struct raw listener, raw;
    struct end *client;
};

static struct fixture ask(enum http_protocol protocol)
{
    struct fixture f = {rig_new((struct rig_options){LINK_H1})};
    f.listener = raw_listen(f.rig, protocol);
    f.client = rig_get(f.rig);
    f.raw = raw_accept(f.rig, &f.listener);
    rig_until(f.rig, raw_has(&f.raw, "\r\n\r\n"));
    return f;
}

static struct fixture ask_and_answer(void)
{
    struct fixture f = ask(HTTP_PROTOCOL_1);
    raw_send(f.rig, &f.raw, SLICE(OK));
    rig_until(f.rig, f.client->ended);
    return f;
}

static void fixture_fini(struct fixture *f)
{
    raw_fini(&f->raw);
    raw_fini(&f->listener);
    rig_drop(&f->rig);
}

static struct end *post_empty(struct rig *rig)
{
    return rig_request(rig, (struct http_head){.method = SLICE("POST")}, true);
}

static uint16_t port_of(const struct end *server)
{
    return address_port(http_stream_peer(server->stream));
}

/* Makes `count` requests at once, answers them, and returns how many connections carried them. */
static size_t burst(struct rig *rig, size_t count, uint16_t *first_port)
{
    size_t first = rig->client_count, ports = 0;
    for (size_t i = 0; i < count; i++)
        rig_get(rig);
    for (size_t i = 0; i < count; i++) {
        uint16_t port = port_of(rig_accept(rig));
        size_t same = 0;
        while (port_of(rig->servers[first + same]) != port)
            same++;
        ports += same == i;
    }
    *first_port = port_of(rig->servers[first]);
    for (size_t i = 0; i < count; i++)
        end_respond(rig->servers[first + i], 200, "x");
    for (size_t i = 0; i < count; i++)
        rig_until(rig, rig->clients[first + i]->ended);
    return ports;
}

static void test_connections_are_shared(void **state)
{
    static const struct {
        enum link link;
        size_t requests, connections;
    } rows[] = {{LINK_H1, 5, 5},
                {LINK_TLS_H1, 2, 2},
                {LINK_H2, 256, 1},
                {LINK_H2, 257, 2},
                {LINK_TLS_ALPN, 5, 1}};
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){rows[i].link});
        uint16_t before, after;
        burst(rig, 1, &before);
        burst(rig, 1, &after);
        assert_int_equal(before, after);
        assert_int_equal(burst(rig, rows[i].requests, &after), rows[i].connections);
    }
}

static void test_idle_connections_expire(void **state)
{
    for (enum link link = LINK_H1; link <= LINK_H2; link++) {
        scoped(rig_drop) struct rig *rig =
            rig_new((struct rig_options){link, .pool.idle_timeout_ms = 1});
        uint16_t before, after;
        burst(rig, 1, &before);
        uint64_t due_ms = uv_now(&rig->uv) + 2;
        rig_until(rig, uv_now(&rig->uv) > due_ms);
        rig_settle(rig);
        burst(rig, 1, &after);
        assert_int_not_equal(before, after);
    }
}

static void test_refused_connection_is_unseen(void **state)
{
    for (enum link link = LINK_H1; link <= LINK_TLS_ALPN; link++) {
        scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){link});
        http_server_free(take(rig->server));
        struct end *client = post_empty(rig);
        rig_until(rig, client->failed);
        assert_int_equal(client->failure.error, HTTP_ERROR_CONNECT);
        assert_string_equal(client->failure.message, "connection refused");
        assert_true(client->failure.unseen && !client->failure.reused);
    }
}

static void test_closed_idle_connection_is_dropped(void **state)
{
    scoped(fixture_fini) struct fixture f = ask_and_answer();
    raw_fini(&f.raw);
    rig_settle(f.rig);
    struct end *client = post_empty(f.rig);
    f.raw = raw_accept(f.rig, &f.listener);
    rig_until(f.rig, raw_has(&f.raw, "Content-Length: 0\r\n\r\n"));
    assert_false(client->failed);
}

static void test_request_that_crosses_a_close_is_unseen(void **state)
{
    scoped(fixture_fini) struct fixture f = ask_and_answer();
    raw_fini(&f.raw);
    struct end *client = post_empty(f.rig);
    rig_until(f.rig, client->failed);
    assert_true(client->failure.unseen && client->failure.reused);
}

static void test_request_that_was_read_is_not_unseen(void **state)
{
    for (int reset = 0; reset <= 1; reset++) {
        scoped(fixture_fini) struct fixture f = ask_and_answer();
        struct end *client = post_empty(f.rig);
        rig_until(f.rig, raw_has(&f.raw, "POST"));
        setsockopt(f.raw.fd, SOL_SOCKET, SO_LINGER, &(struct linger){reset, 0},
                   sizeof(struct linger));
        raw_fini(&f.raw);
        rig_until(f.rig, client->failed);
        assert_int_equal(client->failure.error, HTTP_ERROR_CLOSED);
        assert_true(!client->failure.unseen && client->failure.reused);
    }
}

static void test_responses_that_end_the_connection(void **state)
{
    static const struct {
        const char *response;
        bool closes, whole;
        enum http_error error;
    } rows[] = {
        {"HTTP/1.0 200 OK\r\n\r\nbody", true, true},
        {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", false, true},
        {OK OK, false, true},
        {"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nbody", true, false, HTTP_ERROR_CLOSED},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", true, false, HTTP_ERROR_CLOSED},
        {"HTTP/1.1 200 OK\rContent-Length: 0\n\n", false, false, HTTP_ERROR_PROTOCOL},
        {"HTTP/1.1 101 OK\r\nUpgrade: x\r\n\r\n", false, false, HTTP_ERROR_PROTOCOL},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(fixture_fini) struct fixture f = ask(HTTP_PROTOCOL_1);
        raw_send(f.rig, &f.raw, slice_of(rows[i].response));
        if (rows[i].closes)
            shutdown(f.raw.fd, SHUT_WR);
        rig_until(f.rig, raw_closed(&f.raw) && (f.client->ended || f.client->failed));
        if (f.client->ended != rows[i].whole || f.client->failed == rows[i].whole ||
            f.client->failure.error != rows[i].error || f.client->failure.unseen)
            fail_msg("%s\ngave %s", rows[i].response, f.client->failure.message ?: "no error");
    }
}

static void test_endless_interim_heads_fail(void **state)
{
    scoped(fixture_fini) struct fixture f = ask(HTTP_PROTOCOL_1);
    for (int i = 0; i < 33; i++)
        raw_send(f.rig, &f.raw, SLICE("HTTP/1.1 102 Wait\r\n\r\n"));
    rig_until(f.rig, f.client->failed);
}

#define H2_SETTINGS "\0\0\0\4\0\0\0\0\0"

static void test_h2_failures(void **state)
{
    static const struct {
        struct slice reply;
        enum http_error error;
        bool unseen;
    } rows[] = {
        /* GOAWAY before stream 1, RST_STREAM with REFUSED_STREAM, and with INTERNAL_ERROR */
        {SLICE_INIT(H2_SETTINGS "\0\0\x08\7\0\0\0\0\0"
                                "\0\0\0\0\0\0\0\0"),
         HTTP_ERROR_RESET, true},
        {SLICE_INIT(H2_SETTINGS "\0\0\4\3\0\0\0\0\1"
                                "\0\0\0\7"),
         HTTP_ERROR_RESET, true},
        {SLICE_INIT(H2_SETTINGS "\0\0\4\3\0\0\0\0\1"
                                "\0\0\0\2"),
         HTTP_ERROR_RESET, false},
        /* HEADERS with :method in place of :status */
        {SLICE_INIT(H2_SETTINGS "\0\0\1\1\4\0\0\0\1"
                                "\x82"),
         HTTP_ERROR_PROTOCOL, false},
        {SLICE_INIT("HTTP/1.1 400 Bad Request\r\n\r\n"), HTTP_ERROR_PROTOCOL, false},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(fixture_fini) struct fixture f = ask(HTTP_PROTOCOL_2);
        raw_send(f.rig, &f.raw, rows[i].reply);
        rig_until(f.rig, f.client->failed);
        if (f.client->failure.error != rows[i].error || f.client->failure.unseen != rows[i].unseen)
            fail_msg("row %zu: %s", i, f.client->failure.message);
    }
}

static void keep_body(void *arg, struct http_stream *stream, const struct http_body *body)
{
    buf_printf(arg, "%d %d %s", http_stream_head(stream)->status, body->result, body->data.data);
    http_stream_close(stream);
}

static void test_collect(void **state)
{
    static const char *const rows[][2] = {
        {"", "201 0 "}, {"four", "201 0 four"}, {"large", "201 1 "}};
    scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){LINK_H1});
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(buf_fini) struct buf got = {0};
        struct end *client = rig_get(rig);
        http_stream_collect(take(client->stream), 4, keep_body, &got);
        end_respond(rig_accept(rig), 201, rows[i][0]);
        rig_until(rig, got.len);
        assert_string_equal(got.data, rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_connections_are_shared),
        cmocka_unit_test(test_idle_connections_expire),
        cmocka_unit_test(test_refused_connection_is_unseen),
        cmocka_unit_test(test_closed_idle_connection_is_dropped),
        cmocka_unit_test(test_request_that_crosses_a_close_is_unseen),
        cmocka_unit_test(test_request_that_was_read_is_not_unseen),
        cmocka_unit_test(test_responses_that_end_the_connection),
        cmocka_unit_test(test_endless_interim_heads_fail),
        cmocka_unit_test(test_h2_failures),
        cmocka_unit_test(test_collect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
