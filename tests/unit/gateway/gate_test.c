/* Keys, models and sessions. Each Ingress is shaped as a Route's is: NAME is its public host. */
#include "gateway/rig.h"

#define WITH(field) "GET / HTTP/1.1\r\nHost: app\r\n" field "\r\n\r\n"
#define TO(revision, percent) \
    "{serviceName: " revision ", serviceNamespace: default, servicePort: 80, percent: " #percent "}"

static void put_route(const char *name, const char *annotations, const char *splits)
{
    scoped(free_drop) char *yaml = xasprintf(
        "{apiVersion: networking.internal.knative.dev/v1alpha1, kind: Ingress,"
        " metadata: {name: %s, annotations: {%s}}, spec: {rules: ["
        " {hosts: [%s.default], visibility: ClusterLocal, http: {paths: [{splits: [%s]}]}},"
        " {hosts: [%s], visibility: ExternalIP, http: {paths: [{splits: [%s]}]}}]}}",
        name, annotations, name, splits, name, splits);
    world_advance(t.world, 2000); /* so that it is younger than the last */
    world_apply(t.world, yaml);
    world_settle(t.world);
}

static void put_keys(const char *data)
{
    scoped(free_drop) char *yaml =
        xasprintf("{apiVersion: v1, kind: Secret, metadata: {name: keys}, data: {%s}}", data);
    world_apply(t.world, yaml);
    world_settle(t.world);
}

static struct endpoint start_other_revision(void)
{
    world_apply(t.world, "{apiVersion: serving.knative.dev/v1, kind: Revision,"
                         " metadata: {name: other}, spec: {containers: [{image: app}]}}");
    struct endpoint pod = listen_here();
    gateway_pod_ready(t.gateway, "default", "other", "other", &pod.address);
    return pod;
}

static const char *reason_of(const char *ingress)
{
    return condition_reason(world_get(t.world, KIND_INGRESS, ingress), CONDITION_READY);
}

/* Answers on a connection that is not kept, so that the next request shows as a new one. Returns
 * the head that the client gets. */
static const char *reply(int app, int client, const char *fields)
{
    scoped(free_drop) char *text =
        xasprintf("HTTP/1.1 204 No Content\r\nConnection: close\r\n%s\r\n", fields);
    say(app, text);
    unit_assert_contains(hear(client, HEAD_END), "HTTP/1.1 204");
    hang_up(app);
    return t.heard.data;
}

