#include "gateway/rig.h"

static void test_status_and_conflicts(void **state)
{
    const json_t *ingress = world_get(t.world, KIND_INGRESS, "main");
    assert_true(obj_ready(ingress));
    unit_assert_json(obj_get(ingress, "status.publicLoadBalancer.ingress"),
                     "[{ip: 10.9.0.1, domainInternal: "
                     "kourier.knative-serving-ingress.svc.cluster.local}]");

    world_advance(t.world, 2000);
    put_ingress("late", "H", "serviceName: nothing", "");
    ingress = world_get(t.world, KIND_INGRESS, "late");
    assert_string_equal(condition_reason(ingress, CONDITION_READY), "DomainConflict");
    unit_assert_contains(condition_message(ingress, CONDITION_READY), "default/main");
    assert_int_equal(world_resync(t.world), 0);

    world_delete(t.world, KIND_INGRESS, "main");
    world_settle(t.world);
    assert_true(obj_ready(world_get(t.world, KIND_INGRESS, "late")));
    unit_assert_contains(expect_refusal(ask(GET), 404, "BackendMissing"), "default/nothing");
}

static void test_routes_are_whole_before_the_first_request(void **state)
{
    gateway_free(t.gateway);
    int client = ask(GET);
    world_restart(t.world);
    start_gateway();
    struct endpoint pod = start_pod("a");
    answer(pick_up(&pod, HEAD_END), client); /* The control loop has not had a turn. */
}

static void test_redirect(void **state)
{
    put_ingress("safe", "safe", "serviceName: rev", "httpOption: Redirected,");
    unit_assert_contains(hear(ask("GET /a?b HTTP/1.1\r\nHost: safe:80\r\n\r\n"), HEAD_END),
                         "Location: https://safe/a?b\r\n");
    unit_assert_contains(t.heard.data, "HTTP/1.1 301");
}

