#include "api/config.h"
#include "serving/stage.h"

#define NAME SYSTEM_NAMESPACE "/knative-serving"

static void apply_resource(const char *ns, const char *name, const char *config)
{
    stage_apply("{apiVersion: operator.knative.dev/v1beta1, kind: KnativeServing,"
                " metadata: {name: %s, namespace: %s}, spec: {config: {%s}}}",
                name, ns, config);
}

static void apply_config(const char *config)
{
    apply_resource(SYSTEM_NAMESPACE, "knative-serving", config);
}

static int max_scale(void)
{
    return cluster_config(world->cluster)->autoscaler.max_scale;
}

static void test_writes_the_config_maps(void **state)
{
    apply_config(
        "autoscaler: {max-scale: '1', min-scale: '1'}, config-autoscaler: {max-scale: '5'},"
        "logging: {loglevel.controller: debug}");
    stage_assert_ready(KIND_KNATIVE_SERVING, NAME, "True");
    unit_assert_json(stage_field(KIND_KNATIVE_SERVING, NAME, "status.version"), KNAP_VERSION);
    assert_int_equal(max_scale(), 5);
    assert_int_equal(cluster_config(world->cluster)->autoscaler.min_scale, 0);
    unit_assert_json(stage_field(KIND_CONFIG_MAP, SYSTEM_NAMESPACE "/config-logging", "data"),
                     "loglevel.controller: debug");

    stage_configure("config-autoscaler", "max-scale", "9");
    assert_int_equal(max_scale(), 5);
    assert_int_equal(stage_restart(), 0);
}

static void test_a_removed_key_gets_its_old_value(void **state)
{
    stage_configure("config-autoscaler", "max-scale", "9");
    apply_config("autoscaler: {max-scale: '5', min-scale: '2'}");
    apply_config("autoscaler: {max-scale: '6', min-scale: '2'}");
    apply_config("");
    assert_int_equal(max_scale(), 9);
    assert_int_equal(cluster_config(world->cluster)->autoscaler.min_scale, 0);
}

static void test_one_refusal_changes_nothing(void **state)
{
    apply_config("autoscaler: {max-scale: '5'}");
    apply_config("autoscaler: {max-scale: '6'}, No_Name: {key: value}");
    stage_assert_ready(KIND_KNATIVE_SERVING, NAME,
                       "False/Error: No setting was changed: config-No_Name");
    assert_int_equal(max_scale(), 5);
}

static void test_only_one_is_in_charge(void **state)
{
    apply_resource("default", "elsewhere", "autoscaler: {max-scale: '1'}");
    stage_assert_ready(KIND_KNATIVE_SERVING, "elsewhere", "False");
    apply_config("autoscaler: {max-scale: '5'}");
    world_advance(world, 1000);
    apply_resource(SYSTEM_NAMESPACE, "another", "autoscaler: {max-scale: '7'}");
    stage_assert_ready(KIND_KNATIVE_SERVING, SYSTEM_NAMESPACE "/another", "False");
    assert_int_equal(max_scale(), 5);
    stage_delete(KIND_KNATIVE_SERVING, NAME);
    assert_int_equal(max_scale(), 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stage_test(test_writes_the_config_maps),
        stage_test(test_a_removed_key_gets_its_old_value),
        stage_test(test_one_refusal_changes_nothing),
        stage_test(test_only_one_is_in_charge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
