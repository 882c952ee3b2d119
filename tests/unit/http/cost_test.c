/* What a request and a connection cost, counted and never timed. This program stands in for the C
 * library's functions to count their calls. */
#include <malloc.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "http/rig.h"

static struct counts {
    size_t recv, send, shutdown, epoll_ctl, malloc;
} counts;

ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    counts.recv++;
    return syscall(SYS_recvfrom, fd, buf, n, flags, NULL, NULL);
}

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    counts.send++;
    return syscall(SYS_sendto, fd, buf, n, flags, NULL, 0);
}

int shutdown(int fd, int how)
{
    counts.shutdown++;
    return (int)syscall(SYS_shutdown, fd, how);
}

int epoll_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
    counts.epoll_ctl++;
    return (int)syscall(SYS_epoll_ctl, epfd, op, fd, event);
}

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);

void __sanitizer_malloc_hook(const volatile void *block, size_t size)
{
    counts.malloc++;
}

static size_t heap_bytes(void)
{
    return __sanitizer_get_current_allocated_bytes();
}
#else
void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
    counts.malloc++;
    return __libc_malloc(size);
}

static size_t heap_bytes(void)
{
    return mallinfo2().uordblks;
}
#endif

static void answer(void *count, struct http_stream *stream, const struct http_head *head, bool end)
{
    if (count)
        ++*(size_t *)count;
    http_stream_respond(stream, 200, "text/plain", NO_FIELDS, SLICE("hello"));
}

static void on_end(void *ended, struct http_fields trailers)
{
    *(bool *)ended = true;
}

static void exchange(struct rig *rig)
{
    static const struct http_events events = {.on_end = on_end};
    struct http_head head = {
        .method = SLICE("POST"), .target = SLICE("/"), .sized = true, .length = 4};
    bool ended = false;
    struct http_stream *stream = http_pool_request(rig->pool, &head, false, &events, &ended);
    http_stream_send(stream, SLICE("body"));
    http_stream_end(stream, NO_FIELDS);
    rig_until(rig, ended);
    http_stream_close(stream);
}

static void test_warm_request_is_one_read_and_one_write_each_way(void **state)
{
    scoped(rig_drop) struct rig *rig =
        rig_new((struct rig_options){LINK_H1, .server.on_request = answer});
    for (int i = 0; i < 5; i++)
        exchange(rig);
    assert_true(counts.epoll_ctl && counts.malloc);
    counts = (struct counts){0};
    for (int i = 0; i < 100; i++)
        exchange(rig);
    struct counts warm = counts;
    assert_int_equal(warm.recv, 200);
    assert_int_equal(warm.send, 200);
    assert_int_equal(warm.epoll_ctl, 0);
    assert_int_equal(warm.malloc, 0);
}

static int dial_and_ask(const union address *address)
{
    static const char request[] = "GET / HTTP/1.1\r\nHost: h\r\n\r\n";
    int fd = raw_dial(address).fd;
    assert_int_equal(write(fd, request, sizeof request - 1), sizeof request - 1);
    return fd;
}

static void close_all(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
}

static void test_lingers_only_if_the_client_may_send_more(void **state)
{
    static const struct {
        const char *request;
        bool lingers;
    } rows[] = {
        {"GET / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n", false},
        {"GET / HTTP/1.0\r\n\r\n", false},
        {"GET / HTTP/1.0\r\n\r\nGET", true},
        {"POST / HTTP/1.0\r\nContent-Length: 1\r\n\r\nx", true},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(rig_drop) struct rig *rig =
            rig_new((struct rig_options){LINK_H1, .server.on_request = answer});
        scoped(raw_fini) struct raw raw = raw_dial(&rig->address);
        counts.shutdown = 0;
        raw_send(rig, &raw, slice_of(rows[i].request));
        rig_until(rig, raw_closed(&raw));
        if (!raw_has(&raw, "hello") || raw.reset || counts.shutdown != rows[i].lingers)
            fail_msg("row %zu: %zu half-closes after \"%s\"", i, counts.shutdown, raw.in.data);
    }
}

static void test_idle_connection_holds_no_buffer(void **state)
{
    size_t answered = 0;
    scoped(rig_drop) struct rig *rig =
        rig_new((struct rig_options){LINK_H1, .server = {.on_request = answer, .arg = &answered}});
    int fds[200];
    size_t before = heap_bytes();
    for (size_t i = 0; i < countof(fds); i++) {
        fds[i] = dial_and_ask(&rig->address);
        rig_until(rig, answered > i);
    }
    assert_in_range((heap_bytes() - before) / countof(fds), 1, 1024);
    close_all(fds, countof(fds));
}

static void test_group_spreads_a_burst(void **state)
{
    scoped(rig_drop) struct rig *rig = rig_new((struct rig_options){LINK_H1});
    scoped(err_fini) struct err err = {0};
    union address address;
    assert_true(address_parse("127.0.0.1:0", &address, &err));
    struct http_server_options options = {
        .fd = address_listen(&address, &err), .group = http_group_new(), .on_request = answer};
    struct http_server *servers[3];
    size_t answered[3] = {0};
    for (size_t i = 0; i < countof(servers); i++) {
        options.arg = &answered[i];
        servers[i] = http_server_new(rig->loop, &options, &err);
    }
    int fds[30];
    for (size_t i = 0; i < countof(fds); i++)
        fds[i] = dial_and_ask(&address);
    rig_until(rig, answered[0] + answered[1] + answered[2] == countof(fds));

    for (size_t i = 0; i < countof(servers); i++) {
        assert_int_equal(answered[i], 10);
        http_server_free(servers[i]);
    }
    http_group_free(options.group);
    close(options.fd);
    close_all(fds, countof(fds));
}

static void test_lack_of_descriptors_does_not_spin(void **state)
{
    size_t answered = 0;
    scoped(rig_drop) struct rig *rig =
        rig_new((struct rig_options){LINK_H1, .server = {.on_request = answer, .arg = &answered}});
    int fd = dial_and_ask(&rig->address);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}), 0);

    struct end *client = rig_get(rig);
    /* The rig's own timer turns the loop every 2 ms. */
    uint64_t start_ms = uv_now(&rig->uv), turns = 0;
    rig_until(rig, ++turns && uv_now(&rig->uv) > start_ms + 200);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_in_range(turns, 1, 400);
    assert_true(client->failed && client->failure.unseen && answered == 0);
    assert_string_equal(client->failure.message, "too many open files");
    rig_until(rig, answered == 1);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_warm_request_is_one_read_and_one_write_each_way),
        cmocka_unit_test(test_lingers_only_if_the_client_may_send_more),
        cmocka_unit_test(test_idle_connection_holds_no_buffer),
        cmocka_unit_test(test_group_spreads_a_burst),
        cmocka_unit_test(test_lack_of_descriptors_does_not_spin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
