/* A loop that is short of sockets or of memory. */
#include "http/overload.h"

#include <sys/socket.h>

#include "http/rig.h"

#define GET "GET / HTTP/1.1\r\nHost: h\r\n"
/* Its settings give streams no window. */
#define H2_GET                                                       \
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\6\4\0\0\0\0\0\0\4\0\0\0\0" \
    "\0\0\6\1\5\0\0\0\1\x82\x86\x84\1\1h"

enum {
    CLOGGING_BYTES = 8 << 20, /* more than the kernel takes */
};

static void test_unread_ends_of_responses_give_up_their_sockets(void **state)
{
    static const struct slice requests[] = {
        SLICE_INIT(GET "\r\n"), /* its response never ends, so it stays */
        SLICE_INIT(GET "\r\n"),
        SLICE_INIT(GET "Connection: close\r\n\r\n"),
        SLICE_INIT(H2_GET),
    };
    struct http_sockets sockets = {.max = countof(requests)};
    scoped(free_drop) char *body = xcalloc(1, CLOGGING_BYTES);
    scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){LINK_H1});
    http_loop_share_sockets(rig->loop, &sockets);
    struct raw clients[countof(requests)];
    for (size_t i = 0; i < countof(requests); i++) {
        clients[i] = raw_dial(&rig->address);
        raw_send(rig, &clients[i], requests[i]);
        struct end *server = rig_accept(rig);
        end_start_response(server);
        http_stream_send(server->stream, (struct slice){body, CLOGGING_BYTES});
        if (i > 0) {
            http_stream_end(server->stream, NO_FIELDS);
            end_close(server);
        }
    }

    /* Only a newcomer makes room, and only while sockets are short. */
    for (int64_t deadline_ms = rig_deadline_ms(); sockets.used > 1;) {
        sockets.max = sockets.used;
        scoped(raw_fini) struct raw newcomer = raw_dial(&rig->address);
        shutdown(newcomer.fd, SHUT_WR);
        rig_until(rig, raw_closed(&newcomer));
        for (int i = 0; i < 10; i++)
            rig_turn(rig, deadline_ms, "the sockets", __LINE__);
    }
    assert_false(rig->servers[0]->failed);
    for (size_t i = 0; i < countof(requests); i++)
        raw_fini(&clients[i]);
}

static void test_each_connection_is_read_when_one_spends_the_credit(void **state)
{
    static const char piece[60 * 1000];
    scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){LINK_H1});
    struct raw clients[3];
    for (size_t i = 0; i < countof(clients); i++) {
        clients[i] = raw_dial(&rig->address);
        raw_send(rig, &clients[i], SLICE(GET "Content-Length: 999999999\r\n\r\n"));
        rig_accept(rig);
    }
    http_loop_set_memory(rig->loop, sizeof piece / 2);
    for (int turn = 0; turn < 10; turn++) {
        for (size_t i = 0; i < countof(clients); i++)
            send(clients[i].fd, piece, sizeof piece, MSG_DONTWAIT);
        rig_turn(rig, rig_deadline_ms(), "a turn", __LINE__);
    }
    for (size_t i = 0; i < countof(clients); i++) {
        assert_true(rig->servers[i]->received > 0 && !rig->servers[i]->failed);
        raw_fini(&clients[i]);
    }
}

static struct http_stream *splice_to(void *arg)
{
    return ((struct end *)arg)->stream;
}

static void on_spliced(void *arg, size_t count)
{
    ((struct end *)arg)->pumped += count;
}

static void test_nothing_is_spliced_to_a_kept_connection_that_has_closed(void **state)
{
    static const struct http_events events = {.splice_to = splice_to, .on_spliced = on_spliced};
    static const char piece[32 * 1024];
    scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){LINK_H1});
    scoped(raw_fini) struct raw client = raw_dial(&rig->address);
    raw_send(rig, &client, SLICE(GET "Content-Length: 999999\r\n\r\n"));
    struct end *upload = rig_accept(rig);

    scoped(raw_fini) struct raw listener = raw_listen(rig, HTTP_PROTOCOL_1);
    struct end *first = rig_get(rig);
    struct raw pod = raw_accept(rig, &listener);
    rig_until(rig, raw_has(&pod, "\r\n\r\n"));
    raw_send(rig, &pod, SLICE("HTTP/1.1 204 No Content\r\n\r\n"));
    rig_until(rig, first->ended);
    rig_settle(rig);

    /* The loop finds the body before it finds the close. */
    raw_send(rig, &client, (struct slice){piece, sizeof piece});
    raw_fini(&pod);
    struct http_head head = {.method = SLICE("POST"), .sized = true, .length = 999999};
    struct end *second = rig_request(rig, head, false);
    http_stream_watch(upload->stream, &events, second);
    rig_until(rig, second->failed);
    assert_int_equal(second->pumped, 0);
    assert_true(second->failure.unseen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unread_ends_of_responses_give_up_their_sockets),
        cmocka_unit_test(test_each_connection_is_read_when_one_spends_the_credit),
        cmocka_unit_test(test_nothing_is_spliced_to_a_kept_connection_that_has_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
