/* The HTTP/2 server against a client whose frames the test writes. */
#include "http/rig.h"

enum {
    HEADERS = 1,
    RST_STREAM = 3,
    SETTINGS = 4,
    GOAWAY = 7,
    WINDOW_UPDATE = 8,
    END_STREAM = 1,
    END_HEADERS = 4,
};

/* HPACK: GET, http and / from the static table, and a literal authority. */
#define NO_AUTHORITY "\x82\x86\x84"
#define GET NO_AUTHORITY "\1\1h"

struct fixture {
    struct rig *rig;
    struct raw raw;
};

static void send_frame(struct fixture *f, uint8_t type, char flags, uint32_t id,
                       struct slice payload)
{
    uint32_t length = htonl((uint32_t)payload.len << 8 | type), stream = htonl(id);
    scoped(buf_fini) struct buf frame = {0};
    buf_add(&frame, &length, sizeof length);
    buf_add_char(&frame, flags);
    buf_add(&frame, &stream, sizeof stream);
    buf_add_slice(&frame, payload);
    raw_send(f->rig, &f->raw, buf_slice(&frame));
}

static bool has_frame(struct fixture *f, uint8_t type)
{
    raw_closed(&f->raw);
    const uint8_t *in = (const uint8_t *)f->raw.in.data;
    for (size_t at = 0; at + 9 <= f->raw.in.len; at += 9 + (in[at + 1] << 8 | in[at + 2]))
        if (in[at + 3] == type)
            return true;
    return false;
}

static struct fixture dial(struct http_server_options options)
{
    struct fixture f = {rig_new((struct rig_options){LINK_H2, .server = options})};
    f.raw = raw_dial(&f.rig->address);
    raw_send(f.rig, &f.raw, SLICE("PRI * HT"));
    rig_settle(f.rig);
    raw_send(f.rig, &f.raw, SLICE("TP/2.0\r\n\r\nSM\r\n\r\n"));
    send_frame(&f, SETTINGS, 0, 0, SLICE(""));
    return f;
}

static void fixture_fini(struct fixture *f)
{
    raw_fini(&f->raw);
    rig_drop(&f->rig);
}

static void test_cookies_are_joined(void **state)
{
    scoped(fixture_fini) struct fixture f = dial((struct http_server_options){0});
    send_frame(&f, HEADERS, END_HEADERS, 1,
               SLICE(NO_AUTHORITY "\0\6cookie\3a=1\0\4host\1h\0\6cookie\3b=2"));
    const struct http_head *head = end_head(rig_accept(f.rig));
    assert_slice(head->authority, "h");
    assert_int_equal(head->fields.count, 1);
    assert_slice(http_fields_get(head->fields, SLICE("Cookie")), "a=1; b=2");
}

static void test_malformed_requests_never_reach_the_owner(void **state)
{
    static const struct {
        struct slice block;
        const char *answer; /* NULL for a reset */
    } rows[] = {
        {SLICE_INIT(GET "\0\4host\1x"), "Host and :authority differ"},
        {SLICE_INIT(NO_AUTHORITY "\1\3u@h"), "authority is not valid"},
        {SLICE_INIT("\2\7CONNECT\1\3h:1"), "CONNECT is not supported"},
        {SLICE_INIT(NO_AUTHORITY)},
        {SLICE_INIT("\x82\x86\1\1h\4\4/a b")},
        {SLICE_INIT(GET "\0\1a\4b\r\nc")},
        {SLICE_INIT(GET "\0\21transfer-encoding\7chunked")},
        {SLICE_INIT(GET "\0\16content-length\0015")},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(fixture_fini) struct fixture f = dial((struct http_server_options){0});
        send_frame(&f, HEADERS, END_HEADERS | END_STREAM, 1, rows[i].block);
        rig_until(f.rig, f.rig->server_count || (rows[i].answer ? raw_has(&f.raw, rows[i].answer)
                                                                : has_frame(&f, RST_STREAM)));
        if (f.rig->server_count)
            fail_msg("row %zu was accepted", i);
    }
}

static void test_large_heads_get_431(void **state)
{
    static const struct {
        size_t count, size;
    } rows[] = {{HTTP_MAX_FIELDS + 1, 1}, {70, 1000}};
    static struct http_field fields[HTTP_MAX_FIELDS + 1];
    scoped(free_drop) char *value = xasprintf("%01000d", 0);
    scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){LINK_H2});
    for (size_t i = 0; i < countof(rows); i++) {
        for (size_t n = 0; n < rows[i].count; n++)
            fields[n] = (struct http_field){SLICE("a"), {value, rows[i].size}};
        struct end *client =
            rig_request(rig, (struct http_head){.fields = {fields, rows[i].count}}, true);
        rig_until(rig, client->ended);
        assert_int_equal(end_head(client)->status, 431);
        assert_slice(http_fields_get(end_head(client)->fields, SLICE("knap-reason")),
                     "HeadTooLarge");
    }
}

