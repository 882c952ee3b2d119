/* Services and Configurations. */
#include "serving/stage.h"

static void assert_latest(const char *created, const char *ready)
{
    unit_assert_json(stage_field(KIND_SERVICE, "a", "status.latestCreatedRevisionName"), created);
    unit_assert_json(stage_field(KIND_SERVICE, "a", "status.latestReadyRevisionName"), ready);
}

static void name_template(const char *name, const char *target)
{
    stage_patch(KIND_SERVICE, "a",
                "spec: {template: {metadata: {name: %s}, spec: {containers: [{image: " STAGE_IMAGE
                ", env: [{name: TARGET, value: %s}]}]}}}",
                name, target);
}

static void test_becomes_ready_step_by_step(void **state)
{
    stage_service("a");
    stage_assert_ready(KIND_SERVICE, "a", "Unknown/RevisionMissing");
    stage_assert_ready(KIND_REVISION, "a-00001", "Unknown/Deploying");
    assert_null(world_get(world, KIND_INGRESS, "a"));

    stage_start("a-00001");
    stage_assert_ready(KIND_SERVICE, "a", "Unknown/IngressNotConfigured");
    stage_gateway();
    stage_assert_ready(KIND_SERVICE, "a", "True");
    assert_latest("a-00001", "a-00001");
    unit_assert_json(stage_field(KIND_SERVICE, "a", "status.url"),
                     "http://a.default.localhost:8080");
    unit_assert_json(stage_field(KIND_SERVICE, "a", "status.address"),
                     "url: http://a.default.svc.cluster.local");
    unit_assert_json(stage_field(KIND_SERVICE, "a", "status.traffic"),
                     "[{revisionName: a-00001, latestRevision: true, percent: 100}]");
    assert_int_equal(stage_restart(), 0);
}

