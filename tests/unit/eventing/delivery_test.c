#include <stdio.h>

#include "base/text.h"
#include "cloudevent/filter.h"
#include "eventing/depot.h"
#include "eventing/plane/history.h"
#include "eventing/plane/sender.h"

#define NO_LIMITS ((struct plane_topic){0})
#define EMPTY SLICE("")
#define HOUR_MS 3600000

/* A path that is a number is answered with it, "/hold" not at all, and the rest with 202. */
static void by_path(struct depot *depot, struct letter *letter)
{
    int64_t status = 202;
    text_to_i64(letter->path + 1, 200, 599, &status);
    if (!text_eq(letter->path, "/hold"))
        depot_answer(letter, (int)status, "kne-Why: because", status == 202 ? NULL : "no");
}

static void test_retries_and_dead_letters(void **state)
{
    static const struct {
        const char *path;
        size_t attempts;
        const char *code, *data;
    } rows[] = {
        {"/500", 4, "500", "bm8="}, {"/404", 4, "404", "bm8="}, {"/400", 1, "400", "bm8="},
        {"/302", 1, "302", "bm8="}, {"/200", 4, "502", NULL},
    };
    struct depot *depot = *state;
    depot->subscriber = by_path;
    for (size_t i = 0; i < countof(rows); i++) {
        struct plane_subscriber t = {.name = "t", .target = depot_at(depot, rows[i].path)};
        t.policy = (struct plane_policy){{.retry = 3}, .dead_letter = depot_at(depot, "/dead")};
        depot_put(depot, NO_LIMITS, &t, 1);
        depot_send(depot, "1", NULL, SLICE("payload"));
        struct letter *dead = depot_letter(depot, "/dead", i);
        assert_int_equal(depot_count(depot, rows[i].path), rows[i].attempts);
        assert_string_equal(dead->body.data, "payload");
        assert_string_equal(letter_field(dead, "ce-knativeerrordest"), t.target.url);
        assert_string_equal(letter_field(dead, "ce-knativeerrorcode"), rows[i].code);
        assert_string_equal(letter_field(dead, "ce-knativebrokerttl"), "255");
        assert_true(!rows[i].data ||
                    text_eq(letter_field(dead, "ce-knativeerrordata"), rows[i].data));
        assert_null(letter_field(dead, "prefer"));
        depot_until(depot, depot_state(depot, "t").backlog.dead_lettered == (int64_t)i + 1);
    }
}

static void test_what_cannot_be_delivered_is_kept(void **state)
{
    struct depot *depot = *state;
    depot->subscriber = by_path;
    struct plane_subscriber ts[] = {
        {.name = "slow", .target = depot_at(depot, "/hold"), .policy.spec.timeout_ms = 20},
        {.name = "gone", .target = {"http://user:secret@127.0.0.1:1/"}},
        {.name = "both",
         .target = depot_at(depot, "/500"),
         .policy = {{.retry = 1}, .dead_letter = depot_at(depot, "/503")}},
    };
    depot_put(depot, NO_LIMITS, ts, countof(ts));
    depot_send(depot, "1", NULL, EMPTY);
    for (size_t i = 0; i < countof(ts); i++)
        depot_until(depot, depot_state(depot, ts[i].name).backlog.failed == 1);
    unit_assert_contains(depot_state(depot, "gone").problem, "refused");
    assert_null(strstr(depot_state(depot, "gone").problem, "secret"));
    unit_assert_contains(depot_state(depot, "both").problem, "dead-letter sink");
    assert_int_equal(depot_count(depot, "/503"), 2);
}

static void echo(struct depot *depot, struct letter *letter)
{
    if (text_eq(letter->path, "/echo"))
        depot_answer(letter, 200, depot_event(depot, "reply", "ce-knativebrokerttl: 200"), "again");
    else
        by_path(depot, letter);
}

