/* The messages between the server and the keeper, which reads them as root. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "node/keeper/conduit.h"
#include "node/keeper/protocol.h"
#include "unit.h"

static const struct keeper_file file = {"a/b", SLICE_INIT("\0\xff"), 0644};
static const struct keeper_volume volume = {"files", .files = &file, .file_count = 1};
static const struct keeper_mount mount = {"files", "/v", "a"};
static const char *const args[] = {"sh", "", NULL};

static const struct keeper_request samples[] = {
    {KEEPER_CREATE_POD, .pod_spec = {"uid", "host", .volumes = &volume, .volume_count = 1}},
    {KEEPER_START, .container = {"main", .args = args, .mounts = &mount, .mount_count = 1}},
    {KEEPER_EXEC, .name = "main", .list = args, .number = 1},
};

static void encode(struct wire *message, struct keeper_request request)
{
    wire_request(message, &request);
}

static bool accepted(struct slice bytes)
{
    /* A copy of the exact size, so that AddressSanitizer sees a read past the end. */
    scoped(wire_fini) struct wire message = {.reading = true};
    message.body = (struct buf){xmemdup(bytes.data, bytes.len), bytes.len, bytes.len + 1};
    scoped(err_fini) struct err err = {0};
    struct keeper_request request = {0};
    wire_request(&message, &request);
    return !message.bad && keeper_request_check(&request, &err);
}

static void test_damaged_requests(void **state)
{
    for (size_t i = 0; i < countof(samples); i++) {
        scoped(wire_fini) struct wire message = {0};
        encode(&message, samples[i]);
        assert_true(accepted(buf_slice(&message.body)));
        size_t refusals = 0;
        for (size_t at = 0; at < message.body.len; at++) {
            if (accepted((struct slice){message.body.data, at}))
                fail_msg("sample %zu was accepted though cut at %zu", i, at);
            for (int bit = 0; bit < 8; bit++) {
                message.body.data[at] ^= 1 << bit;
                refusals += !accepted(buf_slice(&message.body));
                message.body.data[at] ^= 1 << bit;
            }
        }
        assert_true(refusals > message.body.len);
    }
}

static void test_a_large_message_arrives_in_pieces(void **state)
{
    const size_t size = 3 << 20;
    scoped(free_drop) char *data = xmalloc(size);
    for (size_t i = 0; i < size; i++)
        data[i] = i % 251;
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    scoped(wire_fini) struct wire out = {0};
    scoped(wire_fini) struct wire in = {0};
    encode(&out, (struct keeper_request){.data = {data, size}});
    wire_add_fd(&out, dup(STDERR_FILENO));
    while (wire_send(&out, pair[0]) == WIRE_AGAIN)
        assert_int_equal(wire_receive(&in, pair[1]), WIRE_AGAIN);
    assert_int_equal(wire_receive(&in, pair[1]), WIRE_DONE);
    struct keeper_request request = {0};
    wire_request(&in, &request);
    assert_true(slice_eq(request.data, (struct slice){data, size}));
    assert_int_equal(in.fd_count, 1);

    const uint32_t too_large = WIRE_MAX_BYTES + 1;
    wire_fini(&in);
    assert_true(fd_write_all(pair[0], (struct slice){(const char *)&too_large, sizeof too_large}));
    assert_int_equal(wire_receive(&in, pair[1]), WIRE_BROKEN);
    close(pair[0]);
    close(pair[1]);
}

struct hearer {
    struct conduit *conduit;
    int messages;
};

static void on_message(void *arg, struct wire *message)
{
    struct hearer *hearer = arg;
    hearer->messages++;
}

static void on_broken(void *arg)
{
    struct hearer *hearer = arg;
    conduit_close(hearer->conduit);
}

/* As a server does at an upgrade: it leaves its last notes, and reads no more answers. */
static void test_the_last_words_of_a_peer_that_leaves_answers_unread(void **state)
{
    static const struct conduit_events events = {on_message, on_broken, true};
    int pair[2];
    uv_loop_t loop;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    assert_int_equal(uv_loop_init(&loop), 0);
    struct hearer hearer = {0};
    hearer.conduit = conduit_open(&loop, pair[0], &events, &hearer);
    conduit_send(hearer.conduit, &(struct wire){0});
    for (int i = 0; i < 3; i++) {
        scoped(wire_fini) struct wire note = {0};
        encode(&note, (struct keeper_request){.verb = KEEPER_NOTE});
        assert_int_equal(wire_send(&note, pair[1]), WIRE_DONE);
    }
    close(pair[1]);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(hearer.messages, 3);
    assert_int_equal(uv_loop_close(&loop), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_damaged_requests),
        cmocka_unit_test(test_a_large_message_arrives_in_pieces),
        cmocka_unit_test(test_the_last_words_of_a_peer_that_leaves_answers_unread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
