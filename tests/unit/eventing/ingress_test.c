#include "base/text.h"
#include "eventing/depot.h"
#include "eventing/plane/sink.h"

#define EVENT "ce-specversion: 1.0\nce-id: 1\nce-source: /s\nce-type: t"
#define JSON_EVENT(id) \
    "{\"specversion\":\"1.0\",\"source\":\"/s\",\"type\":\"t\",\"id\":\"" id "\"}"
#define BATCH "Content-Type: application/cloudevents-batch+json"

static struct letter *post(struct depot *depot, const char *method, const char *host,
                           const char *target, const char *fields, const char *body)
{
    struct letter *answer = depot_post(depot, method, host, target, fields, slice_of(body));
    depot_until(depot, answer->status);
    return answer;
}

static void put_one(struct depot *depot, struct plane_topic topic)
{
    depot_put(depot, topic,
              &(struct plane_subscriber){.name = "t", .target = depot_at(depot, "/t")}, 1);
}

static void test_answers(void **state)
{
    static const struct {
        const char *method, *host, *target, *fields, *body;
        int status;
        const char *says;
    } rows[] = {
        {"POST", DEPOT_HOST, "/ns/b", EVENT, "x", 202, ""},
        {"POST", DEPOT_HOST ":80", "/ns/b/", EVENT, "", 202, ""},
        {"POST", "Broker-Ingress.knative-eventing", "/ns/b", EVENT, "", 202, ""},
        {"POST", "127.0.0.1:8081", "/ns/b", EVENT, "", 202, ""},
        {"POST", "localhost", "/ns/b", EVENT "\nChunked: yes\nExpect: 100-continue", "x", 202, ""},
        {"POST", "c-kn-channel.ns.svc.cluster.local", "/", EVENT, "", 202, ""},
        {"POST", "c-kn-channel.ns.svc", "/x", EVENT, "", 404, "no Broker"},
        {"POST", DEPOT_HOST, "/", EVENT, "", 404, "no Broker"},
        {"POST", DEPOT_HOST, "/ns/other", EVENT, "", 404, "no Broker"},
        {"POST", DEPOT_HOST, "/ns/b?x=1", EVENT, "", 404, "no Broker"},
        {"POST", DEPOT_HOST, "/ns", EVENT, "", 400, "/NAMESPACE/NAME"},
        {"POST", DEPOT_HOST, "/ns/b/c", EVENT, "", 400, "/NAMESPACE/NAME"},
        {"GET", DEPOT_HOST, "/ns/b", EVENT, "", 405, "POST"},
        {"OPTIONS", DEPOT_HOST, "/ns/b", "", "", 200, ""},
        {"POST", DEPOT_HOST, "/ns/b", "ce-specversion: 1.0\nce-id: 1\nce-type: t", "", 400,
         "source"},
        {"POST", DEPOT_HOST, "/ns/b", "", "hello", 400, "specversion"},
        {"POST", DEPOT_HOST, "/ns/b", EVENT "\nce-knativebrokerttl: 1", "", 400, "brokerttl"},
        {"POST", DEPOT_HOST, "/ns/b", EVENT "\nce-knativebrokerttl: -4", "", 400, "brokerttl"},
        {"POST", DEPOT_HOST, "/ns/b", EVENT "\nce-knativebrokerttl: many", "", 202, ""},
        {"POST", DEPOT_HOST, "/ns/b", BATCH, "[]", 202, ""},
    };
    struct depot *depot = *state;
    depot_put(depot, (struct plane_topic){0}, NULL, 0);
    depot_put(depot, (struct plane_topic){{PLANE_CHANNEL, "ns", "c"}}, NULL, 0);
    for (size_t i = 0; i < countof(rows); i++) {
        struct letter *answer =
            post(depot, rows[i].method, rows[i].host, rows[i].target, rows[i].fields, rows[i].body);
        if (answer->status != rows[i].status || !strstr(answer->body.data, rows[i].says) ||
            !text_eq(letter_field(answer, "allow"), "POST, OPTIONS") ||
            (answer->status >= 400) != !!letter_field(answer, "knap-reason"))
            fail_msg("row %zu: %d %s", i, answer->status, answer->body.data);
    }
    post(depot, "POST", "broker-ingress.knative-eventing.example.com", "/ns/b", EVENT, "");
    assert_int_equal(depot_count(depot, "/ns/b"), 1);
}

static void test_what_a_subscriber_sees(void **state)
{
    struct depot *depot = *state;
    put_one(depot, (struct plane_topic){0});
    struct slice payload = SLICE("{ \"n\": 12345678901234567890.10 }\0\xff");
    assert_int_equal(depot_send(depot, "1",
                                "ce-knativearrivaltime: never\nce-knativebrokerttl: 9\n"
                                "X-Request-Id: r\nKnative-X: k\ntraceparent: p\nCookie: secret\n"
                                "Knap-Ttl: 1\nContent-Type: text/x",
                                payload),
                     202);
    struct letter *got = depot_letter(depot, "/t", 0);
    assert_true(slice_eq(buf_slice(&got->body), payload));
    assert_true(time_parse(letter_field(got, "ce-knativearrivaltime"), &(int64_t){0}));
    json_object_del(got->fields, "ce-knativearrivaltime");
    unit_assert_json(got->fields, "{ce-specversion: '1.0', ce-id: '1', ce-source: /s, ce-type: t,"
                                  " content-type: text/x, x-request-id: r, knative-x: k,"
                                  " traceparent: p, kn-namespace: ns, prefer: reply}");
}