static void test_a_reply_loop_ends(void **state)
{
    struct depot *depot = *state;
    depot->subscriber = echo;
    struct plane_subscriber t = {.name = "t", .target = depot_at(depot, "/echo")};
    t.policy.dead_letter = depot_at(depot, "/dead");
    depot_put(depot, NO_LIMITS, &t, 1);
    depot_send(depot, "1", "ce-knativebrokerttl: 6\nX-Request-Id: r", EMPTY);
    struct letter *dead = depot_letter(depot, "/dead", 0);
    assert_string_equal(depot_ids(depot, "/echo"), "1 reply reply reply reply");
    assert_null(letter_field(depot_letter(depot, "/echo", 4), "ce-knativebrokerttl"));
    assert_string_equal(letter_field(dead, "ce-knativeerrorcode"), "400");
    assert_string_equal(letter_field(dead, "x-request-id"), "r");
}

static void test_a_trigger_on_its_own_broker_ends_too(void **state)
{
    struct depot *depot = *state;
    struct plane_subscriber t = {.name = "t", .target = {"http://" DEPOT_HOST "/ns/b"}};
    depot_put(depot, NO_LIMITS, &t, 1);
    depot_send(depot, "1", "ce-knativebrokerttl: 4", EMPTY);
    depot_until(depot, depot_state(depot, "t").backlog.failed == 1);
    assert_int_equal(depot_state(depot, "t").backlog.delivered, 2);
}

static void test_channels_pass_replies_on(void **state)
{
    struct depot *depot = *state;
    depot->subscriber = echo;
    struct plane_destination second = {"http://second-kn-channel.ns.svc.cluster.local"};
    struct plane_subscriber firsts[] = {
        {.name = "replies", .target = depot_at(depot, "/echo"), .reply = second},
        {.name = "chats", .target = depot_at(depot, "/200"), .reply = second},
        {.name = "relays", .reply = depot_at(depot, "/relayed")},
    };
    struct plane_subscriber last = {
        .name = "last", .target = depot_at(depot, "/last"), .policy.spec.structured = true};
    struct plane_topic_name first = {PLANE_CHANNEL, "ns", "first"};
    depot_put(depot, (struct plane_topic){{PLANE_CHANNEL, "ns", "second"}}, &last, 1);
    depot_put(depot, (struct plane_topic){first}, firsts, countof(firsts));
    depot_post(depot, "POST", "first-kn-channel.ns", "/", depot_event(depot, "1", NULL), EMPTY);

    struct letter *got = depot_letter(depot, "/last", 0);
    assert_string_equal(letter_field(got, "content-type"), "application/cloudevents+json");
    unit_assert_contains(got->body.data, "\"id\":\"reply\"");
    assert_null(letter_field(depot_letter(depot, "/relayed", 0), "ce-knativearrivaltime"));
    struct plane_subscriber_state chats;
    depot_until(depot, plane_read_subscriber(depot->plane, first, "chats", &chats) &&
                           chats.backlog.delivered == 1);
}

static void test_a_slow_subscriber_delays_no_other(void **state)
{
    struct depot *depot = *state;
    depot->subscriber = by_path;
    struct plane_subscriber ts[] = {
        {.name = "slow", .target = depot_at(depot, "/hold"), .max_in_flight = 2},
        {.name = "quick", .target = depot_at(depot, "/quick")},
    };
    depot_put(depot, NO_LIMITS, ts, countof(ts));
    for (int i = 0; i < 10; i++)
        assert_int_equal(depot_send(depot, "1", NULL, EMPTY), 202);
    depot_until(depot, depot_state(depot, "quick").backlog.delivered == 10);
    assert_int_equal(depot_state(depot, "slow").in_flight, 2);
    assert_int_equal(depot_state(depot, "slow").backlog.waiting, 10);
    depot_answer(depot_letter(depot, "/hold", 1), 202, NULL, NULL);
    depot_until(depot, depot_state(depot, "slow").backlog.delivered == 1);
    depot_letter(depot, "/hold", 2);
    assert_int_equal(depot_count(depot, "/hold"), 3);
}

static struct letter *held_with_id(struct depot *depot, const char *id)
{
    for (size_t i = 0;; i++) {
        struct letter *letter = depot_letter(depot, "/hold", i);
        if (letter->stream && text_eq(letter_field(letter, "ce-id"), id))
            return letter;
    }
}

