/* Clients that vanish, pods that die, and services that are overloaded. */
#include "gateway/rig.h"

#include <dirent.h>
#include <sys/resource.h>

#include "gateway/guest.h"
#include "http/overload.h"

#define HEAD_TO(host, fields) "POST / HTTP/1.1\r\nHost: " host "\r\n" fields "\r\n"
#define UPGRADE "Connection: Upgrade\r\nUpgrade: raw\r\n\r\n"
#define SIZED "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart"
#define CHUNKED "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n"

/* HTTP/2 frames, of stream 1. */
#define H2_SETTINGS "\0\0\0\4\0\0\0\0\0"
#define H2_START "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" H2_SETTINGS
#define H2_GET H2_START "\0\0\6\1\5\0\0\0\1\x82\x86\x84\1\1h"
#define H2_POST H2_START "\0\0\6\1\4\0\0\0\1\x83\x86\x84\1\1h\0\0\4\0\0\0\0\0\1half"
#define H2_PART H2_SETTINGS "\0\0\1\1\4\0\0\0\1\x88\0\0\4\0\0\0\0\0\1part"
#define H2_INTERNAL_ERROR "\0\0\4\3\0\0\0\0\1\0\0\0\2"

enum {
    LOOP_BUDGET = 1 << 20,
    DESCRIPTORS = 128,
    SOCKETS = DESCRIPTORS / 4 * 3,
    PIECE = 60 * 1000,
};

static int dial(struct slice request)
{
    int fd = ask("");
    assert_true(fd_write_all(fd, request));
    return fd;
}

static void vanish(int fd, bool reset)
{
    if (reset)
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    hang_up(fd);
}

/* Reads to the end, which must come. Returns whether that was a reset. */
static bool hear_end(int fd)
{
    buf_truncate(&t.heard, 0);
    ssize_t count;
    while ((count = recv(fd, buf_reserve(&t.heard, 4096), 4096, 0)) > 0)
        buf_commit(&t.heard, (size_t)count);
    assert_true(count == 0 || errno == ECONNRESET);
    return count < 0;
}

static size_t count_descriptors(void)
{
    size_t count = 0;
    DIR *dir = opendir("/proc/self/fd");
    while (readdir(dir))
        count++;
    closedir(dir);
    return count;
}

static bool nothing_is_left(void *descriptors)
{
    return gateway_read_demand(t.gateway, "default", "rev").open == 0 &&
           gateway_pod_load(t.gateway, "default", "rev", "a") == 0 &&
           count_descriptors() == *(size_t *)descriptors;
}