static void test_a_batch_is_taken_whole_or_not_at_all(void **state)
{
    static const char *const refused[] = {
        "[" JSON_EVENT("x") ",{}]",
        "[" JSON_EVENT("x") ",{\"specversion\":\"1.0\",\"source\":\"/s\",\"type\":\"t\","
                            "\"id\":\"y\",\"knativebrokerttl\":1}]",
    };
    struct depot *depot = *state;
    put_one(depot, (struct plane_topic){0});
    for (size_t i = 0; i < countof(refused); i++)
        assert_int_equal(post(depot, "POST", DEPOT_HOST, "/ns/b", BATCH, refused[i])->status, 400);
    post(depot, "POST", DEPOT_HOST, "/ns/b", BATCH, "[" JSON_EVENT("a") "," JSON_EVENT("b") "]");
    post(depot, "POST", DEPOT_HOST, "/ns/b", "Content-Type: application/cloudevents+json",
         JSON_EVENT("c"));
    depot_until(depot, depot_state(depot, "t").backlog.delivered == 3);
    assert_int_equal(depot_state(depot, "t").backlog.waiting, 0);
    assert_null(strchr(depot_ids(depot, "/t"), 'x'));
}

static void test_a_batch_cannot_multiply_its_headers(void **state)
{
    struct depot *depot = *state;
    put_one(depot, (struct plane_topic){0});
    scoped(free_drop) char *fields = xasprintf(BATCH "\nKnative-Padding: %040000d", 0);
    scoped(buf_fini) struct buf body = {0};
    for (int i = 0; i < 1000; i++)
        buf_printf(&body, "%c" JSON_EVENT("1"), i ? ',' : '[');
    buf_add_char(&body, ']');
    assert_int_equal(post(depot, "POST", DEPOT_HOST, "/ns/b", fields, body.data)->status, 413);
}

static void test_the_size_limit(void **state)
{
    struct depot *depot = *state;
    put_one(depot, (struct plane_topic){0});
    scoped(free_drop) char *bytes = xcalloc(PLANE_DEFAULT_EVENT_BYTES + 1, 1);
    struct slice most = {bytes, PLANE_DEFAULT_EVENT_BYTES}, more = {bytes, most.len + 1};
    assert_int_equal(depot_send(depot, "1", NULL, more), 413);
    assert_int_equal(depot_send(depot, "2", "Chunked: yes", more), 413);
    assert_int_equal(depot_send(depot, "3", NULL, most), 202);
    assert_int_equal(depot_letter(depot, "/t", 0)->body.len, most.len);
    put_one(depot, (struct plane_topic){.max_event_bytes = 3});
    assert_int_equal(depot_send(depot, "4", NULL, SLICE("four")), 413);
}

/* An event that came before the Triggers were known again would match none, and be lost. */
static void test_a_restarted_broker_waits_for_its_triggers(void **state)
{
    struct depot *depot = *state;
    put_one(depot, (struct plane_topic){0});
    depot_stop(depot);
    depot_start(depot);
    struct letter *answer = post(depot, "POST", DEPOT_HOST, "/ns/b", EVENT, "");
    assert_int_equal(answer->status, 503);
    assert_string_equal(letter_field(answer, "retry-after"), "1");
    put_one(depot, (struct plane_topic){0});
    assert_int_equal(depot_send(depot, "2", NULL, SLICE("")), 202);
    plane_remove_topic(depot->plane, DEPOT_BROKER);
    assert_int_equal(depot_send(depot, "3", NULL, SLICE("")), 404);
}

struct sink {
    struct plane_receipt *receipt;
    int releases;
};

static void on_receive(void *arg, struct ce_event *event, struct plane_receipt *receipt)
{
    ((struct sink *)arg)->receipt = receipt;
}

static void on_release(void *arg)
{
    ((struct sink *)arg)->releases++;
}

static void test_a_sink_answers_when_it_is_ready(void **state)
{
    static const char host[] = "kafka-sink-ingress.knative-eventing.svc";
    struct depot *depot = *state;
    struct sink sink = {0};
    plane_put_sink(depot->plane, "kafka-sink-ingress", "ns", "s",
                   (struct plane_sink){on_receive, on_release, &sink});
    const struct err down = {ERR_SYSTEM, "no broker"}, *failures[] = {NULL, &down};
    for (size_t i = 0; i < countof(failures); i++) {
        struct letter *answer = depot_post(depot, "POST", host, "/ns/s", EVENT, SLICE(""));
        depot_until(depot, sink.receipt);
        plane_receipt_finish(take(sink.receipt), failures[i]);
        depot_until(depot, answer->status);
        assert_int_equal(answer->status, failures[i] ? 503 : 202);
    }
    depot_post(depot, "POST", host, "/ns/s", EVENT, SLICE(""));
    depot_until(depot, sink.receipt);
    depot_stop(depot);
    assert_int_equal(sink.releases, 1);
    plane_receipt_finish(sink.receipt, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        depot_test(test_answers),
        depot_test(test_what_a_subscriber_sees),
        depot_test(test_a_batch_is_taken_whole_or_not_at_all),
        depot_test(test_a_batch_cannot_multiply_its_headers),
        depot_test(test_the_size_limit),
        depot_test(test_a_restarted_broker_waits_for_its_triggers),
        depot_test(test_a_sink_answers_when_it_is_ready),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