/* The events are large, so those that wait for their key have to be read again. */
static void test_order_is_kept_within_a_key(void **state)
{
    static char bytes[600 * 1024];
    struct depot *depot = *state;
    depot->subscriber = by_path;
    struct plane_subscriber t = {
        .name = "t", .target = depot_at(depot, "/hold"), .ordered = true, .policy.spec.retry = 1};
    depot_put(depot, NO_LIMITS, &t, 1);
    for (char id[] = "a1"; id[1] <= '3'; id[1]++)
        depot_send(depot, id, "ce-partitionkey: a", (struct slice){bytes, sizeof bytes});
    held_with_id(depot, "a1");
    depot_send(depot, "b1", "ce-partitionkey: b", EMPTY);
    held_with_id(depot, "b1");
    depot_send(depot, "free", NULL, EMPTY);
    held_with_id(depot, "free");
    depot_answer(held_with_id(depot, "a1"), 500, NULL, NULL);
    depot_answer(held_with_id(depot, "a1"), 202, NULL, NULL);
    depot_answer(held_with_id(depot, "a2"), 400, NULL, NULL);
    assert_int_equal(held_with_id(depot, "a3")->body.len, sizeof bytes);
    assert_string_equal(depot_ids(depot, "/hold"), "a1 b1 free a1 a2 a3");
}

static void test_retry_state_survives_a_restart(void **state)
{
    struct depot *depot = *state;
    depot->subscriber = by_path;
    struct plane_subscriber ts[] = {
        {.name = "counts", .target = depot_at(depot, "/hold"), .policy.spec.retry = 2},
        {.name = "waits",
         .target = depot_at(depot, "/500"),
         .policy.spec = {5, BACKOFF_POLICY_EXPONENTIAL, HOUR_MS}},
        {.name = "done", .target = depot_at(depot, "/done")},
    };
    depot_put(depot, NO_LIMITS, ts, countof(ts));
    depot_send(depot, "1", NULL, EMPTY);
    for (size_t i = 0; i < 2; i++)
        depot_answer(depot_letter(depot, "/hold", i), 503, NULL, NULL);
    depot_letter(depot, "/hold", 2);
    depot_until(depot, depot_state(depot, "waits").problem[0] &&
                           depot_state(depot, "done").backlog.delivered);

    depot_stop(depot);
    depot_start(depot);
    depot_put(depot, NO_LIMITS, ts, countof(ts));
    depot_answer(depot_letter(depot, "/hold", 3), 503, NULL, NULL);
    depot_until(depot, depot_state(depot, "counts").backlog.failed == 1);
    assert_int_equal(depot_state(depot, "waits").backlog.waiting, 1);
    assert_int_equal(depot_count(depot, "/500") + depot_count(depot, "/done"), 2);

    ts[1].target = depot_at(depot, "/mended");
    depot_put(depot, NO_LIMITS, ts, countof(ts));
    depot_letter(depot, "/mended", 0);
}

static void send_numbered(struct depot *depot, int from, int to)
{
    for (char id[12]; from <= to; from++) {
        snprintf(id, sizeof id, "%d", from);
        assert_int_equal(depot_send(depot, id, NULL, EMPTY), 202);
    }
}

static void test_overflow_drops_the_oldest_and_warns_first(void **state)
{
    struct depot *depot = *state;
    depot->subscriber = by_path;
    struct plane_subscriber t = {
        .name = "t", .target = depot_at(depot, "/400"), .max_backlog = 4, .max_in_flight = 1};
    depot_put(depot, NO_LIMITS, &t, 1);
    send_numbered(depot, 1, 1);
    depot_until(depot, depot_state(depot, "t").backlog.failed == 1);
    assert_int_equal(depot_state(depot, "t").pressure, PLANE_ROOMY);

    t.paused = true;
    depot_put(depot, NO_LIMITS, &t, 1);
    send_numbered(depot, 2, 2);
    assert_int_equal(depot_state(depot, "t").pressure, PLANE_FILLING);
    send_numbered(depot, 3, 5);
    depot_until(depot, depot_state(depot, "t").backlog.dropped == 1);
    assert_int_equal(depot_state(depot, "t").backlog.failed, 0);
    send_numbered(depot, 6, 7);
    depot_until(depot, depot_state(depot, "t").backlog.dropped == 3);
    assert_int_equal(depot_state(depot, "t").pressure, PLANE_FULL);

    t.paused = false;
    t.target = depot_at(depot, "/t");
    depot_put(depot, NO_LIMITS, &t, 1);
    depot_until(depot, depot_state(depot, "t").backlog.waiting == 0);
    assert_string_equal(depot_ids(depot, "/t"), "4 5 6 7");
}

