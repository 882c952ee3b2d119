/* Each scenario runs over every kind of link, and through a proxy between each two versions. */
#include "http/proxy.h"
#include "http/rig.h"

enum {
    MIB = 1024 * 1024,
    LARGE = 24 * MIB,
};

static const struct rig_options routes[] = {
    {LINK_H1},          {LINK_H2},
    {LINK_TLS_H1},      {LINK_TLS_H2},
    {LINK_TLS_ALPN},    {LINK_H1, LINK_H1},
    {LINK_H1, LINK_H2}, {LINK_H2, LINK_H1},
    {LINK_H2, LINK_H2}, {LINK_TLS_H2, LINK_TLS_H1},
};

static void passes_heads(struct rig *rig)
{
    struct end *client = rig_request(
        rig,
        (struct http_head){
            .authority = SLICE("hello.test:80"),
            .target = SLICE("/a%20b?c=d"),
            .fields = FIELDS(FIELD("X-One", "1"), FIELD("Keep-Alive", "5"), FIELD("TE", "trailers"),
                             FIELD("X-One", ""), FIELD("Connection", "close")),
        },
        true);
    struct end *server = rig_accept(rig);
    const struct http_head *head = end_head(server);
    assert_true(server->ended);
    assert_slice(head->method, "GET");
    assert_slice(head->authority, "hello.test:80");
    assert_slice(head->target, "/a%20b?c=d");
    assert_int_equal(head->fields.count, 3);
    assert_slice(http_fields_get(head->fields, SLICE("x-one")), "1");
    assert_slice(http_fields_get(head->fields, SLICE("te")), "trailers");

    http_stream_respond(take(server->stream), 418, "text/plain", FIELDS(FIELD("X-Two", "2")),
                        SLICE("tea"));
    rig_until(rig, client->ended);
    head = end_head(client);
    assert_true(head->status == 418 && head->sized && head->length == 3);
    assert_slice(http_fields_get(head->fields, SLICE("content-type")), "text/plain");
    assert_int_equal(http_fields_get(head->fields, SLICE("date")).len, 29);
    assert_int_equal(head->fields.count, 3);
    assert_string_equal(client->data.data, "tea");
}

static void talks_both_ways_with_trailers(struct rig *rig)
{
    struct end *client = rig_post(rig), *server = rig_accept(rig);
    end_start_response(server);
    for (size_t i = 1; i <= 3; i++) {
        http_stream_send(client->stream, SLICE("?"));
        rig_until(rig, server->received == i);
        http_stream_send(server->stream, SLICE("!"));
        rig_until(rig, client->received == i);
    }
    http_stream_end(client->stream, FIELDS(FIELD("sum", "7")));
    rig_until(rig, server->ended);
    http_stream_end(server->stream, FIELDS(FIELD("grpc-status", "0"), FIELD("Host", "no")));
    end_close(server);
    rig_until(rig, client->ended);
    assert_string_equal(server->trailers.data, "sum=7;");
    assert_string_equal(client->trailers.data, "grpc-status=0;");
}

static void keeps_announced_trailers_of_a_sized_body(struct rig *rig)
{
    struct end *client = rig_request(rig,
                                     (struct http_head){.method = SLICE("PUT"),
                                                        .sized = true,
                                                        .length = 2,
                                                        .fields = FIELDS(FIELD("Trailer", "sum"))},
                                     false);
    http_stream_send(client->stream, SLICE("ab"));
    http_stream_end(client->stream, FIELDS(FIELD("sum", "7")));
    struct end *server = rig_accept(rig);
    rig_until(rig, server->ended);
    assert_string_equal(server->data.data, "ab");
    assert_string_equal(server->trailers.data, "sum=7;");
}

