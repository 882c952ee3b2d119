/* Two gateways, with the test in the place of the roster. */
#include "gateway/rig.h"

#include "api/object.h"
#include "api/route_policy.h"
#include "gateway/replicas.h"
#include "http/tls.h"

struct replica {
    struct gateway *gateway;
    struct endpoint public, peers;
    struct tls_context *tls;
};

static struct replica a, b;
static struct endpoint pod;

static void set_key(const struct replica *replica, uint8_t first)
{
    tls_shared_key_set(replica->tls, (const uint8_t[TLS_SHARED_KEY_BYTES]){first});
}

static void start_replica(struct replica *replica)
{
    struct err err = {0};
    *replica = (struct replica){NULL, listen_here(), listen_here(), tls_shared_key_new(&err)};
    set_key(replica, 1);
    const struct gateway_listener listeners[] = {{replica->public.fd},
                                                 {replica->peers.fd, .peers = true}};
    const struct gateway_options options = {listeners, 2, 2, .peers.tls = replica->tls};
    replica->gateway = gateway_new(t.world->cluster, &options, &err);
    gateway_pod_ready(replica->gateway, "default", "rev", "p", &pod.address);
}

static void tell(const struct replica *replica, struct shard_owner owner)
{
    struct shard_owner owners[SHARD_COUNT];
    for (size_t i = 0; i < SHARD_COUNT; i++)
        owners[i] = owner;
    gateway_set_owners(replica->gateway, owners);
}

static void hand_over(const struct replica *from, const struct replica *to)
{
    tell(from, (struct shard_owner){SHARD_UNOWNED});
    json_auto_t *leftovers = gateway_read_leftovers(from->gateway);
    gateway_set_leftovers(to->gateway, leftovers);
    tell(to, (struct shard_owner){SHARD_HERE});
    tell(from, (struct shard_owner){SHARD_ELSEWHERE, to->peers.address});
}

static void await_waiting_at(const struct replica *replica, uint32_t count)
{
    t.gateway = replica->gateway;
    await_waiting(count);
    t.gateway = NULL;
}

static int setup_two(void **state)
{
    setup(state);
    gateway_free(take(t.gateway));
    pod = listen_here();
    start_replica(&a);
    start_replica(&b);
    hand_over(&b, &a);
    return 0;
}

static int teardown_two(void **state)
{
    gateway_free(a.gateway);
    gateway_free(b.gateway);
    tls_context_free(a.tls);
    tls_context_free(b.tls);
    return teardown(state);
}

