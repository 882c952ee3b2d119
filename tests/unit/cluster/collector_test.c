#include "cluster/world.h"

#include "api/object.h"
#include "cluster/event.h"
#include "cluster/local/upkeep.h"

#define HOLD "metadata: {finalizers: [x.dev/hold]}"
#define RELEASE "metadata: {finalizers: null}"

static json_t *get(struct world *world, const char *name)
{
    return world_get(world, KIND_CONFIG_MAP, name);
}

static void add_owner(struct world *world, const char *name, const json_t *owner)
{
    json_t *object = get(world, name);
    json_t *reference = obj_owner_reference(owner);
    obj_set(reference, "controller", NULL);
    json_array_append_new(obj_ensure_array(object, "metadata.ownerReferences"), reference);
    scoped(free_drop) char *text = obj_dump(object);
    world_apply(world, text);
}

static json_t *make(struct world *world, const char *name, const json_t *owner)
{
    scoped(free_drop) char *text =
        xasprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}", name);
    world_apply(world, text);
    if (owner)
        add_owner(world, name, owner);
    return get(world, name);
}

static void start_deleting(struct world *world, const char *name, enum cluster_propagation how)
{
    json_auto_t *last =
        cluster_delete(world->cluster, KIND_CONFIG_MAP, "default", name,
                       &(struct cluster_options){.propagation = how}, &(struct err){0});
    assert_int_equal(obj_deleting(last), how != CLUSTER_BACKGROUND);
}

static size_t settled_count(struct world *world)
{
    world_settle(world);
    return json_array_size(world_list(world, KIND_CONFIG_MAP));
}

static void test_every_policy_ends_even_across_a_restart(void **state)
{
    struct world *world = *state;
    for (int restart = 0; restart < 2; restart++) {
        for (int how = CLUSTER_BACKGROUND; how <= CLUSTER_ORPHAN; how++) {
            make(world, "c", make(world, "b", make(world, "a", NULL)));
            start_deleting(world, "a", how);
            if (restart)
                world_restart(world);
            assert_int_equal(settled_count(world), how == CLUSTER_ORPHAN ? 2 : 0);
        }
        assert_null(obj_get(get(world, "b"), "metadata.ownerReferences"));
        world_delete(world, KIND_CONFIG_MAP, "b");
        assert_int_equal(settled_count(world), 0);
    }
}

static void test_foreground_waits_for_the_last_descendant(void **state)
{
    struct world *world = *state;
    make(world, "c", make(world, "b", make(world, "a", NULL)));
    world_patch(world, KIND_CONFIG_MAP, "c", HOLD);
    start_deleting(world, "a", CLUSTER_FOREGROUND);
    assert_int_equal(settled_count(world), 3);
    assert_true(obj_deleting(get(world, "c")));

    make(world, "late", get(world, "a"));
    assert_int_equal(settled_count(world), 3);
    world_patch(world, KIND_CONFIG_MAP, "c", RELEASE);
    assert_int_equal(settled_count(world), 0);
}

static void test_foreground_ends_in_a_cycle(void **state)
{
    struct world *world = *state;
    add_owner(world, "a", make(world, "c", make(world, "b", make(world, "a", NULL))));
    add_owner(world, "self", make(world, "self", NULL));
    start_deleting(world, "a", CLUSTER_FOREGROUND);
    start_deleting(world, "self", CLUSTER_FOREGROUND);
    assert_int_equal(settled_count(world), 0);
}

static void test_one_owner_is_enough(void **state)
{
    struct world *world = *state;
    make(world, "shared", make(world, "a", NULL));
    add_owner(world, "shared", make(world, "b", NULL));
    start_deleting(world, "a", CLUSTER_FOREGROUND);
    assert_int_equal(settled_count(world), 2);
    assert_int_equal(json_array_size(obj_get(get(world, "shared"), "metadata.ownerReferences")), 1);
    world_delete(world, KIND_CONFIG_MAP, "b");
    assert_int_equal(settled_count(world), 0);
}