static void test_a_key_is_checked_before_anything_wakes(void **state)
{
    put_route("app", "knap.dev/api-key-secret: keys", TO("rev", 100));
    assert_string_equal(reason_of("app"), "ApiKeysMissing");
    expect_refusal(ask(WITH("Authorization: Bearer ")), 503, "ApiKeysMissing");

    put_keys("a: b25lCg==, b: dHdv, empty: '', nul: eAB5"); /* "one\n", "two", "x\0y" */
    assert_true(obj_ready(world_get(t.world, KIND_INGRESS, "app")));
    static const struct {
        const char *request, *reason;
    } rows[] = {
        {WITH("A: b"), "ApiKeyRequired"},
        {WITH("Authorization: Bearer"), "ApiKeyRequired"},
        {WITH("Authorization: Basic one"), "ApiKeyRequired"},
        {WITH("Authorization: Bearer on"), "ApiKeyInvalid"},
        {WITH("Authorization: Bearer one1"), "ApiKeyInvalid"},
        {WITH("X-Api-Key: x"), "ApiKeyInvalid"},
        {"GET / HTTP/1.1\r\nHost: app.default\r\n\r\n", "ApiKeyRequired"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        expect_refusal(ask_at(&t.internal, rows[i].request), 401, rows[i].reason);
    unit_assert_contains(hear(ask(WITH("A: b")), HEAD_END), "WWW-Authenticate: Bearer");
    assert_int_equal(gateway_read_demand(t.gateway, "default", "rev").requests, 0);

    struct endpoint pod = start_pod("a");
    int client = ask(WITH("authorization: bearer  one"));
    reply(pick_up(&pod, HEAD_END), client, "");
    say(client, WITH("X-Api-Key: two"));
    reply(pick_up(&pod, HEAD_END), client, "");

    put_keys("a: b25l");
    expect_refusal(ask(WITH("X-Api-Key: two")), 401, "ApiKeyInvalid");
}

static int post(const char *fields, const char *body)
{
    scoped(free_drop) char *request = xasprintf(
        "POST /v1/chat/completions HTTP/1.1\r\nHost: llm\r\n%sContent-Length: %zu\r\n\r\n%s",
        fields, strlen(body), body);
    return ask(request);
}

static const char *get(const char *path, const char *fields)
{
    scoped(free_drop) char *request =
        xasprintf("GET %s HTTP/1.1\r\nHost: llm\r\n%s\r\n", path, fields);
    int client = ask(request);
    hear(client, HEAD_END);
    return hear(client, "\n");
}

static void test_the_body_picks_the_service(void **state)
{
    struct endpoint pod = start_pod("a"), other = start_other_revision();
    put_keys("a: b25l");
    put_route("llm", "knap.dev/route-by-model: 'true', knap.dev/models: own", TO("rev", 100));
    put_route("app", "knap.dev/models: 'org/big, small', knap.dev/api-key-secret: keys",
              TO("other", 100));

    int client = post("X-Api-Key: one\r\n", "{\"messages\":[],\"model\":\"org/big\"}");
    reply(pick_up(&other, "\r\n\r\n{\"messages\":[],\"model\":\"org/big\"}"), client, "");
    client = post("", "{\"model\":\"own\"}");
    reply(pick_up(&pod, "\"own\"}"), client, "");
    client =
        ask("POST /sleep HTTP/1.1\r\nHost: llm\r\nContent-Length: 17\r\n\r\n{\"model\":\"small\"}");
    reply(pick_up(&pod, "\"small\"}"), client, "");

    expect_refusal(post("", "{\"model\":\"small\"}"), 401, "ApiKeyRequired");
    expect_refusal(post("", "{\"prompt\":\"hi\"}"), 400, "ModelMissing");
    unit_assert_contains(expect_refusal(post("", "{\"model\":\"Sm\\nall\"}"), 404, "UnknownModel"),
                         "\"Sm?all\"");
    expect_refusal(ask("POST /v1/x HTTP/1.1\r\nHost: llm\r\nContent-Length: 99999999\r\n\r\n"), 413,
                   "BodyTooLarge");
    assert_int_equal(gateway_read_demand(t.gateway, "default", "other").requests, 1);

    assert_null(strstr(get("/v1/models", ""), "small"));
    unit_assert_contains(get("/v1/models?limit=9", "X-Api-Key: one\r\n"), "\"id\":\"small\"");
    unit_assert_contains(get("/v1/models/org%2Fbig", "X-Api-Key: one\r\n"), "\"owned_by\":\"app\"");
    unit_assert_contains(get("/v1/models/org/big", ""), "No Service here claims");
}

static void test_the_older_claim_on_a_model_wins(void **state)
{
    put_route("llm", "knap.dev/route-by-model: 'true', knap.dev/models: m", TO("rev", 100));
    put_route("app", "knap.dev/models: m", TO("nothing", 100));
    assert_string_equal(reason_of("app"), "ModelConflict");
    assert_int_equal(world_resync(t.world), 0);
    unit_assert_contains(get("/v1/models/m", ""), "\"owned_by\":\"llm\"");

    put_route("llm", "knap.dev/route-by-model: 'true', knap.dev/models: next", TO("rev", 100));
    assert_true(obj_ready(world_get(t.world, KIND_INGRESS, "app")));
    unit_assert_contains(expect_refusal(post("", "{\"model\":\"m\"}"), 404, "BackendMissing"),
                         "nothing");
}

static void test_a_body_is_held_until_it_is_answered_or_left(void **state)
{
    put_route("llm", "knap.dev/route-by-model: 'true', knap.dev/models: m", TO("rev", 100));
    int client = ask("POST /v1/x HTTP/1.1\r\nHost: llm\r\nExpect: 100-continue\r\n"
                     "Transfer-Encoding: chunked\r\n\r\n");
    unit_assert_contains(hear(client, HEAD_END), "HTTP/1.1 100");
    say(client, "6\r\n{\"mode\r\n7\r\nl\":\"m\"}\r\n0\r\n\r\n");
    await_waiting(1);
    struct endpoint pod = start_pod("a");
    reply(pick_up(&pod, "{\"model\":\"m\"}\r\n0\r\n\r\n"), client, "");

    say(client, "POST /v1/x HTTP/1.1\r\nHost: llm\r\nContent-Length: 9\r\n\r\n{");
    shutdown(client, SHUT_WR);
    hear(client, NULL);
}

/* Returns the index of the pod that was called. */
static size_t pick_up_any(const struct endpoint *pods, int *app)
{
    struct pollfd fds[] = {{pods[0].fd, POLLIN}, {pods[1].fd, POLLIN}, {pods[2].fd, POLLIN}};
    assert_int_equal(poll(fds, countof(fds), WAIT_S * 1000), 1);
    size_t i = 0;
    while (!fds[i].revents)
        i++;
    *app = pick_up(&pods[i], HEAD_END);
    return i;
}

static char *value_of(const char *head, const char *prefix, const char *stops)
{
    unit_assert_contains(head, prefix);
    const char *value = strstr(head, prefix) + strlen(prefix);
    return xmemdup(value, strcspn(value, stops));
}

static void test_a_session_stays_at_its_revision_and_pod(void **state)
{
    const struct endpoint pods[] = {start_pod("a"), start_pod("b"), start_other_revision()};
    put_route("app", "knap.dev/affinity-header: Sid, knap.dev/affinity-cookie: at", TO("rev", 100));

    /* The session begins at the second pod, which a request without one would not choose. */
    int holder = ask(WITH("A: b")), held = pick_up(&pods[0], HEAD_END);
    int client = ask(WITH("A: b")), app;
    const char *head = reply(pick_up(&pods[1], HEAD_END), client, "sid: s1\r\n");
    scoped(free_drop) char *id = value_of(head, "sid: ", "\r");
    scoped(free_drop) char *cookie = value_of(head, "Set-Cookie: ", ";");
    reply(held, holder, "");
    put_route("app", "knap.dev/affinity-header: Sid, knap.dev/affinity-cookie: at",
              TO("rev", 1) ", " TO("other", 99));

    scoped(free_drop) char *by_id = xasprintf(WITH("Sid: %s"), id);
    say(client, by_id);
    assert_int_equal(pick_up_any(pods, &app), 1);
    unit_assert_contains(t.heard.data, "Sid: s1\r\n");
    unit_assert_contains(reply(app, client, "Sid: s1\r\n"), id);

    scoped(free_drop) char *by_cookie = xasprintf(WITH("Cookie: x=1; %s; y"), cookie);
    say(client, by_cookie);
    assert_int_equal(pick_up_any(pods, &app), 1);

    /* While its pod is full it waits for that one, and for any once that one retires. */
    int second = ask(by_id), next;
    await_waiting(1);
    gateway_pod_retire(t.gateway, "default", "rev", "b", NULL, NULL);
    assert_int_equal(pick_up_any(pods, &next), 0);
    assert_null(strstr(reply(next, second, "Sid: s1\r\n"), id));
    assert_null(strstr(reply(app, client, ""), "Set-Cookie"));
}

static void test_a_waiting_session_holds_up_no_other_request(void **state)
{
    const struct endpoint pods[] = {start_pod("a"), start_pod("b"), listen_here()};
    put_route("app", "knap.dev/affinity-header: Sid", TO("rev", 100));
    int first = ask(WITH("Sid: mine")), app, other;
    size_t home = pick_up_any(pods, &app);
    int second = ask(WITH("Sid: mine"));
    await_waiting(1);
    int passer = ask(WITH("A: b"));
    assert_int_equal(pick_up_any(pods, &other), !home);
    reply(other, passer, "");
    unit_assert_contains(reply(app, first, "Sid: mine\r\n"), "Sid: mine\r\n");
    reply(pick_up(&pods[home], HEAD_END), second, "");
}

static void test_ids_of_clients_spread_and_stay(void **state)
{
    const struct endpoint pods[] = {start_pod("a"), start_pod("b"), start_other_revision()};
    put_route("app", "knap.dev/affinity-header: Sid", TO("rev", 67) ", " TO("other", 33));
    size_t home[60], count[3] = {0};
    int client = ask(""), app;
    for (size_t i = 0; i < 2 * countof(home); i++) {
        scoped(free_drop) char *request = xasprintf(WITH("Sid: user-%zu"), i % countof(home));
        say(client, request);
        size_t pod = pick_up_any(pods, &app);
        reply(app, client, "");
        if (i < countof(home))
            count[home[i] = pod]++;
        assert_int_equal(pod, home[i % countof(home)]);
    }
    for (size_t i = 0; i < countof(count); i++)
        assert_in_range(count[i], 10, 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_key_is_checked_before_anything_wakes),
        TEST(test_the_body_picks_the_service),
        TEST(test_the_older_claim_on_a_model_wins),
        TEST(test_a_body_is_held_until_it_is_answered_or_left),
        TEST(test_a_session_stays_at_its_revision_and_pod),
        TEST(test_a_waiting_session_holds_up_no_other_request),
        TEST(test_ids_of_clients_spread_and_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
