#include "unit.h"

#include "api/condition.h"
#include "api/object.h"

static const char *const dependents[] = {"A", "B", NULL};

static void test_metadata(void **state)
{
    json_auto_t *owner = obj_new(KIND_SERVICE, "ns", "app"),
                *child = obj_new(KIND_ROUTE, "ns", "app");
    json_auto_t *bare = json_deep_copy(child);
    obj_set_label(child, "a.b/c", "d");
    assert_string_equal(obj_label(child, "a.b/c"), "d");
    assert_true(obj_add_finalizer(child, "x"));
    assert_false(obj_add_finalizer(child, "x"));
    assert_true(obj_remove_finalizer(child, "x"));
    obj_set_label(child, "a.b/c", NULL);
    assert_true(json_equal(child, bare));

    obj_set_str(owner, "metadata.uid", "1");
    assert_false(obj_controlled_by(child, owner));
    obj_set_controller(child, owner);
    assert_true(obj_controlled_by(child, owner));
    obj_set_str(owner, "metadata.uid", "2");
    assert_false(obj_controlled_by(child, owner));
}

static void test_data_values(void **state)
{
    json_auto_t *secret = unit_yaml("{kind: Secret, data: {a.b: aGk=}}");
    json_auto_t *map = unit_yaml("{kind: ConfigMap, data: {a: aGk=}, binaryData: {b: aGk=}}");
    scoped(buf_fini) struct buf out = {0};
    assert_true(obj_data_value(secret, "a.b", &out));
    assert_true(obj_data_value(map, "a", &out));
    assert_true(obj_data_value(map, "b", &out));
    assert_false(obj_data_value(map, "c", &out));
    assert_string_equal(out.data, "hiaGk=hi");
}

static void test_ready_follows_its_dependents(void **state)
{
    static const struct {
        const char *type, *reason;
        enum condition_status status, ready;
        const char *ready_reason;
    } steps[] = {
        {"A", "Fine", CONDITION_TRUE, CONDITION_UNKNOWN, ""},
        {"B", "Waiting", CONDITION_UNKNOWN, CONDITION_UNKNOWN, "Waiting"},
        {"A", "First", CONDITION_FALSE, CONDITION_FALSE, "First"},
        {"B", "Later", CONDITION_UNKNOWN, CONDITION_FALSE, "First"},
        {"B", "Second", CONDITION_FALSE, CONDITION_FALSE, "Second"},
        {"A", "First", CONDITION_FALSE, CONDITION_FALSE, "Second"},
        {"B", NULL, CONDITION_TRUE, CONDITION_FALSE, "First"},
        {"A", "Fine", CONDITION_TRUE, CONDITION_TRUE, ""},
        {"Active", "NoTraffic", CONDITION_FALSE, CONDITION_TRUE, ""},
    };
    json_auto_t *object = json_object();
    struct conditions set = {object, dependents, 0};
    conditions_init(&set);
    for (size_t i = 0; i < countof(steps); i++) {
        set.now_ms += 1000;
        conditions_mark(&set, steps[i].type, steps[i].status, steps[i].reason, NULL);
        assert_int_equal(condition_status(object, CONDITION_READY), steps[i].ready);
        assert_string_equal(condition_reason(object, CONDITION_READY), steps[i].ready_reason);
    }
    assert_int_equal(condition_since_ms(object, CONDITION_READY), 8000);
    unit_assert_json(json_array_get(obj_get(object, "status.conditions"), 1),
                     "{type: Active, status: 'False', reason: NoTraffic, severity: Info,"
                     " lastTransitionTime: '1970-01-01T00:00:09Z'}");
}

static void run_pass(json_t *object, int64_t now_ms)
{
    struct conditions set = {object, dependents, now_ms};
    conditions_begin(&set);
    conditions_mark_false(&set, "A", "One", "%d", 1);
    conditions_mark_false(&set, "B", "Two", "%d", 2);
}

static void test_a_second_pass_changes_nothing(void **state)
{
    json_auto_t *object = unit_yaml("metadata: {generation: 1}");
    run_pass(object, 1000);
    json_auto_t *first = json_deep_copy(object);
    run_pass(object, 9000);
    assert_true(json_equal(object, first));
    assert_true(obj_failed(object));

    obj_set(object, "metadata.generation", json_integer(2));
    assert_false(obj_failed(object));
    conditions_begin(&(struct conditions){object, dependents, 10000});
    assert_string_equal(condition_reason(object, CONDITION_READY), "NewObservedGenFailure");
    assert_true(obj_observed(object));
}

static void test_plain_conditions_move_with_the_status(void **state)
{
    json_auto_t *object = json_object();
    condition_put(object, "Available", CONDITION_FALSE, "One", NULL, 1000);
    condition_put(object, "Available", CONDITION_FALSE, "Two", NULL, 2000);
    assert_int_equal(condition_since_ms(object, "Available"), 1000);
    condition_put(object, "Available", CONDITION_TRUE, NULL, NULL, 3000);
    assert_int_equal(condition_since_ms(object, "Available"), 3000);
    condition_remove(object, "Available");
    assert_null(condition_get(object, "Available"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_metadata),
        cmocka_unit_test(test_data_values),
        cmocka_unit_test(test_ready_follows_its_dependents),
        cmocka_unit_test(test_a_second_pass_changes_nothing),
        cmocka_unit_test(test_plain_conditions_move_with_the_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
