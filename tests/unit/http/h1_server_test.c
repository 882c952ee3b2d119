/* The HTTP/1 server, as a client that is scripted byte by byte sees it. */
#include <sys/socket.h>

#include "http/rig.h"

#define GET "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
#define POST "POST / HTTP/1.1\r\nHost: h\r\n"

struct fixture {
    struct rig *rig;
    struct raw raw;
};

static struct fixture dial(struct http_server_options options, const char *text)
{
    struct fixture f = {rig_new((struct rig_options){LINK_H1, .server = options})};
    f.raw = raw_dial(&f.rig->address);
    raw_send(f.rig, &f.raw, slice_of(text));
    return f;
}

static void fixture_fini(struct fixture *f)
{
    raw_fini(&f->raw);
    rig_drop(&f->rig);
}

#define DIAL(text, ...) \
    scoped(fixture_fini) struct fixture f = dial((struct http_server_options){__VA_ARGS__}, text)

static void expect_last_words(struct fixture *f, const char *text)
{
    rig_until(f->rig, raw_closed(&f->raw));
    assert_false(f->raw.reset);
    unit_assert_contains(f->raw.in.data, text);
}

static void send_zeros(struct fixture *f, size_t count)
{
    scoped(free_drop) char *zeros = xcalloc(1, count);
    raw_send(f->rig, &f->raw, (struct slice){zeros, count});
}

static void test_refusal_survives_unread_input(void **state)
{
    DIAL(POST "Content-Length: x\r\n\r\n");
    send_zeros(&f, 8 << 20);
    expect_last_words(&f, "HTTP/1.1 400 Bad Request\r\n");
    unit_assert_contains(f.raw.in.data, "Knap-Reason: MalformedRequest\r\n");
    unit_assert_contains(f.raw.in.data, "Connection: close\r\n");
    unit_assert_contains(f.raw.in.data, "Content-Length must be one decimal number.\n");
    assert_int_equal(f.rig->server_count, 0);
}

static void test_bad_chunk_fails_the_stream(void **state)
{
    DIAL(POST "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\nz\r\n" GET);
    struct end *server = rig_accept(f.rig);
    expect_last_words(&f, " 400 ");
    assert_true(server->failed && server->failure.error == HTTP_ERROR_PROTOCOL);
    end_respond(server, 200, "too late");
    assert_int_equal(f.rig->server_count, 1);
}

static void test_cut_request_is_refused(void **state)
{
    static const char *const rows[] = {"GET / HT", POST "Content-Length: 5\r\n\r\nab"};
    for (size_t i = 0; i < countof(rows); i++) {
        DIAL(rows[i]);
        shutdown(f.raw.fd, SHUT_WR);
        expect_last_words(&f, " 400 ");
    }
}

static void test_pipelined_requests_take_turns(void **state)
{
    DIAL(POST "Content-Length: 1\r\n\r\nx\r\n" GET "BAD\r\n");
    struct end *first = rig_accept(f.rig);
    rig_settle(f.rig);
    assert_int_equal(f.rig->server_count, 1);
    end_respond(first, 200, "one");
    assert_int_equal(f.rig->server_count, 1);
    end_respond(rig_accept(f.rig), 200, "two");
    expect_last_words(&f, "oneHTTP/1.1 200");
    unit_assert_contains(f.raw.in.data, "twoHTTP/1.1 400");
}

static void answer_large(void *count, struct http_stream *stream, const struct http_head *head,
                         bool end)
{
    static char body[100 * 1000];
    ++*(size_t *)count;
    http_stream_respond(stream, 200, NULL, NO_FIELDS, (struct slice){body, sizeof body});
}

