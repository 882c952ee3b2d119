#include "unit.h"

#include "api/condition.h"
#include "node/spec/rollout.h"

#define READY_POD                                                                                \
    "{metadata: {labels: {pod-template-hash: h1}}, status: {conditions: [{type: Ready, status: " \
    "'True', lastTransitionTime: '1970-01-01T00:00:10Z'}]}}"
#define STARTING_POD "{metadata: {labels: {pod-template-hash: h1}}}"

static void test_steps(void **state)
{
    static const char surge[] = "rollingUpdate: {maxUnavailable: 0}";
    static const struct {
        const char *name, *strategy;
        int replicas;
        struct rollout_counts counts;
        struct rollout_step want;
    } rows[] = {
        {"from zero", "{}", 50, {0}, {50, 0, 0}},
        {"scale down", "{}", 1, {3, 3}, {0, 2, 0}},
        {"one pod surges", "{}", 1, {0, 0, 1, 1}, {1, 0, 0}},
        {"the old one waits", "{}", 1, {1, 0, 1, 1}, {0, 0, 0}},
        {"and then goes", "{}", 1, {1, 1, 1, 1}, {0, 0, 1}},
        {"a quarter each way", "{}", 8, {0, 0, 8, 8}, {4, 0, 2}},
        {"none unavailable", surge, 8, {0, 0, 8, 8}, {2, 0, 0}},
        {"no surge",
         "rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}",
         2,
         {0, 0, 2, 2},
         {1, 0, 1}},
        {"a broken template is dropped", surge, 2, {0, 0, 2, 0}, {2, 0, 2}},
        {"to zero in mid-roll", surge, 0, {1, 0, 2, 2}, {0, 1, 2}},
        {"recreate stops all", "type: Recreate", 2, {0, 0, 2, 2}, {0, 0, 2}},
        {"waits for their end", "type: Recreate", 2, {.old_stopping = 1}, {0, 0, 0}},
        {"and starts anew", "type: Recreate", 2, {0}, {2, 0, 0}},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *strategy = unit_yaml(rows[i].strategy);
        struct rollout_step got = rollout_step(strategy, rows[i].replicas, rows[i].counts);
        if (memcmp(&got, &rows[i].want, sizeof got) != 0)
            fail_msg("%s: start %d, stop %d and %d old", rows[i].name, got.start, got.stop_current,
                     got.stop_old);
    }
}

static int64_t update(json_t *deployment, const char *pods, int64_t seconds)
{
    json_auto_t *list = unit_yaml(pods);
    json_auto_t *summaries = json_array();
    obj_each(pod, list)
        json_array_append_new(summaries, rollout_pod_summary(pod));
    return rollout_update_status(deployment, summaries, "h1", NULL, seconds * 1000);
}

static json_t *deployment_new(void)
{
    return unit_yaml("{metadata: {name: web, generation: 3}, spec: {progressDeadlineSeconds: 60}}");
}

static void test_deadline_is_missed_and_stays_so_at_zero(void **state)
{
    json_auto_t *deployment = deployment_new();
    assert_int_equal(update(deployment, "[" STARTING_POD "]", 100), 61000);
    assert_int_equal(update(deployment, "[" STARTING_POD "]", 160), 1000);
    assert_true(condition_is_true(deployment, "Progressing"));
    assert_int_equal(update(deployment, "[" STARTING_POD "]", 161), -1);
    assert_string_equal(condition_reason(deployment, "Progressing"), "ProgressDeadlineExceeded");
    assert_true(condition_is_false(deployment, "Available"));

    obj_set(deployment, "spec.replicas", json_integer(0));
    update(deployment, "[]", 200);
    assert_true(condition_is_false(deployment, "Progressing"));

    obj_set(deployment, "spec.replicas", json_integer(1));
    update(deployment, "[" READY_POD "]", 300);
    assert_string_equal(condition_reason(deployment, "Progressing"), "NewReplicaSetAvailable");
}

static void test_a_later_wake_up_has_no_deadline(void **state)
{
    json_auto_t *deployment = deployment_new();
    update(deployment, "[" READY_POD "]", 100);
    json_auto_t *before = json_deep_copy(deployment);
    update(deployment, "[" READY_POD "]", 5000);
    assert_true(obj_equal(before, deployment));
    assert_int_equal(obj_int(deployment, "status.observedGeneration", 0), 3);

    assert_int_equal(update(deployment, "[" STARTING_POD "]", 9000), -1);
    assert_true(condition_is_true(deployment, "Progressing"));
}

static void test_counts(void **state)
{
    json_auto_t *deployment = deployment_new();
    obj_set(deployment, "spec.minReadySeconds", json_integer(5));
    const char *pods = "[" READY_POD ", {status: {phase: Failed}}, {},"
                       " {metadata: {deletionTimestamp: '1970-01-01T00:00:10Z'}}]";
    assert_int_equal(update(deployment, pods, 12), 3000);
    obj_set(deployment, "status.conditions", NULL);
    unit_assert_json(obj_get(deployment, "status"),
                     "{observedGeneration: 3, replicas: 2, updatedReplicas: 1, readyReplicas: 1,"
                     " unavailableReplicas: 1}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_steps),
        cmocka_unit_test(test_deadline_is_missed_and_stays_so_at_zero),
        cmocka_unit_test(test_a_later_wake_up_has_no_deadline),
        cmocka_unit_test(test_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