static void on_replayed(void *problem, int64_t count, const struct err *failure)
{
    *(char **)problem = xstrdup(failure ? failure->message : "none");
}

static void test_a_replay_pushes_out_no_undelivered_event(void **state)
{
    struct depot *depot = *state;
    struct plane_subscriber t = {.name = "t", .target = depot_at(depot, "/t")};
    depot_put(depot, NO_LIMITS, &t, 1);
    send_numbered(depot, 1, 4);
    depot_until(depot, depot_state(depot, "t").backlog.delivered == 4);
    t.paused = true;
    t.max_backlog = 3;
    depot_put(depot, NO_LIMITS, &t, 1);
    send_numbered(depot, 5, 5);

    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *problem = NULL;
    struct plane_query query = {.topic = DEPOT_BROKER, .since_ms = 1};
    assert_non_null(plane_replay(depot->plane, &query, on_replayed, &problem, &err));
    depot_until(depot, problem);
    unit_assert_contains(problem, "Trigger t is at its cap");
    assert_int_equal(depot_state(depot, "t").backlog.waiting, 1);
}

/* In one batch, with ids from 1. */
static void send_with_key(struct depot *depot, const char *key, int count)
{
    scoped(buf_fini) struct buf batch = {0};
    for (int id = 1; id <= count; id++)
        buf_printf(&batch,
                   "%c{\"specversion\":\"1.0\",\"id\":\"%d\",\"source\":\"/s\",\"type\":\"t\","
                   "\"partitionkey\":\"%s\"}",
                   id == 1 ? '[' : ',', id, key);
    buf_add_char(&batch, ']');
    struct letter *answer =
        depot_post(depot, "POST", DEPOT_HOST, "/ns/b",
                   "Content-Type: application/cloudevents-batch+json", buf_slice(&batch));
    depot_until(depot, answer->status);
    assert_int_equal(answer->status, 202);
}

static void fail_one_key(struct depot *depot, struct letter *letter)
{
    bool fails =
        text_eq(letter->path, "/picky") && text_eq(letter_field(letter, "ce-partitionkey"), "bad");
    depot_answer(letter, fails ? 500 : 202, NULL, NULL);
}

static struct plane_subscriber picky(struct depot *depot)
{
    depot->subscriber = fail_one_key;
    return (struct plane_subscriber){.name = "t",
                                     .target = depot_at(depot, "/picky"),
                                     .ordered = true,
                                     .policy.spec = {100000, BACKOFF_POLICY_EXPONENTIAL, HOUR_MS}};
}

static void assert_mending_brings(struct depot *depot, struct plane_subscriber *t, int from, int to)
{
    t->target = depot_at(depot, "/mended");
    depot_put(depot, NO_LIMITS, t, 1);
    depot_until(depot, depot_state(depot, "t").backlog.waiting == 0);
    scoped(buf_fini) struct buf ids = {0};
    for (int id = from; id <= to; id++)
        buf_printf(&ids, "%s%d", id == from ? "" : " ", id);
    assert_string_equal(depot_ids(depot, "/mended"), ids.data);
}