/* The pod has neither lost its one slot nor gained a second. */
static void assert_one_slot(const struct endpoint *pod)
{
    int clients[] = {ask(GET), -1};
    for (size_t i = 0; i < countof(clients); i++) {
        int app = pick_up(pod, HEAD_END);
        if (i == 0) {
            clients[1] = ask(GET);
            await_waiting(1);
        }
        say(app, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\ndone");
        hear(clients[i], "done");
        hang_up(app);
        hang_up(clients[i]);
    }
}

static void pad(int fd, size_t size)
{
    scoped(free_drop) char *text = memset(xmalloc(size), 'x', size);
    send(fd, text, size, MSG_NOSIGNAL); /* the gateway may have closed */
}

enum stage {
    MID_HEAD,
    NO_POD,
    NO_SLOT,
    AT_POD,
};

static const struct {
    const char *name;
    enum stage stage;
    struct slice request;
    const char *seen, *reply; /* by the app; the reply ends in "part" */
    size_t padding;
} departures[] = {
    {"mid-head", MID_HEAD, SLICE_INIT("GET / HTTP/1.1\r\nHo")},
    {"cold start", NO_POD, SLICE_INIT(GET)},
    {"queued", NO_SLOT, SLICE_INIT(GET)},
    {"queued, and no longer read", NO_SLOT, SLICE_INIT(HEAD_TO("h", "Content-Length: 999999\r\n")),
     .padding = 70000},
    {"mid-body", AT_POD, SLICE_INIT(HEAD_TO("h", "Content-Length: 9\r\n") "half"), "half"},
    {"awaiting", AT_POD, SLICE_INIT(GET), HEAD_END},
    {"mid-response", AT_POD, SLICE_INIT(GET), HEAD_END, SIZED},
    {"upgraded", AT_POD, SLICE_INIT("GET / HTTP/1.1\r\nHost: h\r\n" UPGRADE), HEAD_END,
     "HTTP/1.1 101 Switching Protocols\r\n" UPGRADE "part"},
    {"h2 mid-head", MID_HEAD, SLICE_INIT(H2_START "\0\0\6\1\5\0\0\0\1\x82")},
    {"h2 cold start", NO_POD, SLICE_INIT(H2_GET)},
    {"h2 queued", NO_SLOT, SLICE_INIT(H2_POST)},
    {"h2 mid-body", AT_POD, SLICE_INIT(H2_POST), "half\r\n"},
    {"h2 awaiting", AT_POD, SLICE_INIT(H2_GET), HEAD_END},
    {"h2 mid-response", AT_POD, SLICE_INIT(H2_GET), HEAD_END, SIZED},
};

static bool has_descriptors(void *count)
{
    return count_descriptors() == *(size_t *)count;
}

static void test_a_client_vanishes_at_each_stage(void **state)
{
    struct endpoint pod = start_pod("a");
    size_t descriptors = count_descriptors();
    for (size_t n = 0; n < 2 * countof(departures); n++) {
        const __auto_type row = departures[n / 2];
        bool reset = n % 2;
        print_message("%s, by %s\n", row.name, reset ? "RST" : "FIN");
        int holder = row.stage == NO_SLOT ? ask(GET) : -1;
        int app = row.stage == NO_SLOT ? pick_up(&pod, HEAD_END) : -1;
        if (row.stage == NO_POD)
            gateway_pod_retire(t.gateway, "default", "rev", "a", NULL, NULL);

        int client = dial(row.request);
        if (row.padding)
            pad(client, row.padding);
        if (row.stage == MID_HEAD)
            world_await(t.world, has_descriptors, &(size_t){descriptors + 2});
        else if (row.stage == AT_POD)
            app = pick_up(&pod, row.seen);
        else
            await_waiting(1);
        if (row.reply) {
            say(app, row.reply);
            hear(client, "part");
        }
        vanish(client, reset);

        await_waiting(0);
        hang_up(holder);
        if (app >= 0) {
            hear_end(app);
            assert_int_equal(t.heard.len, 0); /* so a cut body does not look whole */
            hang_up(app);
        }
        gateway_pod_ready(t.gateway, "default", "rev", "a", &pod.address);
        world_await(t.world, nothing_is_left, &descriptors);
        assert_false(is_called(&pod, 0));
        assert_one_slot(&pod);
        world_await(t.world, nothing_is_left, &descriptors);
    }
}

static void put_revision(const char *name, const char *spec, const char *port)
{
    scoped(free_drop) char *yaml =
        xasprintf("{apiVersion: serving.knative.dev/v1, kind: Revision, metadata: {name: %s},"
                  " spec: {%s containers: [{image: app, ports: [{name: %s, containerPort: 80}]}]}}",
                  name, spec, port);
    scoped(free_drop) char *split =
        xasprintf("serviceName: %s, appendHeaders: {Knative-Serving-Revision: %s}", name, name);
    world_apply(t.world, yaml);
    put_ingress(name, name, split, "");
}

static void assert_h2_reset(int client)
{
    const struct slice reset = SLICE(H2_INTERNAL_ERROR);
    char frame[sizeof H2_INTERNAL_ERROR - 1];
    assert_int_equal(recv(client, frame, sizeof frame, MSG_WAITALL), sizeof frame);
    assert_memory_equal(frame, reset.data, reset.len);
}

static void test_a_pod_dies_mid_response(void **state)
{
    static const struct {
        const char *revision, *seen;
        struct slice reply;
    } pods[] = {
        {"1", HEAD_END, SLICE_INIT(SIZED)},
        {"1", HEAD_END, SLICE_INIT(CHUNKED)},
        {"2", "SM\r\n\r\n", SLICE_INIT(H2_PART)},
    };
    put_revision("h1", "containerConcurrency: 1,", "http1");
    put_revision("h2", "containerConcurrency: 1,", "h2c");
    for (size_t n = 0; n < countof(pods) * 3 * 2; n++) {
        const __auto_type row = pods[n / 6];
        size_t version = n / 2 % 3; /* of the client: 1.0, 1.1 or 2 */
        scoped(free_drop) char *revision = xasprintf("h%s", row.revision);
        print_message("pod %zu, client %zu, by %s\n", n / 6, version, n % 2 ? "RST" : "FIN");
        struct endpoint pod = listen_here();
        gateway_pod_ready(t.gateway, "default", revision, "a", &pod.address);
        scoped(buf_fini) struct buf request = {0};
        if (version == 2)
            buf_add_slice(&request, SLICE(H2_START "\0\0\7\1\5\0\0\0\1\x82\x86\x84\1\2"));
        else
            buf_printf(&request, "GET / HTTP/1.%zu\r\nHost: ", version);
        buf_printf(&request, "%s%s", revision, version == 2 ? "" : HEAD_END);

        int client = dial(buf_slice(&request));
        int app = pick_up(&pod, row.seen);
        assert_true(fd_write_all(app, row.reply));
        bool chunked = strstr(hear(client, "part"), "chunked");
        bool sized = strstr(t.heard.data, "Content-Length: 9");
        vanish(app, n % 2);
        if (version == 2) {
            assert_h2_reset(client);
        } else {
            assert_true(hear_end(client) || chunked || sized);
            assert_int_equal(t.heard.len, chunked ? 2 : 0); /* the end of its line, and no more */
        }
        hang_up(client);

        /* The slot is free. */
        client = dial(buf_slice(&request));
        app = pick_up(&pod, row.seen);
        hang_up(client);
        hang_up(app);
        hang_up(pod.fd);
        gateway_pod_retire(t.gateway, "default", revision, "a", NULL, NULL);
    }
}

static void *set_budget(void *arg, struct gateway_loop *loop)
{
    http_loop_set_memory(loop->http, LOOP_BUDGET);
    return NULL;
}

static int setup_small_memory(void **state)
{
    static const struct gateway_guest miser = {.start = set_budget};
    guest = &miser;
    setup(state);
    guest = NULL;
    return 0;
}

/* Has `count` clients send `start` and PIECE more. Returns one that was sent away, once no more
 * are left than fit into the budgets of both loops. */
static int flood(const char *start, size_t count)
{
    struct pollfd clients[100];
    for (size_t i = 0; i < count; i++) {
        clients[i] = (struct pollfd){ask(start), POLLIN};
        pad(clients[i].fd, PIECE);
    }
    int sent_away = -1;
    for (size_t left = count; left * PIECE > 2 * (LOOP_BUDGET + LOOP_BUDGET / 16);) {
        assert_true(poll(clients, count, WAIT_S * 1000) > 0);
        for (size_t i = 0; i < count; i++) {
            if (clients[i].revents) {
                sent_away = take_fd(clients[i].fd);
                left--;
            }
        }
    }
    return sent_away;
}

/* One request waits, with as large a body as each of the flood's, and is served after it. */
static void survive(const char *start, const char *reason)
{
    int bystander = ask(HEAD_TO("h", "Content-Length: 60001\r\n"));
    pad(bystander, PIECE);
    await_waiting(1);
    int loser = flood(start, 100);
    if (reason)
        unit_assert_contains(expect_refusal(loser, 503, "Overloaded"), reason);
    else
        assert_true(hear_end(loser));

    say(bystander, "!");
    struct endpoint pod = start_pod("a");
    answer(pick_up(&pod, "!"), bystander);
}

static void test_waiting_bodies_are_shed_only_by_their_revision(void **state)
{
    put_revision("hog", "", "http1");
    survive(HEAD_TO("hog", "Content-Length: 99999\r\n"), "default/hog hold more than their share");
}

static void test_bodies_that_name_a_model_are_shed_only_by_their_host(void **state)
{
    put_revision("hog", "", "http1");
    world_apply(t.world,
                "{apiVersion: networking.internal.knative.dev/v1alpha1, kind: Ingress, metadata:"
                " {name: llm, annotations: {knap.dev/route-by-model: 'true'}}, spec: {rules:"
                " [{hosts: [llm], visibility: ExternalIP, http: {paths: [{splits: [{serviceName:"
                " hog, serviceNamespace: default, servicePort: 80, percent: 100}]}]}}]}}");
    world_settle(t.world);
    survive("POST /v1/x HTTP/1.1\r\nHost: llm\r\nContent-Length: 99999\r\n\r\n", "this host");
}

static void test_unfinished_heads_cost_no_request_its_place(void **state)
{
    survive("GET / HTTP/1.1\r\nA: ", NULL);
}

static int setup_few_sockets(void **state)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, limit.rlim_max});
    setup(state);
    return setrlimit(RLIMIT_NOFILE, &limit);
}