static void test_pipeline_waits_for_a_client_that_does_not_read(void **state)
{
    size_t answered = 0;
    DIAL("", .on_request = answer_large, .arg = &answered);
    for (int i = 0; i < 300; i++)
        raw_send(f.rig, &f.raw, SLICE(GET));
    rig_settle(f.rig);
    assert_in_range(answered, 1, 200);
    rig_until(f.rig, raw_closed(&f.raw) || f.raw.in.len > 300 * 100 * 1000);
    assert_int_equal(answered, 300);
}

static void test_http10(void **state)
{
    DIAL("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET / HTTP/1.0\r\nConnection: "
         "keep-alive\r\n\r\n");
    end_respond(rig_accept(f.rig), 200, "sized");
    struct end *server = rig_accept(f.rig);
    http_stream_send_head(server->stream, &(struct http_head){.status = 103}, false);
    end_start_response(server);
    http_stream_send(server->stream, SLICE("plain"));
    http_stream_end(server->stream, FIELDS(FIELD("a", "b")));
    expect_last_words(&f, "Connection: keep-alive\r\n\r\nsizedHTTP/1.1 200");
    assert_string_equal(strstr(f.raw.in.data, "Connection: close"),
                        "Connection: close\r\n\r\nplain");
}

static void test_cut_http10_response_is_reset(void **state)
{
    DIAL("GET / HTTP/1.0\r\n\r\n");
    struct end *server = rig_accept(f.rig);
    end_start_response(server);
    end_close(server);
    rig_until(f.rig, raw_closed(&f.raw));
    assert_true(f.raw.reset);
}

static void test_small_unread_body_keeps_the_connection(void **state)
{
    DIAL(POST "Content-Length: 100000\r\n\r\n");
    end_respond(rig_accept(f.rig), 404, "");
    send_zeros(&f, 100000);
    raw_send(f.rig, &f.raw, SLICE(GET));
    assert_slice(end_head(rig_accept(f.rig))->method, "GET");
}

static void test_unwanted_body_closes_the_connection(void **state)
{
    static const char *const rows[] = {
        POST "Content-Length: 10000000\r\n\r\n",
        POST "Content-Length: 1\r\nExpect: 100-continue\r\n\r\n",
    };
    for (size_t i = 0; i < countof(rows); i++) {
        DIAL(rows[i]);
        end_respond(rig_accept(f.rig), 404, "");
        expect_last_words(&f, "Connection: close");
    }
}

static void test_early_tunnel_bytes_wait_for_the_101(void **state)
{
    DIAL("GET / HTTP/1.1\r\nHost: h\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\nearly");
    struct end *server = rig_accept(f.rig);
    rig_settle(f.rig);
    assert_int_equal(server->received, 0);
    http_stream_send_head(server->stream, &(struct http_head){.status = 101, .upgrade = SLICE("x")},
                          false);
    rig_until(f.rig, server->received == 5);
    rig_until(f.rig, raw_has(&f.raw, "Upgrade: x\r\nConnection: Upgrade\r\n\r\n"));
}

static void test_slow_head_times_out(void **state)
{
    DIAL(GET "GET / HTTP/1.1\r\nHo", .head_timeout_ms = 1000);
    end_respond(rig_accept(f.rig), 200, "");
    expect_last_words(&f, " 408 ");
}

static void test_silent_connections_time_out(void **state)
{
    DIAL(GET, .head_timeout_ms = 1000, .idle_timeout_ms = 20);
    struct end *server = rig_accept(f.rig);
    scoped(raw_fini) struct raw silent = raw_dial(&f.rig->address);
    rig_until(f.rig, raw_closed(&silent));
    assert_false(server->failed); /* the owner may take longer than either timeout */
    end_respond(server, 200, "end");
    expect_last_words(&f, "end");
    assert_null(strstr(f.raw.in.data, "408"));
}

static void test_stalled_body_times_out(void **state)
{
    DIAL(POST "Content-Length: 5\r\n\r\nab", .stall_timeout_ms = 20);
    struct end *server = rig_accept(f.rig);
    expect_last_words(&f, " 408 ");
    assert_true(server->failed && server->failure.error == HTTP_ERROR_TIMEOUT);
}