static void answer_and_close(int app, int client)
{
    say(app, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\ndone");
    unit_assert_contains(hear(client, "done"), "HTTP/1.1 200");
}

static void test_one_line_at_the_owner(void **state)
{
    int first = ask_at(&a.public, POST), app = pick_up(&pod, "body");
    scoped(free_drop) char *direct = xstrdup(t.heard.data);
    int second = ask_at(&b.public, POST);
    await_waiting_at(&a, 1);
    json_auto_t *here = gateway_take_demand(a.gateway), *there = gateway_take_demand(b.gateway);
    obj_set(json_object_get(here, "default/rev"), "requestUs", NULL);
    unit_assert_json(here, "{default/rev: {requests: 2, open: 2, waiting: 1, pods: {p: 1}}}");
    unit_assert_json(there, "{}");

    answer_and_close(app, first);
    app = pick_up(&pod, "body");
    assert_string_equal(t.heard.data, direct);
    answer_and_close(app, second);
}

static bool has_no_leftovers(void *gateway)
{
    json_auto_t *leftovers = gateway_read_leftovers(gateway);
    return json_object_size(leftovers) == 0;
}

static void test_a_hand_over_waits_for_the_slots_in_use(void **state)
{
    int first = ask_at(&a.public, POST), app = pick_up(&pod, "body");
    int second = ask_at(&b.public, POST);
    await_waiting_at(&a, 1);
    hand_over(&a, &b);
    await_waiting_at(&b, 1);
    assert_int_equal(gateway_pod_load(b.gateway, "default", "rev", "p"), 0);

    struct endpoint other = listen_here();
    gateway_pod_ready(b.gateway, "default", "rev", "q", &other.address);
    int busy = pick_up(&other, "body");
    int third = ask_at(&a.public, POST);
    await_waiting_at(&b, 1);

    answer_and_close(app, first);
    world_await(t.world, has_no_leftovers, a.gateway);
    hand_over(&a, &b);
    answer_and_close(pick_up(&pod, "body"), third);
    answer_and_close(busy, second);
}

static void test_a_lost_owner_fails_only_what_it_had(void **state)
{
    int inside = ask_at(&b.public, POST);
    pick_up(&pod, "body");
    gateway_free(take(a.gateway));
    hang_up(a.peers.fd);
    unit_assert_contains(hear(inside, HEAD_END), "HTTP/1.1 50");

    int later = ask_at(&b.public, POST);
    await_waiting_at(&b, 1);
    tell(&b, (struct shard_owner){SHARD_HERE});
    answer_and_close(pick_up(&pod, "body"), later);
}

static void test_requests_do_not_stay_with_an_owner_that_fell_silent(void **state)
{
    struct endpoint silent = listen_here();
    tell(&b, (struct shard_owner){SHARD_ELSEWHERE, silent.address});
    int client = ask_at(&b.public, GET);
    assert_true(is_called(&silent, WAIT_S * 1000));
    tell(&b, (struct shard_owner){SHARD_ELSEWHERE, a.peers.address});
    gateway_lose_owner(b.gateway, &silent.address);
    answer_and_close(pick_up(&pod, HEAD_END), client);

    say(client, POST);
    pick_up(&pod, "body");
    gateway_lose_owner(b.gateway, &a.peers.address);
    expect_refusal(client, 502, "OwnerLost");
}

static void test_nothing_is_relayed_without_the_key(void **state)
{
    set_key(&b, 2);
    int client = ask_at(&b.public, POST);
    await_waiting_at(&b, 1);
    assert_int_equal(gateway_read_demand(a.gateway, "default", "rev").requests, 0);
    set_key(&a, 2);
    answer_and_close(pick_up(&pod, "body"), client);
}

static void test_refusals(void **state)
{
    tell(&b, (struct shard_owner){SHARD_UNOWNED});
    int client = ask_at(&b.public, GET);
    await_waiting_at(&b, 1);
    tell(&b, (struct shard_owner){SHARD_CUT_OFF});
    expect_refusal(client, 503, "ReplicaCutOff");
    expect_refusal(ask_at(&b.public, GET), 503, "ReplicaCutOff");

    tell(&a, (struct shard_owner){SHARD_ELSEWHERE, b.peers.address});
    tell(&b, (struct shard_owner){SHARD_ELSEWHERE, a.peers.address});
    expect_refusal(ask_at(&b.public, GET), 503, "OwnerUnsettled");
}

static void test_an_upgrade_is_relayed_and_outlasts_a_drain(void **state)
{
    int client =
        ask_at(&b.public, "GET / HTTP/1.1\r\nHost: h\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n");
    int app = pick_up(&pod, HEAD_END);
    say(app, "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n");
    unit_assert_contains(hear(client, HEAD_END), "HTTP/1.1 101");
    gateway_drain(a.gateway, WAIT_S * 1000, on_drained, NULL);
    say(client, "ping");
    hear(app, "ping");
    say(app, "pong");
    hear(client, "pong");
    world_settle(t.world);
    assert_false(t.drained);
    hang_up(client);
    hang_up(app);
    world_await(t.world, is_drained, NULL);
}

static void test_a_session_keeps_its_pod_through_the_owner(void **state)
{
    json_auto_t *ingress = cluster_get(t.world->cluster, KIND_INGRESS, "default", "main");
    obj_set_annotation(ingress, ANNOTATION_AFFINITY_COOKIE, "at");
    struct err err = {0};
    json_decref(cluster_update(t.world->cluster, KIND_INGRESS, ingress, NULL, &err));
    world_settle(t.world);
    struct endpoint other = listen_here();
    gateway_pod_ready(a.gateway, "default", "rev", "q", &other.address);

    int blocker = ask_at(&a.public, GET), busy = pick_up(&pod, HEAD_END);
    int client = ask_at(&b.public, GET);
    answer_and_close(pick_up(&other, HEAD_END), client);
    assert_null(strstr(t.heard.data, "Knap-Relay"));
    const char *cookie = strstr(t.heard.data, "Set-Cookie: ");
    assert_non_null(cookie);
    scoped(free_drop) char *request = xasprintf("GET / HTTP/1.1\r\nHost: h\r\n%.*s\r\n\r\n",
                                                (int)strcspn(cookie + 4, ";"), cookie + 4);
    answer_and_close(busy, blocker);
    say(client, request);
    answer_and_close(pick_up(&other, HEAD_END), client);
}

#define TEST_TWO(name) cmocka_unit_test_setup_teardown(name, setup_two, teardown_two)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_TWO(test_one_line_at_the_owner),
        TEST_TWO(test_a_hand_over_waits_for_the_slots_in_use),
        TEST_TWO(test_a_lost_owner_fails_only_what_it_had),
        TEST_TWO(test_requests_do_not_stay_with_an_owner_that_fell_silent),
        TEST_TWO(test_nothing_is_relayed_without_the_key),
        TEST_TWO(test_refusals),
        TEST_TWO(test_an_upgrade_is_relayed_and_outlasts_a_drain),
        TEST_TWO(test_a_session_keeps_its_pod_through_the_owner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