static void sends_no_body_where_none_belongs(struct rig *rig)
{
    static const struct {
        const char *method;
        int status;
        bool sized;
    } rows[] = {{"HEAD", 200, true}, {"GET", 204, false}, {"GET", 304, true}};
    for (size_t i = 0; i < countof(rows); i++) {
        struct end *client =
            rig_request(rig, (struct http_head){.method = slice_of(rows[i].method)}, true);
        struct end *server = rig_accept(rig);
        http_stream_send_head(
            server->stream,
            &(struct http_head){.status = rows[i].status, .sized = true, .length = 4}, false);
        http_stream_send(server->stream, SLICE("body"));
        http_stream_end(server->stream, NO_FIELDS);
        rig_until(rig, client->ended);
        assert_int_equal(client->received, 0);
        assert_int_equal(end_head(client)->length, rows[i].sized ? 4 : 0);
    }
}

static void passes_interim_heads(struct rig *rig)
{
    struct end *client =
        rig_request(rig,
                    (struct http_head){.method = SLICE("PUT"),
                                       .fields = FIELDS(FIELD("Expect", "100-continue"))},
                    false);
    struct end *server = rig_accept(rig);
    http_stream_send_head(server->stream, &(struct http_head){.status = 103}, false);
    http_stream_send_head(server->stream, &(struct http_head){.status = 100}, false);
    rig_until(rig, client->interim.len == 8);
    assert_string_equal(client->interim.data, "103 100 ");
    http_stream_end(client->stream, NO_FIELDS);
    rig_until(rig, server->ended);
    end_respond(server, 201, "");
    rig_until(rig, client->ended);
    assert_int_equal(end_head(client)->status, 201);
}

/* What a paused reader lets through is bounded by our buffers and the kernel's. */
static void check_backpressure(struct rig *rig, struct end *from, struct end *to)
{
    const uint64_t total = LARGE;
    to->expects_pattern = true;
    http_stream_pause(to->stream);
    end_pump(from, total);
    rig_settle(rig);
    assert_true(from->blocked && to->received == 0);
    assert_in_range(from->pumped, 1, total - 2 * MIB);
    http_stream_resume(to->stream);
    assert_int_equal(to->received, 0);
    rig_until(rig, to->ended);
    assert_int_equal(to->received, total);
}

static void holds_back_a_fast_sender(struct rig *rig)
{
    struct end *client = rig_post(rig), *server = rig_accept(rig);
    check_backpressure(rig, client, server);
    end_start_response(server);
    check_backpressure(rig, server, client);
}

static void serves_others_beside_a_paused_stream(struct rig *rig)
{
    struct end *slow = rig_post(rig);
    http_stream_pause(rig_accept(rig)->stream);
    end_pump(slow, 64 * MIB);
    rig_settle(rig);
    struct end *client = rig_post(rig), *server = rig_accept(rig);
    server->expects_pattern = true;
    end_pump(client, MIB);
    rig_until(rig, server->ended);
}

static void holds_a_whole_response_while_paused(struct rig *rig)
{
    struct end *client = rig_get(rig), *server = rig_accept(rig);
    http_stream_pause(client->stream);
    end_start_response(server);
    http_stream_send(server->stream, SLICE("kept"));
    http_stream_end(server->stream, FIELDS(FIELD("a", "b")));
    rig_until(rig, client->has_head);
    rig_settle(rig);
    http_server_free(take(rig->server));
    http_server_free(take(rig->proxy));
    rig_settle(rig);
    assert_false(client->received || client->ended);
    http_stream_resume(client->stream);
    rig_until(rig, client->ended);
    assert_string_equal(client->data.data, "kept");
    assert_string_equal(client->trailers.data, "a=b;");
    assert_false(client->failed);
}

static void tells_that_the_client_left(struct rig *rig)
{
    struct end *client = rig_post(rig), *server = rig_accept(rig);
    http_stream_pause(server->stream);
    end_pump(client, 80 * 1024);
    rig_settle(rig);
    end_close(client);
    rig_until(rig, server->failed);
    assert_false(server->ended);
    assert_false(http_stream_send(server->stream, SLICE("late")));
}