static void test_a_stuck_key_holds_up_no_other(void **state)
{
    struct depot *depot = *state;
    struct plane_subscriber t = picky(depot);
    depot_put(depot, NO_LIMITS, &t, 1);
    send_with_key(depot, "bad", 1500);
    send_with_key(depot, "good", 300);
    depot_until(depot, depot_state(depot, "t").backlog.delivered == 300);

    depot_stop(depot);
    depot_start(depot);
    depot_put(depot, (struct plane_topic){.retention_ms = 1}, &t, 1);
    send_with_key(depot, "good", 1);
    depot_until(depot, depot_state(depot, "t").backlog.delivered == 301);
    assert_mending_brings(depot, &t, 1, 1500);
}

static void test_overflow_drops_the_oldest_of_a_stuck_key(void **state)
{
    struct depot *depot = *state;
    struct plane_subscriber t = picky(depot);
    depot_put(depot, NO_LIMITS, &t, 1);
    send_with_key(depot, "bad", 600);
    send_with_key(depot, "good", 1);
    depot_until(depot, depot_state(depot, "t").backlog.delivered == 1 &&
                           depot_state(depot, "t").in_flight == 0);

    t.paused = true;
    t.max_backlog = 50;
    depot_put(depot, NO_LIMITS, &t, 1);
    depot_until(depot, depot_state(depot, "t").backlog.dropped == 550);
    t.paused = false;
    assert_mending_brings(depot, &t, 551, 600);
}

static void test_dead_subscribers_that_fill_the_quota_shut_out_no_other(void **state)
{
    static const char *const names[] = {"a", "b", "c", "alive"};
    static const char *const types[] = {"ce-type: a", "ce-type: b", "ce-type: c"};
    static char bytes[32 * 1024];
    struct slice payload = {bytes, sizeof bytes};
    struct depot *depot = *state;
    struct plane_subscriber ts[countof(names)];
    for (size_t i = 0; i < countof(ts); i++) {
        scoped(err_fini) struct err err = {0};
        json_auto_t *spec = json_pack("{s:{s:{s:s}}}", "filter", "attributes", "type", names[i]);
        ts[i] = (struct plane_subscriber){.name = names[i],
                                          .filter = ce_filter_new(spec, &err),
                                          .paused = i < countof(types),
                                          .target = depot_at(depot, "/t")};
    }
    depot_put(depot, (struct plane_topic){.quota_bytes = 1 << 20}, ts, countof(ts));
    int64_t accepted = 0;
    while (depot_send(depot, "1", types[accepted % countof(types)], payload) == 202)
        assert_true(++accepted < 32);

    for (int64_t sent = 1; sent <= 8; sent++) {
        assert_int_equal(depot_send(depot, "2", "ce-type: alive", payload), 202);
        depot_until(depot, depot_state(depot, "alive").backlog.delivered == sent);
    }
    assert_int_equal(depot_send(depot, "3", types[0], payload), 429);
    for (size_t i = 0; i < countof(ts); i++) {
        accepted -= depot_state(depot, names[i]).backlog.waiting;
        ce_filter_drop(&ts[i].filter);
    }
    assert_int_equal(accepted, 0);
}

static void test_a_full_topic_holds_back_the_one_that_feeds_it(void **state)
{
    struct depot *depot = *state;
    struct plane_subscriber t = {.name = "t",
                                 .target = depot_at(depot, "/t"),
                                 .paused = true,
                                 .max_backlog = 1,
                                 .overflow = PLANE_REJECT};
    struct plane_subscriber feeder = {.name = "f", .target = {"http://" DEPOT_HOST "/ns/b"}};
    struct plane_topic_name channel = {PLANE_CHANNEL, "ns", "c"};
    depot_put(depot, NO_LIMITS, &t, 1);
    depot_put(depot, (struct plane_topic){channel}, &feeder, 1);
    send_numbered(depot, 1, 1);
    assert_int_equal(depot_send(depot, "refused", NULL, EMPTY), 429);

    depot_post(depot, "POST", "c-kn-channel.ns", "/", depot_event(depot, "2", NULL), EMPTY);
    struct plane_subscriber_state fed;
    depot_until(depot, plane_read_subscriber(depot->plane, channel, "f", &fed) && fed.problem[0]);
    unit_assert_contains(fed.problem, "Trigger t is at its cap");
    t.paused = false;
    depot_put(depot, NO_LIMITS, &t, 1);
    depot_letter(depot, "/t", 1);
    assert_string_equal(depot_ids(depot, "/t"), "1 2");
}