static void test_an_overloaded_revision_leaves_sockets_for_another(void **state)
{
    put_revision("other", "", "http1");
    for (uint32_t count = 1; count < SOCKETS / 2; count++) {
        ask(GET);
        await_waiting(count);
    }
    /* Those that are refused stay connected, and would take the rest. */
    for (size_t i = 0; i < SOCKETS; i++)
        unit_assert_contains(expect_refusal(ask(GET), 503, "Overloaded"), "default/rev has more");

    struct endpoint pod = listen_here();
    gateway_pod_ready(t.gateway, "default", "other", "b", &pod.address);
    int client = ask("GET / HTTP/1.1\r\nHost: other\r\n\r\n");
    answer(pick_up(&pod, HEAD_END), client);
    await_waiting(SOCKETS / 2 - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_client_vanishes_at_each_stage),
        TEST(test_a_pod_dies_mid_response),
        cmocka_unit_test_setup_teardown(test_waiting_bodies_are_shed_only_by_their_revision,
                                        setup_small_memory, teardown),
        cmocka_unit_test_setup_teardown(test_bodies_that_name_a_model_are_shed_only_by_their_host,
                                        setup_small_memory, teardown),
        cmocka_unit_test_setup_teardown(test_unfinished_heads_cost_no_request_its_place,
                                        setup_small_memory, teardown),
        cmocka_unit_test_setup_teardown(test_an_overloaded_revision_leaves_sockets_for_another,
                                        setup_few_sockets, teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