static void test_stalled_reader_times_out(void **state)
{
    DIAL(GET, .stall_timeout_ms = 20);
    struct end *server = rig_accept(f.rig);
    end_start_response(server);
    end_pump(server, UINT64_MAX);
    rig_until(f.rig, server->failed);
    assert_int_equal(server->failure.error, HTTP_ERROR_TIMEOUT);
}

static void ignore(void *arg)
{
}

static void test_drain_serves_a_request_on_its_way(void **state)
{
    DIAL(GET);
    end_respond(rig_accept(f.rig), 200, "");
    rig_settle(f.rig);
    raw_send(f.rig, &f.raw, SLICE(GET));
    http_server_drain(f.rig->server, ignore, NULL);
    end_respond(rig_accept(f.rig), 200, "last");
    expect_last_words(&f, "Connection: close\r\n\r\nlast");
}

static void echo_body(void *arg, struct http_stream *stream, const struct http_body *body)
{
    assert_true((body->result == HTTP_COLLECT_FAILED) == (body->failure != NULL));
    assert_int_equal(body->data.data[body->data.len], 0);
    http_stream_respond(stream, body->result == HTTP_COLLECTED ? 200 : 413, NULL, body->trailers,
                        body->data);
}

static void collect(void *arg, struct http_stream *stream, const struct http_head *head, bool end)
{
    http_stream_collect(stream, 4, echo_body, NULL);
}

static void test_collect(void **state)
{
    static const struct {
        const char *request, *starts, *has;
    } rows[] = {
        {GET, "HTTP/1.1 200", "Content-Length: 0"},
        {POST "Connection: upgrade\r\nUpgrade: x\r\n\r\n", "HTTP/1.1 200", "Content-Length: 0"},
        {POST "Content-Length: 4\r\n\r\nabcd", "HTTP/1.1 200", "\r\n\r\nabcd"},
        {POST "Content-Length: 4\r\nExpect: 100-Continue\r\n\r\n", "HTTP/1.1 100", "\r\n\r\n"},
        {POST "Content-Length: 5\r\nExpect: 100-continue\r\n\r\n", "HTTP/1.1 413", "close"},
        {POST "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n", "HTTP/1.1 200",
         "A: b"},
        {POST "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n2\r\nde\r\n", "HTTP/1.1 413",
         "\r\n\r\n"},
        {POST "Transfer-Encoding: chunked\r\n\r\nz\r\n", "HTTP/1.1 400", "close"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        DIAL(rows[i].request, .on_request = collect);
        rig_until(f.rig, raw_has(&f.raw, rows[i].has));
        if (!slice_has_prefix(buf_slice(&f.raw.in), slice_of(rows[i].starts)))
            fail_msg("%s\ngot %s", rows[i].request, f.raw.in.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_refusal_survives_unread_input),
        cmocka_unit_test(test_bad_chunk_fails_the_stream),
        cmocka_unit_test(test_cut_request_is_refused),
        cmocka_unit_test(test_pipelined_requests_take_turns),
        cmocka_unit_test(test_pipeline_waits_for_a_client_that_does_not_read),
        cmocka_unit_test(test_http10),
        cmocka_unit_test(test_cut_http10_response_is_reset),
        cmocka_unit_test(test_small_unread_body_keeps_the_connection),
        cmocka_unit_test(test_unwanted_body_closes_the_connection),
        cmocka_unit_test(test_early_tunnel_bytes_wait_for_the_101),
        cmocka_unit_test(test_slow_head_times_out),
        cmocka_unit_test(test_silent_connections_time_out),
        cmocka_unit_test(test_stalled_body_times_out),
        cmocka_unit_test(test_stalled_reader_times_out),
        cmocka_unit_test(test_drain_serves_a_request_on_its_way),
        cmocka_unit_test(test_collect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