static void on_sent(void *arg, const struct plane_outcome *outcome)
{
    *(int *)arg = (int)outcome->result;
}

static void test_sources(void **state)
{
    static const struct {
        enum plane_dialect dialect;
        const char *path, *dead;
        int result;
        size_t attempts;
    } rows[] = {
        {PLANE_DIALECT_ADAPTER, "/200", NULL, PLANE_DELIVERED, 1},
        {PLANE_DIALECT_ADAPTER, "/500", NULL, PLANE_FAILED, 1},
        {PLANE_DIALECT_ADAPTER, "/503", NULL, PLANE_FAILED, 3},
        {PLANE_DIALECT_KAFKA, "/409", "/dead", PLANE_DEAD_LETTERED, 3},
        {PLANE_DIALECT_KAFKA, "/hold", NULL, -1, 1},
    };
    struct depot *depot = *state;
    depot->subscriber = by_path;
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    ce_start(&event, SLICE("1"), SLICE("/s"), SLICE("t"));
    for (size_t i = 0; i < countof(rows); i++) {
        struct plane_sender_spec spec = {
            .ns = "ns", .target = depot_at(depot, rows[i].path), .policy = {{2}, rows[i].dialect}};
        if (rows[i].dead)
            spec.policy.dead_letter = depot_at(depot, rows[i].dead);
        struct plane_sender *sender = plane_sender_new(depot->plane, &depot->loop, &spec);
        int result = -1;
        plane_sender_send(sender, &event, on_sent, &result);
        depot_until(depot, result == rows[i].result && depot_count(depot, rows[i].path));
        assert_int_equal(depot_count(depot, rows[i].path), rows[i].attempts);
        plane_sender_free(sender);
    }
    assert_string_equal(letter_field(depot_letter(depot, "/dead", 0), "ce-why"), "because");
}

static void raise_flag(void *flag)
{
    *(bool *)flag = true;
}

static void test_a_drain_waits_for_what_is_in_flight(void **state)
{
    struct depot *depot = *state;
    depot->subscriber = by_path;
    struct plane_subscriber t = {.name = "t", .target = depot_at(depot, "/hold")};
    depot_put(depot, NO_LIMITS, &t, 1);
    send_numbered(depot, 1, 1);
    struct letter *first = depot_letter(depot, "/hold", 0);
    bool drained = false;
    station_drain(depot->station, raise_flag, &drained);
    send_numbered(depot, 2, 2);
    assert_false(drained);
    depot_answer(first, 202, NULL, NULL);
    depot_until(depot, drained);

    depot_stop(depot);
    depot_start(depot);
    depot_put(depot, NO_LIMITS, &t, 1);
    depot_letter(depot, "/hold", 1);
    assert_string_equal(depot_ids(depot, "/hold"), "1 2");
    assert_int_equal(depot_state(depot, "t").backlog.waiting, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        depot_test(test_retries_and_dead_letters),
        depot_test(test_what_cannot_be_delivered_is_kept),
        depot_test(test_a_reply_loop_ends),
        depot_test(test_a_trigger_on_its_own_broker_ends_too),
        depot_test(test_channels_pass_replies_on),
        depot_test(test_a_slow_subscriber_delays_no_other),
        depot_test(test_order_is_kept_within_a_key),
        depot_test(test_retry_state_survives_a_restart),
        depot_test(test_overflow_drops_the_oldest_and_warns_first),
        depot_test(test_a_replay_pushes_out_no_undelivered_event),
        depot_test(test_a_stuck_key_holds_up_no_other),
        depot_test(test_overflow_drops_the_oldest_of_a_stuck_key),
        depot_test(test_dead_subscribers_that_fill_the_quota_shut_out_no_other),
        depot_test(test_a_full_topic_holds_back_the_one_that_feeds_it),
        depot_test(test_sources),
        depot_test(test_a_drain_waits_for_what_is_in_flight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