static void test_a_cold_start_holds_requests_in_order(void **state)
{
    int first = ask(POST);
    await_waiting(1);
    int leaver = ask(GET);
    await_waiting(2);
    int last = ask("GET /last HTTP/1.1\r\nHost: h\r\n\r\n");
    await_waiting(3);
    hang_up(leaver);
    await_waiting(2);
    assert_true(t.notices > 0);

    struct endpoint pod = start_pod("a");
    int app = pick_up(&pod, "body");
    assert_int_equal(gateway_pod_load(t.gateway, "default", "rev", "a"), 1);
    say(app, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\ndone");
    hear(first, "done");
    app = pick_up(&pod, HEAD_END);
    unit_assert_contains(t.heard.data, "GET /last");
    answer(app, last);
    assert_int_equal(gateway_read_demand(t.gateway, "default", "rev").requests, 3);
}

static void test_waiters_learn_why_no_pod_comes(void **state)
{
    int client = ask(GET);
    await_waiting(1);
    gateway_pod_failed(t.gateway, "default", "rev", "ExitCode3", "The container exited.");
    assert_string_equal(expect_refusal(client, 503, "ExitCode3"),
                        "default/rev has no pod for this request: The container exited.\n");

    say(client, GET);
    await_waiting(1);
    world_delete(t.world, KIND_REVISION, "rev");
    world_settle(t.world);
    expect_refusal(client, 503, "BackendMissing");
}

static bool next_has_a_waiter(void *arg)
{
    return gateway_read_demand(t.gateway, "default", "next").waiting == 1;
}

static void test_waiters_follow_their_route_to_another_revision(void **state)
{
    int first = ask("GET /first HTTP/1.1\r\nHost: h\r\n\r\n");
    await_waiting(1);
    int64_t since_ms = gateway_read_demand(t.gateway, "default", "rev").waiting_since_ms;
    assert_true(since_ms > 0);
    world_apply(t.world,
                "{apiVersion: serving.knative.dev/v1, kind: Revision, metadata: {name: next},"
                " spec: {containers: [{image: app}]}}");
    put_ingress("main", "h", "serviceName: next", "");
    await_waiting(0);
    world_await(t.world, next_has_a_waiter, NULL);
    assert_int_equal(gateway_read_demand(t.gateway, "default", "next").waiting_since_ms, since_ms);
    assert_int_equal(gateway_read_demand(t.gateway, "default", "rev").open, 0);

    struct endpoint pod = listen_here();
    gateway_pod_ready(t.gateway, "default", "next", "a", &pod.address);
    answer(pick_up(&pod, HEAD_END), first);
}

static void test_waiters_stay_while_their_revision_has_a_pod(void **state)
{
    struct endpoint pod = start_pod("a");
    int first = ask(GET), app = pick_up(&pod, HEAD_END);
    int second = ask(GET);
    await_waiting(1);
    int third = ask(GET);
    await_waiting(2);
    put_ingress("main", "h", "serviceName: nothing", "");
    expect_refusal(ask(GET), 404, "BackendMissing");

    say(app, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\ndone");
    hear(first, "done");
    app = pick_up(&pod, HEAD_END);
    gateway_pod_retire(t.gateway, "default", "rev", "a", NULL, NULL);
    unit_assert_contains(expect_refusal(third, 404, "BackendMissing"), "nothing");
    answer(app, second);
}

static bool has_been_idle(void *arg)
{
    return t.idles == 1;
}

static void test_a_watched_pod_tells_when_it_is_idle(void **state)
{
    struct endpoint pod = start_pod("a");
    assert_int_equal(gateway_pod_watch(t.gateway, "default", "rev", "a").last_end_ms, 0);
    int client = ask(GET);
    int app = pick_up(&pod, HEAD_END);
    assert_int_equal(gateway_pod_watch(t.gateway, "default", "rev", "a").load, 1);
    assert_int_equal(t.idles, 0);
    answer(app, client);
    world_await(t.world, has_been_idle, NULL);
    struct gateway_pod_use use = gateway_pod_watch(t.gateway, "default", "rev", "a");
    assert_true(use.load == 0 && use.last_end_ms > 0);
}

static void test_an_acme_challenge_is_answered_without_a_redirect(void **state)
{
    world_apply(
        t.world,
        "{apiVersion: networking.internal.knative.dev/v1alpha1, kind: Ingress,"
        " metadata: {name: acme}, spec: {httpOption: Redirected, rules: [{hosts: [a],"
        " visibility: ExternalIP, http: {paths: [{path: /.well-known/acme-challenge/t,"
        " appendHeaders: {Knap-Acme-Answer: t.proof},"
        " splits: [{serviceName: knap-acme, serviceNamespace: default, servicePort: 80}]}]}}]}}");
    world_settle(t.world);
    int client = ask("GET /.well-known/acme-challenge/t HTTP/1.1\r\nHost: a\r\n\r\n");
    unit_assert_contains(hear(client, "\r\n\r\nt.proof"), "HTTP/1.1 200");
}

/* The pod reads `request` on a kept-alive connection and closes it. Returns the client. */
static int lose_on_a_used_connection(const struct endpoint *pod, const char *request)
{
    int client = ask(GET);
    int app = pick_up(pod, HEAD_END);
    say(client, request); /* ahead, so that the connection has no time to go idle */
    answer(app, client);
    hear(app, "body");
    hang_up(app);
    return client;
}

static void test_only_an_idempotent_request_is_sent_twice(void **state)
{
    struct endpoint pod = start_pod("a");
    expect_refusal(lose_on_a_used_connection(&pod, POST), 502, "NoResponse");
    assert_false(is_called(&pod, 0));

    int client = lose_on_a_used_connection(
        &pod, "PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 4\r\n\r\nbody");
    answer(pick_up(&pod, "body"), client);
}

static void *send_large_body(void *client)
{
    scoped(free_drop) char *body = memset(xmalloc(1000000), 'x', 1000000);
    body[999999] = '!';
    fd_write_all(*(int *)client, (struct slice){body, 1000000});
    return NULL;
}

static void test_a_refused_connection_goes_back_to_the_queue(void **state)
{
    struct endpoint good = listen_here();
    hang_up(start_pod("dead").fd);
    gateway_pod_ready(t.gateway, "default", "rev", "good", &good.address);
    int client = ask("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 1000000\r\n\r\n");
    pthread_t sender;
    pthread_create(&sender, NULL, send_large_body, &client);
    int app = pick_up(&good, HEAD_END);
    assert_int_equal(strlen(hear(app, "!")), 1000000);
    pthread_join(sender, NULL);
    answer(app, client);

    gateway_pod_retire(t.gateway, "default", "rev", "good", NULL, NULL);
    unit_assert_contains(expect_refusal(ask(POST), 502, "PodUnreachable"), "refused");
}

static void test_bad_answers(void **state)
{
    struct endpoint pod = start_pod("a");
    int client = ask(GET);
    say(pick_up(&pod, HEAD_END), "SSH-2.0-OpenSSH\r\n\r\n");
    expect_refusal(client, 502, "InvalidResponse");

    say(client, GET);
    int app = pick_up(&pod, HEAD_END);
    say(app, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n");
    hear(client, "part\r\n");
    hang_up(app);
    assert_string_equal(hear(client, NULL), ""); /* no last chunk */
}

static void test_a_client_that_leaves_frees_its_slot(void **state)
{
    struct endpoint pod = start_pod("a");
    int leaver = ask(GET);
    int app = pick_up(&pod, HEAD_END);
    int next = ask(GET);
    await_waiting(1);
    hang_up(leaver);
    assert_string_equal(hear(app, NULL), "");
    answer(pick_up(&pod, HEAD_END), next);
}

static void test_continue_and_an_early_answer(void **state)
{
    struct endpoint pod = start_pod("a");
    int client =
        ask("POST / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 99\r\n\r\n");
    int app = pick_up(&pod, HEAD_END);
    say(app, "HTTP/1.1 100 Continue\r\n\r\n");
    unit_assert_contains(hear(client, HEAD_END), "HTTP/1.1 100");
    say(client, "start");
    hear(app, "start");
    answer(app, client);
    assert_int_equal(gateway_pod_load(t.gateway, "default", "rev", "a"), 0);
}

/* As knap writes them, since a client may not name a loopback address. */
static void put_endpoints(const struct endpoint *pod)
{
    scoped(free_drop) char *yaml =
        xasprintf("{apiVersion: v1, kind: Endpoints, metadata: {name: plain, namespace: default},"
                  " subsets: [{addresses: [{ip: 127.0.0.1}], ports: [{name: web, port: %u}]}]}",
                  address_port(&pod->address));
    scoped(err_fini) struct err err = {0};
    struct cluster *cluster = t.world->cluster;
    json_auto_t *endpoints = unit_yaml(yaml);
    json_auto_t *stored = (cluster_has(cluster, KIND_ENDPOINTS, "default", "plain")
                               ? cluster_update
                               : cluster_create)(cluster, KIND_ENDPOINTS, endpoints, NULL, &err);
    assert_non_null(stored);
    world_settle(t.world);
}

static void test_a_core_service_as_backend(void **state)
{
    put_ingress("main", "h", "serviceName: plain", "");
    world_apply(t.world, "{apiVersion: v1, kind: Service, metadata: {name: plain},"
                         " spec: {ports: [{name: web, port: 80}]}}");
    for (int round = 0; round < 2; round++) {
        struct endpoint pod = listen_here();
        put_endpoints(&pod);
        int client = ask(GET);
        answer(pick_up(&pod, HEAD_END), client);
        put_ingress("other", "other", round ? "serviceName: b" : "serviceName: a", "");
    }
}

static void test_drain_lets_a_request_call_another(void **state)
{
    struct endpoint first = start_pod("a"), second = start_pod("b");
    int idle = ask("GET / HTTP/1.1\r\nHost: unknown\r\n\r\n");
    expect_refusal(idle, 404, "UnknownHost");
    int outer = ask(GET);
    int app = pick_up(&first, HEAD_END);
    gateway_drain(t.gateway, 600000, on_drained, NULL);
    hear(idle, NULL);

    int inner = ask_at(&t.internal, GET);
    answer(pick_up(&second, HEAD_END), inner);
    world_settle(t.world);
    assert_false(t.drained);
    answer(app, outer);
    hang_up(outer);
    hang_up(inner);
    world_await(t.world, is_drained, NULL);
}

static void test_drain_has_a_deadline(void **state)
{
    int client = ask(GET);
    await_waiting(1);
    gateway_drain(t.gateway, 20, on_drained, NULL);
    world_await(t.world, is_drained, NULL);
    gateway_free(take(t.gateway));
    expect_refusal(client, 503, "ShuttingDown");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_status_and_conflicts),
        TEST(test_routes_are_whole_before_the_first_request),
        TEST(test_redirect),
        TEST(test_a_cold_start_holds_requests_in_order),
        TEST(test_waiters_learn_why_no_pod_comes),
        TEST(test_waiters_follow_their_route_to_another_revision),
        TEST(test_waiters_stay_while_their_revision_has_a_pod),
        TEST(test_a_watched_pod_tells_when_it_is_idle),
        TEST(test_an_acme_challenge_is_answered_without_a_redirect),
        TEST(test_only_an_idempotent_request_is_sent_twice),
        TEST(test_a_refused_connection_goes_back_to_the_queue),
        TEST(test_bad_answers),
        TEST(test_a_client_that_leaves_frees_its_slot),
        TEST(test_continue_and_an_early_answer),
        TEST(test_a_core_service_as_backend),
        TEST(test_drain_lets_a_request_call_another),
        TEST(test_drain_has_a_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