static void test_streams_are_bounded(void **state)
{
    scoped(fixture_fini) struct fixture f = dial((struct http_server_options){0});
    for (uint32_t id = 1; id < 600; id += 2)
        send_frame(&f, HEADERS, END_HEADERS, id, SLICE(GET));
    rig_until(f.rig, has_frame(&f, RST_STREAM));
    rig_settle(f.rig);
    assert_int_equal(f.rig->server_count, 256);
}

static void close_on_error(void *stream, const struct http_failure *failure)
{
    http_stream_close(stream);
}

static void hold(void *arg, struct http_stream *stream, const struct http_head *head, bool end)
{
    static const struct http_events events = {.on_error = close_on_error};
    http_stream_watch(stream, &events, stream);
}

static void test_resets_are_bounded(void **state)
{
    /* The client resets each stream, or makes the server reset it by overflowing its window. */
    static const struct {
        uint8_t type;
        struct slice payload;
    } rows[] = {{RST_STREAM, SLICE_INIT("\0\0\0\x08")},
                {WINDOW_UPDATE, SLICE_INIT("\x7f\xff\xff\xff")}};
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(fixture_fini) struct fixture f =
            dial((struct http_server_options){.on_request = hold});
        for (uint32_t id = 1; id < 6000; id += 2) {
            send_frame(&f, HEADERS, END_HEADERS, id, SLICE(GET));
            send_frame(&f, rows[i].type, 0, id, rows[i].payload);
            uv_run(&f.rig->uv, UV_RUN_NOWAIT);
        }
        rig_until(f.rig, has_frame(&f, GOAWAY));
    }
}

static void test_shut_window_times_out(void **state)
{
    scoped(fixture_fini) struct fixture f =
        dial((struct http_server_options){.stall_timeout_ms = 20});
    send_frame(&f, HEADERS, END_HEADERS | END_STREAM, 1, SLICE(GET));
    struct end *server = rig_accept(f.rig);
    end_start_response(server);
    end_pump(server, UINT64_MAX);
    rig_until(f.rig, server->failed && has_frame(&f, RST_STREAM));
    assert_int_equal(server->failure.error, HTTP_ERROR_TIMEOUT);
}

static void test_unread_request_is_reset_without_error(void **state)
{
    static const char reset[] = "\0\0\4\3\0\0\0\0\1\0\0\0\0";
    scoped(fixture_fini) struct fixture f = dial((struct http_server_options){0});
    send_frame(&f, HEADERS, END_HEADERS, 1, SLICE(GET));
    end_respond(rig_accept(f.rig), 404, "early");
    rig_until(f.rig, raw_has(&f.raw, "early"));
    assert_false(has_frame(&f, RST_STREAM));
    rig_until(f.rig, has_frame(&f, RST_STREAM));
    assert_non_null(memmem(f.raw.in.data, f.raw.in.len, reset, sizeof reset - 1));
}

static void test_idle_connection_times_out(void **state)
{
    scoped(fixture_fini) struct fixture f =
        dial((struct http_server_options){.idle_timeout_ms = 20});
    send_frame(&f, HEADERS, END_HEADERS | END_STREAM, 1, SLICE(GET));
    end_respond(rig_accept(f.rig), 200, "");
    rig_until(f.rig, raw_closed(&f.raw));
    assert_true(has_frame(&f, GOAWAY));
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void test_drain_serves_a_request_that_crosses_goaway(void **state)
{
    scoped(fixture_fini) struct fixture f = dial((struct http_server_options){0});
    rig_until(f.rig, has_frame(&f, SETTINGS));
    bool drained = false;
    http_server_drain(f.rig->server, set_flag, &drained);
    rig_until(f.rig, has_frame(&f, GOAWAY));
    send_frame(&f, HEADERS, END_HEADERS | END_STREAM, 1, SLICE(GET));
    end_respond(rig_accept(f.rig), 200, "last");
    /* This client never answers the ping. */
    rig_until(f.rig, raw_closed(&f.raw));
    assert_true(raw_has(&f.raw, "last"));
    raw_fini(&f.raw);
    rig_until(f.rig, drained);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cookies_are_joined),
        cmocka_unit_test(test_malformed_requests_never_reach_the_owner),
        cmocka_unit_test(test_large_heads_get_431),
        cmocka_unit_test(test_streams_are_bounded),
        cmocka_unit_test(test_resets_are_bounded),
        cmocka_unit_test(test_shut_window_times_out),
        cmocka_unit_test(test_unread_request_is_reset_without_error),
        cmocka_unit_test(test_idle_connection_times_out),
        cmocka_unit_test(test_drain_serves_a_request_that_crosses_goaway),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
