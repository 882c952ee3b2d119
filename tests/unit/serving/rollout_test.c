/* Gradual rollout, on a stepped clock. */
#include "serving/stage.h"

static void assert_split(const char *want)
{
    stage_assert_split("a", "a.default.localhost", want);
}

static void wait_seconds(int seconds)
{
    world_advance(world, (int64_t)seconds * 1000);
    stage_gateway();
}

/* The gateway takes three seconds over the first step, so each later one is 3% after 3 s. */
static void begin_rollout(void)
{
    stage_deploy("a");
    stage_patch(KIND_SERVICE, "a",
                "metadata: {annotations: {" ANNOTATION_ROLLOUT_DURATION ": 120s}}");
    stage_edit("a");
    stage_start("a-00002");
    assert_split("a-00001=99 a-00002=1");
    wait_seconds(3);
}

static void test_steps_to_the_end(void **state)
{
    begin_rollout();
    stage_assert_ready(KIND_SERVICE, "a", "Unknown/RolloutInProgress");
    wait_seconds(2);
    assert_split("a-00001=99 a-00002=1");
    wait_seconds(1);
    assert_split("a-00001=96 a-00002=4");
    unit_assert_json(stage_field(KIND_SERVICE, "a", "status.traffic"),
                     "[{revisionName: a-00001, latestRevision: true, percent: 96},"
                     " {revisionName: a-00002, latestRevision: true, percent: 4}]");

    assert_int_equal(stage_restart(), 0);
    wait_seconds(93);
    assert_split("a-00001=3 a-00002=97");
    unit_assert_json(stage_field(KIND_POD_AUTOSCALER, "a-00001", "spec.reachability"), "Reachable");
    wait_seconds(3);
    assert_split("a-00002=100");
    stage_assert_ready(KIND_SERVICE, "a", "True");
    assert_int_equal(world_advance(world, 600 * 1000), 0);
}

static void test_newer_revision_takes_from_the_one_before(void **state)
{
    begin_rollout();
    wait_seconds(3);
    stage_edit("a");
    stage_start("a-00003");
    assert_split("a-00001=96 a-00002=3 a-00003=1");
    wait_seconds(3);
    wait_seconds(6);
    assert_split("a-00001=93 a-00003=7");
}

static void test_share_changes_on_the_way(void **state)
{
    begin_rollout();
    wait_seconds(9);
    stage_patch(KIND_SERVICE, "a",
                "spec: {traffic: [{latestRevision: true, percent: 40, tag: new},"
                " {revisionName: a-00001, percent: 60}]}");
    assert_split("a-00001=90 a-00002=10");
    stage_assert_split("a", "new-a.default.localhost", "a-00002=100");
    wait_seconds(30);
    assert_split("a-00002=40 a-00001=60");
}

static void test_pinning_takes_effect_at_once(void **state)
{
    begin_rollout();
    stage_patch(KIND_SERVICE, "a", "spec: {traffic: [{revisionName: a-00001, percent: 100}]}");
    stage_gateway();
    assert_split("a-00001=100");
    stage_assert_ready(KIND_SERVICE, "a", "True");
}

static void test_deleted_revision_gets_no_requests(void **state)
{
    begin_rollout();
    stage_delete(KIND_REVISION, "a-00001");
    assert_split("a-00002=100");
}

static void test_duration_from_the_config_map(void **state)
{
    stage_configure("config-network", "rollout-duration", "1");
    stage_deploy("a");
    assert_split("a-00001=100");
    stage_deploy("a");
    assert_split("a-00001=99 a-00002=1");
    wait_seconds(1);
    assert_split("a-00002=100");
}

static void test_damaged_state_ends_the_rollout(void **state)
{
    static const char *const rows[] = {
        "{", "[]", "{\"configurations\": [7, {\"configurationName\": \"a\", \"revisions\": [{}]}]}",
        "{\"configurations\": [{\"configurationName\": \"a\", \"revisions\": "
        "[{\"revisionName\": \"a-00001\", \"percent\": 9223372036854775807}]}]}"};
    begin_rollout();
    for (size_t i = 0; i < countof(rows); i++) {
        stage_patch(KIND_INGRESS, "a", "metadata: {annotations: {" ANNOTATION_ROLLOUT ": '%s'}}",
                    rows[i]);
        assert_split("a-00002=100");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stage_test(test_steps_to_the_end),
        stage_test(test_newer_revision_takes_from_the_one_before),
        stage_test(test_share_changes_on_the_way),
        stage_test(test_pinning_takes_effect_at_once),
        stage_test(test_deleted_revision_gets_no_requests),
        stage_test(test_duration_from_the_config_map),
        stage_test(test_damaged_state_ends_the_rollout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
