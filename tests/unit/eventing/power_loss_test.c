/* Every event that got a 202 arrives, whatever the disk does. */
#include <sqlite3.h>
#include <stdio.h>

#include "base/disk.h"
#include "base/text.h"
#include "eventing/depot.h"

enum {
    AT_ONCE = 8
};

static struct plane_subscriber subscribers[] = {{.name = "eager"}, {.name = "late"}};

/* The retention is short, so that sweeps are hit as well. */
static void put(struct depot *depot, bool late_is_paused)
{
    subscribers[0].target = depot_at(depot, "/eager");
    subscribers[1].target = depot_at(depot, "/late");
    subscribers[1].paused = late_is_paused;
    depot_put(depot, (struct plane_topic){.retention_ms = 10}, subscribers, 2);
}

/* Sends until the disk has struck, and notes the ids that were acknowledged. */
static void produce(struct depot *depot, struct map *acknowledged)
{
    static char payload[3000];
    static int next_id;
    while (!disk_struck()) {
        struct letter *answers[AT_ONCE];
        char ids[AT_ONCE][12];
        for (int i = 0; i < AT_ONCE; i++) {
            snprintf(ids[i], sizeof ids[i], "%d", next_id++);
            answers[i] =
                depot_post(depot, "POST", DEPOT_HOST, "/ns/b", depot_event(depot, ids[i], NULL),
                           (struct slice){payload, sizeof payload});
        }
        depot_until(depot, !depot->open_posts);
        for (int i = 0; i < AT_ONCE; i++) {
            if (answers[i]->status == 202)
                map_put(acknowledged, ids[i], depot);
            else if (answers[i]->status != 503 || !letter_field(answers[i], "retry-after"))
                fail_msg("%d: %s", answers[i]->status, answers[i]->body.data);
        }
    }
}

static size_t count_missing(struct depot *depot, const struct map *acknowledged)
{
    size_t missing = 0;
    put(depot, false);
    for (size_t i = 0; i < countof(subscribers); i++)
        depot_until(depot, !depot_state(depot, subscribers[i].name).backlog.waiting);
    for (size_t i = 0; i < countof(subscribers); i++) {
        scoped(map_fini) struct map arrived = {0};
        for (size_t j = 0; j < depot->received_count; j++)
            if (text_eq(depot->received[j]->path + 1, subscribers[i].name))
                map_put(&arrived, letter_field(depot->received[j], "ce-id"), depot);
        map_foreach(entry, acknowledged)
            missing += !map_get(&arrived, entry->key);
    }
    return missing;
}

static size_t lose_power(struct depot *depot, struct map *acknowledged, struct disk_plan plan,
                         unsigned seed)
{
    put(depot, true);
    disk_follow(plan);
    produce(depot, acknowledged);
    depot_stop(depot);
    disk_restore_power(seed);
    depot_start(depot);
    return count_missing(depot, acknowledged);
}

static void test_a_power_loss_costs_no_acknowledged_event(void **state)
{
    scoped(map_fini) struct map acknowledged = {0};
    for (int round = 0; round < 24; round++) {
        struct disk_plan plan = {.power_ends_at = 1 + round * 17};
        size_t missing = lose_power(*state, &acknowledged, plan, round % 2 * round);
        if (missing)
            fail_msg("round %d lost %zu deliveries", round, missing);
    }
    assert_true(acknowledged.count > 100);
}

/* Shows that the test above depends on the sync. */
static void test_without_the_sync_it_does(void **state)
{
    scoped(map_fini) struct map acknowledged = {0};
    struct disk_plan plan = {.power_ends_at = 400, .ignores_syncs = true};
    size_t missing = lose_power(*state, &acknowledged, plan, 0);
    assert_true(acknowledged.count > 0);
    assert_true(missing >= acknowledged.count);
}

static void test_a_failed_write_is_refused_and_passes(void **state)
{
    struct depot *depot = *state;
    scoped(map_fini) struct map acknowledged = {0};
    put(depot, true);
    for (int at = 1; at <= 60; at++) {
        disk_follow(
            (struct disk_plan){.fails_at = at, .failure = at % 2 ? SQLITE_FULL : SQLITE_IOERR});
        produce(depot, &acknowledged);
    }
    assert_int_equal(depot_send(depot, "last", NULL, SLICE("")), 202);
    assert_int_equal(count_missing(depot, &acknowledged), 0);
    assert_int_equal(depot_state(depot, "late").backlog.delivered, acknowledged.count + 1);
    struct plane_topic_state topic;
    plane_read_topic(depot->plane, DEPOT_BROKER, &topic);
    assert_string_equal(topic.problem, "");
}

static int setup(void **state)
{
    disk_install();
    return depot_setup(state);
}

static int teardown(void **state)
{
    int result = depot_teardown(state);
    disk_remove();
    return result;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_power_loss_costs_no_acknowledged_event, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(test_without_the_sync_it_does, setup, teardown),
        cmocka_unit_test_setup_teardown(test_a_failed_write_is_refused_and_passes, setup, teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