static void test_owners_that_were_never_there(void **state)
{
    struct world *world = *state;
    json_t *former = make(world, "a", NULL);
    world_delete(world, KIND_CONFIG_MAP, "a");
    make(world, "a", NULL);
    make(world, "late", former);
    json_auto_t *unknown =
        unit_yaml("{apiVersion: x.dev/v1, kind: X, metadata: {name: x, uid: u}}");
    make(world, "foreign", unknown);
    world_settle(world);
    assert_null(get(world, "late"));
    world_restart(world);
    assert_int_equal(settled_count(world), 2);
}

static void test_namespace_life(void **state)
{
    struct world *world = *state;
    json_t *ns = world_apply(world, "{apiVersion: v1, kind: Namespace, metadata: {name: n1}}");
    assert_string_equal(obj_str(ns, "status.phase"), "Active");
    world_settle(world);
    world_delete(world, KIND_SERVICE_ACCOUNT, "n1/default");
    world_settle(world);
    assert_non_null(world_get(world, KIND_SERVICE_ACCOUNT, "n1/default"));

    world_apply(world, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: n1}}");
    world_patch(world, KIND_CONFIG_MAP, "n1/a", HOLD);
    world_delete(world, KIND_NAMESPACE, "n1");
    world_settle(world);
    assert_null(world_get(world, KIND_SERVICE_ACCOUNT, "n1/default"));
    assert_string_equal(obj_str(world_get(world, KIND_NAMESPACE, "n1"), "status.phase"),
                        "Terminating");
    json_auto_t *late = obj_new(KIND_CONFIG_MAP, "n1", "late");
    scoped(err_fini) struct err err = {0};
    assert_null(cluster_create(world->cluster, KIND_CONFIG_MAP, late, NULL, &err));
    assert_int_equal(err.code, ERR_FORBIDDEN);

    world_patch(world, KIND_CONFIG_MAP, "n1/a", RELEASE);
    world_settle(world);
    assert_null(world_get(world, KIND_NAMESPACE, "n1"));
    assert_false(cluster_remove(world->cluster, KIND_NAMESPACE, NULL, "default", &err));
    unit_assert_contains(err.message, "may not be deleted");
}

static void test_events_repeat_and_expire(void **state)
{
    struct world *world = *state;
    json_t *object = make(world, "a", NULL);
    scoped(free_drop) char *wordy = xasprintf("%*s\xe2\x82\xac and more", 1023, "");
    cluster_event_record(world->cluster, "test", object, "Warning", "Odd", wordy);
    world_advance(world, UPKEEP_EVENT_LIFE_MS - 1000);
    cluster_event_record(world->cluster, "test", object, "Warning", "Odd", wordy);
    world_advance(world, UPKEEP_EVENT_LIFE_MS - 1000);

    json_t *events = world_list(world, KIND_EVENT), *event = json_array_get(events, 0);
    assert_int_equal(json_array_size(events), 1);
    assert_int_equal(obj_int(event, "count", 0), 2);
    assert_string_equal(obj_str(event, "involvedObject.uid"), obj_uid(object));
    assert_null(strstr(obj_str(event, "message"), "more"));
    world_advance(world, 1000);
    assert_int_equal(json_array_size(world_list(world, KIND_EVENT)), 0);
}

static void test_oldest_events_make_room(void **state)
{
    struct world *world = *state;
    json_t *object = make(world, "a", NULL);
    for (int i = 0; i < UPKEEP_EVENTS_MAX + 5; i++) {
        scoped(free_drop) char *message = xasprintf("%d", i);
        cluster_event_record(world->cluster, "test", object, "Normal", "Counted", message);
    }
    world_settle(world);
    json_t *events = world_list(world, KIND_EVENT);
    assert_int_equal(json_array_size(events), UPKEEP_EVENTS_MAX);
    assert_null(obj_find(events, "message", "4"));
    assert_non_null(obj_find(events, "message", "5"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORLD_TEST(test_every_policy_ends_even_across_a_restart),
        WORLD_TEST(test_foreground_waits_for_the_last_descendant),
        WORLD_TEST(test_foreground_ends_in_a_cycle),
        WORLD_TEST(test_one_owner_is_enough),
        WORLD_TEST(test_owners_that_were_never_there),
        WORLD_TEST(test_namespace_life),
        WORLD_TEST(test_events_repeat_and_expire),
        WORLD_TEST(test_oldest_events_make_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