static void never_passes_a_cut_body_as_whole(struct rig *rig)
{
    struct end *client = rig_get(rig), *server = rig_accept(rig);
    end_start_response(server);
    http_stream_send(server->stream, SLICE("part"));
    rig_until(rig, client->received == 4);
    end_close(server);
    rig_until(rig, client->failed);
    assert_false(client->ended || client->failure.unseen || client->failure.reused);
}

static void delivers_an_early_answer(struct rig *rig)
{
    struct end *client = rig_post(rig);
    end_pump(client, 8 * MIB);
    end_respond(rig_accept(rig), 413, "too much");
    rig_until(rig, client->ended && client->pumped == client->pump_total);
    assert_string_equal(client->data.data, "too much");
    assert_false(client->failed);
}

static void refuses_to_send_malformed_messages(struct rig *rig)
{
    const struct http_head heads[] = {
        {.fields = FIELDS(FIELD("X", "a\r\nY: b"))},
        {.fields = FIELDS(FIELD("X Y", "a"))},
        {.target = SLICE("/ HTTP/1.1\r\n")},
        {.authority = SLICE("a b")},
        {.sized = true, .length = 1},
    };
    for (size_t i = 0; i < countof(heads); i++) {
        struct end *client = rig_request(rig, heads[i], true);
        rig_until(rig, client->failed);
        assert_int_equal(client->failure.error, HTTP_ERROR_INVALID);
    }
    for (size_t length = 1; length <= 3; length += 2) {
        struct end *client = rig_get(rig), *server = rig_accept(rig);
        http_stream_send_head(server->stream,
                              &(struct http_head){.status = 200, .sized = true, .length = length},
                              false);
        http_stream_send(server->stream, SLICE("ab"));
        http_stream_end(server->stream, NO_FIELDS);
        rig_until(rig, client->failed && server->failed);
        assert_int_equal(server->failure.error, HTTP_ERROR_INVALID);
    }
}

static struct end *offer_upgrade(struct rig *rig)
{
    return rig_request(rig, (struct http_head){.upgrade = SLICE("websocket")}, false);
}

static void tunnels_with_half_close(struct rig *rig)
{
    struct end *client = offer_upgrade(rig), *server = rig_accept(rig);
    assert_slice(end_head(server)->upgrade, "websocket");
    http_stream_send_head(server->stream,
                          &(struct http_head){.status = 101, .upgrade = SLICE("websocket")}, false);
    http_stream_send(server->stream, SLICE("hi"));
    rig_until(rig, client->received == 2);
    assert_slice(end_head(client)->upgrade, "websocket");

    server->expects_pattern = true;
    end_pump(client, MIB);
    rig_until(rig, server->ended);
    assert_int_equal(server->received, MIB);
    http_stream_send(server->stream, SLICE(" and bye"));
    http_stream_end(server->stream, NO_FIELDS);
    end_close(server);
    rig_until(rig, client->ended);
    assert_string_equal(client->data.data, "hi and bye");
}