static void test_metadata_reaches_the_right_children(void **state)
{
    stage_apply(
        "apiVersion: serving.knative.dev/v1\nkind: Service\n"
        "metadata:\n  name: a\n  labels: {outer: x}\n"
        "  annotations: {" ANNOTATION_LAST_APPLIED ": '{}', " ANNOTATION_ROLLOUT_DURATION ": 10s}\n"
        "spec:\n  template:\n"
        "    metadata: {labels: {inner: x}, annotations: {" PREFIX_AUTOSCALING "target: '5'}}\n"
        "    spec: {containers: [{image: " STAGE_IMAGE "}]}");
    static const struct {
        enum kind_id kind;
        const char *name, *key, *value;
    } rows[] = {
        {KIND_CONFIGURATION, "a", "outer", "x"},
        {KIND_CONFIGURATION, "a", ANNOTATION_ROUTES, "a"},
        {KIND_CONFIGURATION, "a", ANNOTATION_ROLLOUT_DURATION, NULL},
        {KIND_CONFIGURATION, "a", ANNOTATION_LAST_APPLIED, NULL},
        {KIND_ROUTE, "a", LABEL_SERVICE, "a"},
        {KIND_ROUTE, "a", ANNOTATION_ROLLOUT_DURATION, "10s"},
        {KIND_REVISION, "a-00001", "outer", NULL},
        {KIND_REVISION, "a-00001", "inner", "x"},
        {KIND_REVISION, "a-00001", LABEL_CONFIGURATION_GENERATION, "1"},
        {KIND_REVISION, "a-00001", LABEL_ROUTING_STATE, "active"},
        {KIND_REVISION, "a-00001", ANNOTATION_CREATOR, "tester"},
        {KIND_DEPLOYMENT, "a-00001-deployment", LABEL_APP, "a-00001"},
        {KIND_DEPLOYMENT, "a-00001-deployment", LABEL_SERVICE, "a"},
        {KIND_DEPLOYMENT, "a-00001-deployment", LABEL_ROUTING_STATE, NULL},
        {KIND_DEPLOYMENT, "a-00001-deployment", PREFIX_AUTOSCALING "target", NULL},
        {KIND_POD_AUTOSCALER, "a-00001", PREFIX_AUTOSCALING "target", "5"},
        {KIND_IMAGE, "a-00001-cache-user-container", LABEL_REVISION, "a-00001"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        const json_t *object = world_get(world, rows[i].kind, rows[i].name);
        const char *got = obj_label(object, rows[i].key) ?: obj_annotation(object, rows[i].key);
        if (!object || strcmp(got ?: "absent", rows[i].value ?: "absent") != 0)
            fail_msg("row %zu: %s is %s", i, rows[i].key, got ?: "absent");
    }
}

static void test_traffic_moves_once_the_revision_is_ready(void **state)
{
    stage_deploy("a");
    stage_edit("a");
    assert_latest("a-00002", "a-00001");
    stage_assert_ready(KIND_SERVICE, "a", "Unknown");
    stage_assert_split("a", "a.default.localhost", "a-00001=100");

    stage_start("a-00002");
    stage_assert_split("a", "a.default.localhost", "a-00002=100");
    stage_assert_ready(KIND_SERVICE, "a", "Unknown/IngressNotConfigured");
    stage_gateway();
    stage_assert_ready(KIND_SERVICE, "a", "True");
}

static void test_latest_ready_never_goes_back(void **state)
{
    stage_deploy("a");
    for (int i = 0; i < 3; i++)
        stage_edit("a");
    stage_start("a-00003");
    assert_latest("a-00004", "a-00003");
    stage_start("a-00002");
    assert_latest("a-00004", "a-00003");
}

static void test_only_the_template_makes_a_revision(void **state)
{
    stage_deploy("a");
    stage_patch(KIND_SERVICE, "a", "metadata: {labels: {team: x}}");
    stage_configure("config-defaults", "revision-cpu-request", "100m");
    stage_configure("config-autoscaler", "pod-autoscaler-class", AUTOSCALER_CLASS_HPA);
    assert_int_equal(stage_restart(), 0);
    assert_int_equal(json_array_size(world_list(world, KIND_REVISION)), 1);

    stage_deploy("a");
    assert_string_equal(obj_label(world_get(world, KIND_REVISION, "a-00001"), LABEL_ROUTING_STATE),
                        "reserve");
}

static void test_names_of_the_users_choice(void **state)
{
    stage_deploy("a");
    name_template("a-blue", "one");
    stage_start("a-blue");
    name_template("a-green", "two");
    stage_start("a-green");

    name_template("a-blue", "three");
    stage_assert_condition(KIND_SERVICE, "a", "RoutesReady", "False/RevisionNameTaken");
    stage_assert_ready(KIND_CONFIGURATION, "a", "False/RevisionFailed");
    stage_assert_split("a", "a.default.localhost", "a-green=100");

    name_template("a-green", "two");
    name_template("a-blue", "one");
    stage_gateway();
    stage_assert_ready(KIND_SERVICE, "a", "True");
    stage_assert_split("a", "a.default.localhost", "a-blue=100");
}

static void note_failure(void *failed, const struct cluster_change *change)
{
    *(bool *)failed |= condition_is_false(change->after, CONDITION_READY);
}

static void test_traffic_may_name_the_revision_to_come(void **state)
{
    stage_deploy("a");
    bool failed = false;
    struct cluster_subscription *subscription =
        cluster_subscribe(world->cluster, KIND_ROUTE, note_failure, &failed);
    stage_patch(KIND_SERVICE, "a",
                "spec: {template: {metadata: {labels: {v: two}}},"
                " traffic: [{revisionName: a-00002, percent: 100}]}");
    cluster_unsubscribe(subscription);
    assert_false(failed);
    stage_assert_ready(KIND_ROUTE, "a", "Unknown/RevisionMissing: Revision \"a-00002\" is not yet");
}

static void test_leaves_a_foreign_child_alone(void **state)
{
    stage_apply("{apiVersion: serving.knative.dev/v1, kind: Configuration, metadata: {name: a},"
                " spec: {template: {spec: {containers: [{image: dev.local/other}]}}}}");
    stage_service("a");
    stage_assert_ready(KIND_SERVICE, "a", "False/NotOwned");
    assert_int_equal(obj_generation(world_get(world, KIND_CONFIGURATION, "a")), 1);

    stage_delete(KIND_CONFIGURATION, "a");
    stage_start("a-00001");
    stage_gateway();
    stage_assert_ready(KIND_SERVICE, "a", "True");
}

static void test_deleted_children_come_back(void **state)
{
    stage_deploy("a");
    stage_delete(KIND_REVISION, "a-00001");
    stage_delete(KIND_ROUTE, "a");
    stage_start("a-00001");
    stage_gateway();
    stage_assert_ready(KIND_SERVICE, "a", "True");
}

static void test_deletion_leaves_nothing(void **state)
{
    static const enum kind_id kinds[] = {
        KIND_CONFIGURATION, KIND_ROUTE,   KIND_REVISION,     KIND_DEPLOYMENT, KIND_POD_AUTOSCALER,
        KIND_IMAGE,         KIND_INGRESS, KIND_CORE_SERVICE, KIND_ENDPOINTS,
    };
    stage_deploy("a");
    for (size_t i = 0; i < countof(kinds); i++)
        assert_non_null(json_array_get(world_list(world, kinds[i]), 0));
    stage_delete(KIND_SERVICE, "a");
    for (size_t i = 0; i < countof(kinds); i++)
        obj_each(object, world_list(world, kinds[i]))
            if (obj_label(object, LABEL_SERVICE))
                fail_msg("a %s is left", kind_get(kinds[i])->name);
}

static void test_longest_name(void **state)
{
    char name[64] = {0};
    memset(name, 'a', 63);
    stage_deploy(name);
    stage_assert_ready(KIND_SERVICE, name, "True");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stage_test(test_becomes_ready_step_by_step),
        stage_test(test_metadata_reaches_the_right_children),
        stage_test(test_traffic_moves_once_the_revision_is_ready),
        stage_test(test_latest_ready_never_goes_back),
        stage_test(test_only_the_template_makes_a_revision),
        stage_test(test_names_of_the_users_choice),
        stage_test(test_traffic_may_name_the_revision_to_come),
        stage_test(test_leaves_a_foreign_child_alone),
        stage_test(test_deleted_children_come_back),
        stage_test(test_deletion_leaves_nothing),
        stage_test(test_longest_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
