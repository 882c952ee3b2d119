/* Collection of old Revisions, on a stepped clock. */
#include "serving/stage.h"

#define HOUR_MS (3600 * INT64_C(1000))

/* By the last digit of their names. */
static void assert_revisions(const char *want)
{
    scoped(buf_fini) struct buf got = {0};
    obj_each(revision, world_list(world, KIND_REVISION))
        buf_add_text(&got, obj_name(revision) + strlen("a-0000"));
    assert_string_equal(got.data, want);
}

/* Revision N is created at hour N - 1 and replaced at hour N. Ends at hour 4. */
static void deploy_five(void)
{
    stage_deploy("a");
    for (int i = 1; i < 5; i++) {
        world_advance(world, HOUR_MS);
        stage_deploy("a");
    }
}

static void test_keeps_twenty_by_default(void **state)
{
    deploy_five();
    world_advance(world, 1000 * HOUR_MS);
    assert_revisions("12345");
}

static void test_by_age_down_to_the_minimum(void **state)
{
    stage_configure("config-gc", "min-non-active-revisions", "1");
    deploy_five();
    world_advance(world, 44 * HOUR_MS - 1000);
    assert_revisions("12345");
    world_advance(world, 1000);
    assert_revisions("2345");
    world_advance(world, 1000 * HOUR_MS);
    assert_revisions("45");
}

static void test_a_disabled_time_protects_nothing(void **state)
{
    stage_configure("config-gc", "min-non-active-revisions", "0");
    stage_configure("config-gc", "retain-since-create-time", "disabled");
    deploy_five();
    world_advance(world, 13 * HOUR_MS);
    assert_revisions("345");
    stage_configure("config-gc", "retain-since-last-active-time", "disabled");
    world_advance(world, 1000 * HOUR_MS);
    assert_revisions("345");
}

static void test_by_count_spares_what_is_in_use(void **state)
{
    deploy_five();
    stage_patch(KIND_REVISION, "a-00001",
                "metadata: {annotations: {" ANNOTATION_NO_GC ": 'true'}}");
    stage_patch(KIND_SERVICE, "a", "spec: {traffic: [{revisionName: a-00002, percent: 100}]}");
    stage_gateway();
    stage_edit("a");
    world_advance(world, HOUR_MS);
    stage_configure("config-gc", "min-non-active-revisions", "0");
    stage_configure("config-gc", "max-non-active-revisions", "1");
    assert_revisions("12456");
    stage_configure("config-gc", "max-non-active-revisions", "0");
    assert_revisions("1256");
    stage_patch(KIND_REVISION, "a-00001", "metadata: {annotations: {" ANNOTATION_NO_GC ": null}}");
    assert_revisions("256");
}

static void test_waits_for_the_requests_in_the_queue(void **state)
{
    stage_configure("config-gc", "min-non-active-revisions", "0");
    stage_configure("config-gc", "max-non-active-revisions", "0");
    for (int i = 0; i < 3; i++)
        stage_deploy("a");
    assert_revisions("123");
    stage_patch_status(KIND_POD_AUTOSCALER, "a-00002", "status: {desiredScale: 0}");
    assert_revisions("13");
    world_advance(world, 299 * INT64_C(1000));
    assert_revisions("13");
    world_advance(world, 2000);
    assert_revisions("3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stage_test(test_keeps_twenty_by_default),
        stage_test(test_by_age_down_to_the_minimum),
        stage_test(test_a_disabled_time_protects_nothing),
        stage_test(test_by_count_spares_what_is_in_use),
        stage_test(test_waits_for_the_requests_in_the_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