static void ends_a_declined_upgrade(struct rig *rig)
{
    struct end *client = offer_upgrade(rig), *server = rig_accept(rig);
    assert_false(server->ended);
    http_stream_send_head(server->stream, &(struct http_head){.status = 403}, true);
    rig_until(rig, client->ended && server->ended);
    assert_int_equal(end_head(client)->status, 403);
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void drains_after_the_open_requests(struct rig *rig)
{
    struct end *busy = rig_get(rig), *server = rig_accept(rig), *done = rig_get(rig);
    end_respond(rig_accept(rig), 200, "");
    rig_until(rig, done->ended);

    bool drained = false;
    http_server_drain(rig->proxy ?: rig->server, set_flag, &drained);
    rig_settle(rig);
    struct end *late = rig_get(rig);
    rig_until(rig, late->failed);
    assert_true(late->failure.unseen);
    assert_false(drained);
    end_respond(server, 200, "last");
    rig_until(rig, drained && busy->ended);
    assert_string_equal(busy->data.data, "last");
}

static void fails_open_streams_when_the_server_is_freed(struct rig *rig)
{
    struct end *client = rig_get(rig), *server = rig_accept(rig);
    http_server_free(take(rig->server));
    assert_false(server->failed);
    rig_until(rig, client->failed && server->failed);
    assert_false(client->failure.unseen);
}

static void outlives_its_pool(struct rig *rig)
{
    struct end *client = rig_get(rig);
    http_pool_free(take(rig->pool));
    end_respond(rig_accept(rig), 200, "still");
    rig_until(rig, client->ended);
    assert_string_equal(client->data.data, "still");
}

static void forgets_a_request_closed_at_once(struct rig *rig)
{
    end_close(rig_post(rig));
    struct end *client = rig_get(rig), *server = rig_accept(rig);
    assert_slice(end_head(server)->method, "GET");
    end_close(rig_post(rig));
    end_respond(server, 200, "");
    rig_until(rig, client->ended);
}

static struct end *post_large(struct rig *rig)
{
    return rig_request(
        rig, (struct http_head){.method = SLICE("POST"), .sized = true, .length = LARGE}, false);
}

static void start_large_response(struct end *server)
{
    http_stream_send_head(
        server->stream, &(struct http_head){.status = 200, .sized = true, .length = LARGE}, false);
}

static void test_a_proxy_splices_sized_bodies(void **state)
{
    scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){LINK_H1, LINK_H1});
    uint64_t before = proxy_spliced_bytes;
    struct end *client = post_large(rig), *server = rig_accept(rig);
    check_backpressure(rig, client, server);
    assert_in_range(proxy_spliced_bytes - before, 1, LARGE);
    before = proxy_spliced_bytes;
    start_large_response(server);
    check_backpressure(rig, server, client);
    assert_in_range(proxy_spliced_bytes - before, 1, LARGE);
    end_close(client);
    end_close(server);
    passes_heads(rig);
}

/* Whichever end leaves, no byte of its exchange may turn up in the next. */
static void test_a_cut_splice_leaves_nothing_behind(void **state)
{
    scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){LINK_H1, LINK_H1});
    for (int round = 0; round < 4; round++) {
        struct end *ends[] = {rig_get(rig), NULL};
        ends[1] = rig_accept(rig);
        ends[0]->expects_pattern = true;
        start_large_response(ends[1]);
        end_pump(ends[1], LARGE);
        uint64_t before = proxy_spliced_bytes;
        rig_until(rig, proxy_spliced_bytes > before && ends[0]->received > MIB);
        end_close(ends[round % 2]);
        rig_until(rig, ends[1 - round % 2]->failed);
    }
}

static void on_every_route(void **state)
{
    void (*scenario)(struct rig *) = *state;
    for (size_t i = 0; i < countof(routes); i++) {
        print_message("route %zu\n", i);
        scoped(rig_drop) struct rig *rig = rig_new(routes[i]);
        scenario(rig);
    }
}

#define SCENARIO(function)                                                          \
    {                                                                               \
        .name = #function, .test_func = on_every_route, .initial_state = (function) \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(passes_heads),
        SCENARIO(talks_both_ways_with_trailers),
        SCENARIO(keeps_announced_trailers_of_a_sized_body),
        SCENARIO(sends_no_body_where_none_belongs),
        SCENARIO(passes_interim_heads),
        SCENARIO(holds_back_a_fast_sender),
        SCENARIO(serves_others_beside_a_paused_stream),
        SCENARIO(holds_a_whole_response_while_paused),
        SCENARIO(tells_that_the_client_left),
        SCENARIO(never_passes_a_cut_body_as_whole),
        SCENARIO(delivers_an_early_answer),
        SCENARIO(refuses_to_send_malformed_messages),
        SCENARIO(tunnels_with_half_close),
        SCENARIO(ends_a_declined_upgrade),
        SCENARIO(drains_after_the_open_requests),
        SCENARIO(fails_open_streams_when_the_server_is_freed),
        SCENARIO(outlives_its_pool),
        SCENARIO(forgets_a_request_closed_at_once),
        cmocka_unit_test(test_a_proxy_splices_sized_bodies),
        cmocka_unit_test(test_a_cut_splice_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
