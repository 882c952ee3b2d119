#include "cluster/world.h"

#include "api/object.h"
#include "api/selector.h"

static void put(struct world *world, const char *name, const char *color)
{
    scoped(free_drop) char *text = xasprintf(
        "{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {color: %s}}}", name, color);
    world_apply(world, text);
}

static void count_call(void *count)
{
    ++*(int *)count;
}

/* `want` lists the events up to CAUGHT_UP, such as "+a:red ~a:blue -a:blue synced ". */
static void assert_events(struct cluster_watch *watch, const char *want)
{
    scoped(buf_fini) struct buf got = {0};
    scoped(err_fini) struct err err = {0};
    struct cluster_event event;
    buf_add_text(&got, "");
    while (cluster_watch_next(watch, &event, &err) && event.type != CLUSTER_CAUGHT_UP) {
        if (event.type == CLUSTER_SYNCED) {
            buf_add_text(&got, "synced ");
            continue;
        }
        json_auto_t *object = obj_parse(event.bytes, &err);
        assert_int_equal(strtoull(obj_resource_version(object), NULL, 10), event.version);
        buf_printf(&got, "%c%s:%s ", "+~-"[event.type], obj_name(object),
                   obj_label(object, "color"));
    }
    if (err.code == ERR_EXPIRED)
        buf_add_text(&got, "expired");
    assert_string_equal(got.data, want);
}

static void test_initial_events_are_a_snapshot(void **state)
{
    struct world *world = *state;
    put(world, "a", "red");
    put(world, "b", "red");
    put(world, "c", "red");
    int calls = 0;
    struct cluster_watch *watch = cluster_watch_open(
        world->cluster, &(struct cluster_query){KIND_SECRET}, 0, count_call, &calls);
    put(world, "b", "blue");
    world_delete(world, KIND_SECRET, "c");
    put(world, "c", "green");
    assert_events(watch, "+a:red +b:red +c:red synced ~b:blue -c:red +c:green ");

    put(world, "d", "red");
    put(world, "e", "red");
    assert_int_equal(calls, 0);
    world_settle(world);
    assert_int_equal(calls, 1);
    assert_events(watch, "+d:red +e:red ");

    put(world, "f", "red");
    cluster_watch_close(watch);
    world_settle(world);
    assert_int_equal(calls, 1);
}

static void test_replay_enters_and_leaves_a_selector(void **state)
{
    struct world *world = *state;
    uint64_t since = cluster_version(world->cluster);
    put(world, "a", "blue");
    put(world, "a", "red");
    put(world, "a", "pink");
    put(world, "a", "blue");
    world_delete(world, KIND_SECRET, "a");
    scoped(selector_drop) struct selector *labels =
        selector_parse("color in (red,pink)", &(struct err){0});
    struct cluster_watch *watch = cluster_watch_open(
        world->cluster, &(struct cluster_query){KIND_SECRET, .labels = labels}, since, NULL, NULL);
    assert_events(watch, "+a:red ~a:pink -a:pink ");
    cluster_watch_close(watch);
}

static void test_only_a_watch_that_missed_something_expires(void **state)
{
    struct world *world = *state;
    put(world, "a", "red");
    uint64_t since = cluster_version(world->cluster);
    struct cluster_query secrets = {KIND_SECRET}, maps = {KIND_CONFIG_MAP};
    struct cluster_watch *quiet = cluster_watch_open(world->cluster, &secrets, since, NULL, NULL);
    struct cluster_watch *slow = cluster_watch_open(world->cluster, &maps, since, NULL, NULL);
    for (int i = 0; i < 8; i++) {
        scoped(free_drop) char *text = xasprintf(
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {k: '%0*d'}}", 500000, i);
        world_apply(world, text);
    }
    put(world, "a", "blue");
    assert_events(slow, "expired");
    assert_events(quiet, "~a:blue ");
    cluster_watch_close(slow);
    cluster_watch_close(quiet);

    world_restart(world);
    struct cluster_watch *late = cluster_watch_open(world->cluster, &secrets, since, NULL, NULL);
    assert_events(late, "expired");
    cluster_watch_close(late);
}

struct listener {
    struct buf heard;
    struct cluster_subscription *subscription, *victim;
};

static void on_change(void *arg, const struct cluster_change *change)
{
    struct listener *listener = arg;
    buf_printf(&listener->heard, "%s:%s>%s ", change->name,
               obj_label(change->before, "color") ?: "", obj_label(change->after, "color") ?: "");
    cluster_unsubscribe(take(listener->victim));
}

static void test_subscriptions(void **state)
{
    struct world *world = *state;
    struct listener listeners[3] = {0};
    for (size_t i = 0; i < 2; i++)
        listeners[i].subscription =
            cluster_subscribe(world->cluster, KIND_SECRET, on_change, &listeners[i]);
    listeners[0].victim = take(listeners[1].subscription);
    put(world, "a", "red");
    listeners[2].subscription =
        cluster_subscribe(world->cluster, KIND_SECRET, on_change, &listeners[2]);
    put(world, "a", "blue");
    world_delete(world, KIND_SECRET, "a");
    assert_int_equal(listeners[0].heard.len, 0);

    world_settle(world);
    assert_string_equal(listeners[0].heard.data, "a:>red a:red>blue a:blue> ");
    assert_int_equal(listeners[1].heard.len, 0);
    assert_string_equal(listeners[2].heard.data, "a:red>blue a:blue> ");
    for (size_t i = 0; i < countof(listeners); i++) {
        cluster_unsubscribe(listeners[i].subscription);
        buf_fini(&listeners[i].heard);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORLD_TEST(test_initial_events_are_a_snapshot),
        WORLD_TEST(test_replay_enters_and_leaves_a_selector),
        WORLD_TEST(test_only_a_watch_that_missed_something_expires),
        WORLD_TEST(test_subscriptions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
