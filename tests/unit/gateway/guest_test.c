/* A guest that answers the host "guest" by sending a request of its own to the host in X-To. */
#include "gateway/rig.h"

#include "gateway/guest.h"

#define RELAY(to) "GET / HTTP/1.1\r\nHost: guest\r\nX-To: " to "\r\n\r\n"

struct relay {
    struct http_stream *client, *app;
    struct gateway_claim *claim;
    struct http_head request;
};

static _Atomic int loops_running, loops_drained;

static void end(struct relay *relay, int status, const char *text)
{
    http_stream_close(relay->app);
    scoped(free_drop) char *body = xasprintf("<%s>", text);
    gateway_claim_free(relay->claim, relay->app ? status : 0);
    http_stream_respond(relay->client, status, NULL, (struct http_fields){0}, slice_of(body));
    free(relay);
}

static void proceed(void *arg);

static void on_head(void *arg, const struct http_head *head, bool ended)
{
    end(arg, head->status, "delivered");
}

static void on_error(void *arg, const struct http_failure *failure)
{
    struct relay *relay = arg;
    if (!gateway_claim_retry(relay->claim, failure)) {
        end(relay, 502, "lost");
        return;
    }
    http_stream_close(take(relay->app));
    proceed(relay);
}

static void proceed(void *arg)
{
    static const struct http_events events = {.on_head = on_head, .on_error = on_error};
    struct relay *relay = arg;
    if (gateway_claim_state(relay->claim) == GATEWAY_CLAIM_GRANTED) {
        relay->app = gateway_claim_send(relay->claim, &relay->request, true, &events, relay);
    } else if (gateway_claim_state(relay->claim) == GATEWAY_CLAIM_REFUSED) {
        struct gateway_refusal refusal = gateway_claim_refusal(relay->claim);
        end(relay, refusal.status, refusal.reason);
    }
}

static bool offer(void *loop, struct http_stream *stream, bool ended)
{
    const struct http_head *head = http_stream_head(stream);
    if (!slice_eq(head->authority, SLICE("guest")))
        return false;
    struct relay *relay = xcalloc(1, sizeof *relay);
    relay->client = stream;
    relay->request = (struct http_head){SLICE("POST"), http_fields_get(head->fields, SLICE("X-To")),
                                        SLICE("/event")};
    relay->claim = gateway_claim_new(loop, &relay->request, proceed, relay);
    if (relay->claim)
        proceed(relay);
    else
        end(relay, 404, "elsewhere");
    return true;
}

static void *start(void *arg, struct gateway_loop *loop)
{
    loops_running++;
    return loop;
}

static void drain(void *loop, void (*done)(void *), void *arg)
{
    loops_drained++;
    gateway_loop_post(loop, done, arg);
}

static void stop(void *loop)
{
    loops_running--;
}

static void route_to(const char *revision)
{
    scoped(free_drop) char *split = xasprintf("serviceName: %s", revision);
    put_ingress("app", "app.default.svc.cluster.local, app.other.svc, h.example", split, "");
}

static void test_only_internal_requests_are_offered(void **state)
{
    expect_refusal(ask(RELAY("nowhere")), 404, "UnknownHost");
    hear(ask_at(&t.internal, RELAY("nowhere")), "<elsewhere>");
}

static void test_a_host_outside_its_namespace_gets_no_claim(void **state)
{
    route_to("rev");
    hear(ask_at(&t.internal, RELAY("app.other.svc")), "<elsewhere>");
    hear(ask_at(&t.internal, RELAY("h.example")), "<elsewhere>");
}

static void test_a_claim_is_demand_and_outlasts_a_dead_pod(void **state)
{
    route_to("rev");
    int client = ask_at(&t.internal, RELAY("app.default.svc.cluster.local"));
    await_waiting(1);

    struct endpoint dead = listen_here();
    hang_up(dead.fd);
    gateway_pod_ready(t.gateway, "default", "rev", "dead", &dead.address);
    struct endpoint pod = start_pod("a");
    int app = pick_up(&pod, HEAD_END);
    unit_assert_contains(t.heard.data, "POST /event");
    assert_int_equal(gateway_pod_load(t.gateway, "default", "rev", "a"), 1);
    say(app, OK);
    hear(client, "<delivered>");
    struct gateway_demand demand = gateway_read_demand(t.gateway, "default", "rev");
    assert_true(demand.requests == 1 && demand.open == 0);
}

static void test_a_claim_learns_why_it_gets_no_pod(void **state)
{
    route_to("rev");
    int client = ask_at(&t.internal, RELAY("app.default.svc.cluster.local"));
    await_waiting(1);
    gateway_pod_failed(t.gateway, "default", "rev", "ExitCode3", "It exited.");
    hear(client, "<ExitCode3>");

    say(client, RELAY("app.default.svc.cluster.local"));
    await_waiting(1);
    route_to("nothing");
    hear(client, "<BackendMissing>");
}

static void test_a_claim_needs_the_key_too(void **state)
{
    world_apply(t.world, "{apiVersion: v1, kind: Secret, metadata: {name: keys}, data: {a: b25l}}");
    put_ingress("app, annotations: {knap.dev/api-key-secret: keys}", "app.default",
                "serviceName: rev", "");
    hear(ask_at(&t.internal, RELAY("app.default")), "<ApiKeyRequired>");
    assert_int_equal(gateway_read_demand(t.gateway, "default", "rev").requests, 0);
}

static void test_it_drains_and_stops_on_every_loop(void **state)
{
    gateway_drain(t.gateway, 600000, on_drained, NULL);
    world_await(t.world, is_drained, NULL);
    assert_true(loops_running == 2 && loops_drained == 2);
    gateway_free(take(t.gateway));
    assert_int_equal(loops_running, 0);
}

int main(void)
{
    static const struct gateway_guest relay = {start, offer, drain, stop};
    guest = &relay;
    const struct CMUnitTest tests[] = {
        TEST(test_only_internal_requests_are_offered),
        TEST(test_a_host_outside_its_namespace_gets_no_claim),
        TEST(test_a_claim_is_demand_and_outlasts_a_dead_pod),
        TEST(test_a_claim_learns_why_it_gets_no_pod),
        TEST(test_a_claim_needs_the_key_too),
        TEST(test_it_drains_and_stops_on_every_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
