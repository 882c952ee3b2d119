/* The reconcilers on a real cluster. The test plays the gateway, and a node whose pods start at
 * once, for one revision named "r". */
#include "cluster/world.h"

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "autoscale/autoscale.h"
#include "autoscale/deployment.h"
#include "cluster/alarm.h"

#define HPA_CLASS "class: " AUTOSCALER_CLASS_HPA

struct fixture {
    struct world *world;
    struct autoscale *autoscale;
    struct controller *node;
    int32_t capacity; /* the pods that can start */
    int32_t leaving;  /* pods that stay ready, whatever the replicas */

    struct autoscale_demand demand;
    int64_t demand_ms;
    int64_t born_ms;
    unsigned plans;
    int64_t millicores, memory_bytes; /* of each pod */
};

static struct autoscale_demand read_demand(void *arg, const char *ns, const char *revision)
{
    struct fixture *f = arg;
    f->demand.request_us += f->demand.open * (f->world->now_ms - f->demand_ms) * 1000;
    f->demand_ms = f->world->now_ms;
    return f->demand;
}

static bool read_usage(void *arg, const char *ns, const char *pod, struct autoscale_usage *usage)
{
    const struct fixture *f = arg;
    *usage =
        (struct autoscale_usage){(f->world->now_ms - f->born_ms) * f->millicores, f->memory_bytes};
    return true;
}

static bool count_plan(void *arg, const json_t *deployment, int32_t *replicas, struct err *err)
{
    ((struct fixture *)arg)->plans++;
    return true;
}

static bool run_pods(struct pass *pass, json_t *deployment, struct err *err)
{
    const struct fixture *f = pass->context;
    int32_t ready = MAX(MIN(deployment_replicas(deployment), f->capacity), f->leaving);
    obj_set(deployment, "status.readyReplicas", json_integer(ready));
    for (int32_t i = 0; i < ready; i++) {
        json_auto_t *want = json_deep_copy(obj_get(deployment, "spec.template"));
        obj_set(want, "metadata.name", json_sprintf("pod-%d", i));
        json_auto_t *pod = pass_apply_child(pass, deployment, KIND_POD, want, NULL, err);
        assert_non_null(pod);
        obj_set(pod, "status",
                unit_yaml("{phase: Running, conditions: [{type: Ready, status: 'True'}]}"));
        json_decref(cluster_update_status(pass->cluster, KIND_POD, pod, NULL, err));
    }
    return pass_prune_children(pass, deployment, KIND_POD, err);
}

static const struct controller_type node_type = {"node", KIND_DEPLOYMENT, run_pods};

static void start(struct fixture *f)
{
    f->node = controller_new(f->world->cluster, &node_type, f);
    f->autoscale = autoscale_new(f->world->cluster,
                                 &(struct autoscale_hooks){read_demand, read_usage, f, count_plan});
}

static void stop(struct fixture *f)
{
    autoscale_free(f->autoscale);
    controller_free(f->node);
}

static size_t restart(struct fixture *f)
{
    stop(f);
    world_restart(f->world);
    f->demand = (struct autoscale_demand){0};
    start(f);
    return world_settle(f->world);
}

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof *f);
    f->world = world_new();
    f->born_ms = f->world->now_ms;
    f->capacity = 100;
    start(f);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    stop(f);
    world_free(f->world);
    free(f);
    return 0;
}

/* `settings` are the annotations without their prefix, and `spec` is merged into the PA's. */
static void deploy(struct fixture *f, int initial, const char *settings, const char *spec)
{
    scoped(free_drop) char *deployment = xasprintf(
        "{apiVersion: apps/v1, kind: Deployment,"
        " metadata: {name: r-deployment, labels: {" LABEL_REVISION ": r}},"
        " spec: {replicas: %d, selector: {matchLabels: {a: b}}, template: {"
        "  metadata: {labels: {a: b}},"
        "  spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 100m}}}]}}}}",
        initial);
    world_apply(f->world, deployment);

    scoped(free_drop) char *text = xasprintf(
        "{apiVersion: autoscaling.internal.knative.dev/v1alpha1, kind: PodAutoscaler,"
        " metadata: {name: r}, settings: {%s}, spec: {protocolType: http1, scaleTargetRef:"
        " {apiVersion: apps/v1, kind: Deployment, name: r-deployment}, %s}}",
        settings, spec);
    json_auto_t *pa = unit_yaml(text);
    const json_t *values = obj_get(pa, "settings");
    obj_each_key(key, values) {
        scoped(free_drop) char *annotation = xasprintf(PREFIX_AUTOSCALING "%s", key);
        obj_set_annotation(pa, annotation, json_string_value(json_object_get(values, key)));
    }
    obj_set(pa, "settings", NULL);
    scoped(free_drop) char *manifest = obj_dump(pa);
    world_apply(f->world, manifest);
    world_settle(f->world);
}

static json_t *get(struct fixture *f, enum kind_id kind)
{
    return world_get(f->world, kind, "r");
}

static const char *active_reason(struct fixture *f)
{
    return condition_reason(get(f, KIND_POD_AUTOSCALER), "Active");
}

static int32_t replicas_after(struct fixture *f, int64_t seconds)
{
    world_advance(f->world, seconds * 1000);
    return deployment_replicas(world_get(f->world, KIND_DEPLOYMENT, "r-deployment"));
}

static int seconds_to_zero(struct fixture *f)
{
    int seconds = 0;
    while (replicas_after(f, seconds > 0) && seconds < 1000)
        seconds++;
    return seconds;
}

static void set_load(struct fixture *f, uint32_t open, uint32_t waiting)
{
    read_demand(f, NULL, NULL);
    f->demand.requests += open > f->demand.open ? open - f->demand.open : 0;
    f->demand.open = open;
    f->demand.waiting = waiting;
}

static void poke(struct fixture *f)
{
    autoscale_poke(f->autoscale, "default", "r");
    world_settle(f->world);
}

static void test_children_and_status(void **state)
{
    struct fixture *f = *state;
    deploy(f, 1, "", "");
    json_t *pa = get(f, KIND_POD_AUTOSCALER), *sks = get(f, KIND_SERVERLESS_SERVICE);
    assert_true(obj_ready(pa) && obj_ready(sks) && obj_ready(get(f, KIND_METRIC)));
    assert_int_equal(obj_int(pa, "status.actualScale", -1), 1);
    assert_string_equal(obj_str(pa, "status.serviceName"), "r");
    assert_string_equal(obj_str(sks, "spec.mode"), "Proxy");
    assert_int_equal(obj_int(sks, "spec.numActivators", 0), 4);
    unit_assert_json(
        obj_get(get(f, KIND_METRIC), "spec"),
        "{stableWindow: 60000000000, panicWindow: 6000000000, scrapeTarget: r-private}");
    assert_null(obj_get(get(f, KIND_CORE_SERVICE), "spec.selector"));
    unit_assert_json(obj_get(world_get(f->world, KIND_CORE_SERVICE, "r-private"), "spec.selector"),
                     "a: b");
    assert_int_equal(world_resync(f->world), 0);

    world_delete(f->world, KIND_POD_AUTOSCALER, "r");
    world_settle(f->world);
    assert_null(get(f, KIND_CORE_SERVICE));
    assert_int_equal(cluster_next_alarm_ms(f->world->cluster), INT64_MAX);
}

static void test_time_from_idle_to_zero(void **state)
{
    static const struct {
        const char *settings, *grace, *spec;
        int seconds;
    } rows[] = {
        {"", "30s", "", 60},
        {"window: 6s", "30s", "", 6},
        {"target-burst-capacity: '0'", "30s", "", 90},
        {"scale-to-zero-pod-retention-period: 300s", "30s", "", 360},
        {"scale-down-delay: 100s", "30s", "", 160},
        {"", "300s", "", 300},
        {"scale-to-zero-pod-retention-period: 300s, min-scale: '2', scale-down-delay: 100s", "300s",
         "reachability: Unreachable", 60},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        void *fresh = NULL;
        set_up(&fresh);
        struct fixture *f = fresh;
        world_configure(f->world, "config-autoscaler", "scale-to-zero-grace-period", rows[i].grace);
        deploy(f, 1, rows[i].settings, rows[i].spec);
        set_load(f, 1, 0);
        world_advance(f->world, 70000);
        set_load(f, 0, 0);
        int seconds = seconds_to_zero(f);
        if (abs(seconds - rows[i].seconds) > 2)
            fail_msg("row %zu: %d s", i, seconds);
        assert_string_equal(active_reason(f), "NoTraffic");
        tear_down(&fresh);
    }
}

static void test_sleep_costs_nothing_and_a_finished_request_wakes(void **state)
{
    struct fixture *f = *state;
    deploy(f, 1, "window: 6s", "");
    assert_int_equal(replicas_after(f, 6), 0);
    assert_int_equal(cluster_next_alarm_ms(f->world->cluster), INT64_MAX);
    assert_int_equal(restart(f), 0);
    assert_int_equal(cluster_next_alarm_ms(f->world->cluster), INT64_MAX);

    f->demand.requests++;
    poke(f);
    assert_int_equal(replicas_after(f, 0), 1);
    assert_true(obj_ready(get(f, KIND_POD_AUTOSCALER)));
    assert_in_range(seconds_to_zero(f), 6, 8);
}

static void test_request_just_before_the_end_of_retention_keeps_the_pod(void **state)
{
    struct fixture *f = *state;
    deploy(f, 1, "window: 6s, scale-to-zero-pod-retention-period: 10500ms", "");
    assert_int_equal(replicas_after(f, 16), 1);
    assert_int_equal(obj_int(get(f, KIND_POD_AUTOSCALER), "status.desiredScale", -1), 0);
    f->demand.requests++;
    assert_in_range(seconds_to_zero(f), 16, 20);
}

static void test_request_that_the_leaving_pod_served_counts(void **state)
{
    struct fixture *f = *state;
    deploy(f, 1, "window: 6s", "");
    f->leaving = 1;
    set_load(f, 1, 0);
    set_load(f, 0, 0);
    assert_true(seconds_to_zero(f) < 20);
    set_load(f, 1, 0);
    set_load(f, 0, 0);
    assert_int_equal(replicas_after(f, 1), 1);

    assert_true(seconds_to_zero(f) < 20);
    f->demand = (struct autoscale_demand){0}; /* the gateway has forgotten the revision */
    assert_int_equal(replicas_after(f, 1), 0);
}

static void test_follows_concurrency_within_bounds(void **state)
{
    struct fixture *f = *state;
    deploy(f, 1, "target: '10', min-scale: '2', max-scale: '30'", "");
    assert_int_equal(replicas_after(f, 0), 2);
    set_load(f, 35, 0);
    assert_int_equal(replicas_after(f, 2), 5);
    set_load(f, 1000, 0);
    assert_int_equal(replicas_after(f, 2), 30);
    set_load(f, 0, 0);
    assert_int_equal(replicas_after(f, 30), 30);
    assert_string_equal(obj_str(get(f, KIND_SERVERLESS_SERVICE), "spec.mode"), "Serve");
    assert_int_equal(replicas_after(f, 120), 2);
}

static void test_follows_requests_per_second(void **state)
{
    struct fixture *f = *state;
    deploy(f, 1, "metric: rps, target: '10', target-utilization-percentage: '100'", "");
    for (int second = 0; second < 10; second++) {
        f->demand.requests += 40;
        world_advance(f->world, 1000);
    }
    assert_int_equal(replicas_after(f, 0), 4);
    set_load(f, 1, 0); /* one long request has no rate, but needs its pod */
    assert_int_equal(replicas_after(f, 300), 1);
}

static void test_queue_adds_pods_at_once(void **state)
{
    struct fixture *f = *state;
    deploy(f, 1, "", "containerConcurrency: 1");
    assert_int_equal(replicas_after(f, 60), 0);
    set_load(f, 50, 50);
    poke(f);
    assert_int_equal(replicas_after(f, 0), 50);
}

static void test_a_queue_causes_passes_only_while_it_can_add_pods(void **state)
{
    static const struct {
        uint32_t open;
        int32_t replicas;
        bool plans;
    } rows[] = {{3, 3, true}, {3, 3, false}, {2, 3, false}, {9, 5, true}, {20, 5, false}};
    struct fixture *f = *state;
    deploy(f, 1, "max-scale: '5'", "containerConcurrency: 1");
    for (size_t i = 0; i < countof(rows); i++) {
        f->plans = 0;
        set_load(f, rows[i].open, 1);
        poke(f);
        if (replicas_after(f, 0) != rows[i].replicas || (f->plans > 0) != rows[i].plans)
            fail_msg("row %zu: %d replicas after %u plans", i, replicas_after(f, 0), f->plans);
    }
}

static void test_restart_keeps_awake_pods(void **state)
{
    struct fixture *f = *state;
    deploy(f, 1, "target: '10'", "");
    set_load(f, 28, 0);
    assert_int_equal(replicas_after(f, 100), 4);
    assert_int_equal(restart(f), 0);
    assert_int_equal(replicas_after(f, 60), 4);
    assert_int_equal(replicas_after(f, 10), 0);
}

static void test_initial_scale(void **state)
{
    struct fixture *f = *state;
    f->capacity = 1;
    deploy(f, 3, "initial-scale: '3'", "reachability: Unreachable");
    set_load(f, 1, 0);
    assert_int_equal(replicas_after(f, 5), 3);
    set_load(f, 0, 0);
    assert_int_equal(replicas_after(f, 100), 3);
    assert_false(condition_is_true(get(f, KIND_POD_AUTOSCALER), "ScaleTargetInitialized"));

    f->capacity = 3;
    controller_enqueue_all(f->node, NULL);
    assert_int_equal(replicas_after(f, 4), 3);
    assert_true(obj_ready(get(f, KIND_POD_AUTOSCALER)));
    assert_int_equal(replicas_after(f, 10), 1);
}

static void test_initial_scale_zero_and_activation_scale(void **state)
{
    struct fixture *f = *state;
    world_configure(f->world, "config-autoscaler", "allow-zero-initial-scale", "true");
    deploy(f, 0, "initial-scale: '0', activation-scale: '3'", "");
    assert_int_equal(replicas_after(f, 0), 0);
    assert_true(condition_is_true(get(f, KIND_POD_AUTOSCALER), "ScaleTargetInitialized"));
    assert_string_equal(active_reason(f), "NoTraffic");
    poke(f);
    assert_int_equal(replicas_after(f, 0), 3);
    assert_int_equal(replicas_after(f, 50), 3);
}

static void test_activation_times_out_and_stays_down(void **state)
{
    struct fixture *f = *state;
    f->capacity = 0;
    deploy(f, 2, "initial-scale: '2'", "reachability: Unreachable");
    assert_int_equal(replicas_after(f, 629), 2);
    assert_string_equal(active_reason(f), "Queued");
    assert_int_equal(replicas_after(f, 1), 0);
    world_patch(f->world, KIND_POD_AUTOSCALER, "r", "spec: {reachability: Reachable}");
    restart(f);
    assert_int_equal(replicas_after(f, 100), 0);
    assert_string_equal(active_reason(f), "TimedOut");
}

static void test_activation_does_not_time_out_on_hold(void **state)
{
    struct fixture *f = *state;
    f->capacity = 0;
    deploy(f, 1, "", "");
    world_patch(f->world, KIND_POD_AUTOSCALER, "r",
                "metadata: {annotations: {" ANNOTATION_DEADLINE_START ": " DEADLINE_ON_HOLD "}}");
    assert_int_equal(replicas_after(f, 1000), 1);
    world_patch(f->world, KIND_POD_AUTOSCALER, "r",
                "metadata: {annotations: {" ANNOTATION_DEADLINE_START ": null}}");
    assert_int_equal(replicas_after(f, 629), 1);
    assert_int_equal(replicas_after(f, 1), 0);
}

static void test_config_applies_to_sleeping_revisions(void **state)
{
    struct fixture *f = *state;
    deploy(f, 1, "", "");
    assert_int_equal(replicas_after(f, 60), 0);
    world_configure(f->world, "config-autoscaler", "enable-scale-to-zero", "false");
    assert_int_equal(replicas_after(f, 200), 1);
}

static void test_foreign_class_is_left_alone(void **state)
{
    struct fixture *f = *state;
    deploy(f, 1, "class: scaler.example.com", "");
    poke(f);
    assert_int_equal(replicas_after(f, 200), 1);
    assert_null(obj_get(get(f, KIND_POD_AUTOSCALER), "status.conditions"));
}

static void test_hpa_follows_cpu_and_never_reaches_zero(void **state)
{
    struct fixture *f = *state;
    f->millicores = 150;
    deploy(f, 1, HPA_CLASS ", metric: cpu, target: '50', max-scale: '5'", "");
    assert_true(obj_ready(get(f, KIND_POD_AUTOSCALER)));
    assert_string_equal(obj_str(get(f, KIND_SERVERLESS_SERVICE), "spec.mode"), "Serve");
    assert_null(get(f, KIND_METRIC));
    assert_int_equal(replicas_after(f, 15), 3);
    assert_int_equal(replicas_after(f, 30), 5);
    json_t *hpa = get(f, KIND_HORIZONTAL_POD_AUTOSCALER);
    assert_string_equal(condition_reason(hpa, "ScalingLimited"), "TooManyReplicas");
    unit_assert_json(obj_get(hpa, "status.currentMetrics"),
                     "[{type: Resource, resource: {name: cpu,"
                     " current: {averageUtilization: 150, averageValue: 150m}}}]");

    f->millicores = 0;
    assert_int_equal(replicas_after(f, 285), 5);
    assert_int_equal(replicas_after(f, 1000), 1);
}

static void test_hpa_follows_memory(void **state)
{
    struct fixture *f = *state;
    f->memory_bytes = 150 << 20;
    deploy(f, 1, HPA_CLASS ", metric: memory, target: '100', max-scale: '2', window: 6s", "");
    assert_int_equal(replicas_after(f, 5), 1);
    assert_int_equal(replicas_after(f, 3), 2);
    f->memory_bytes = 10 << 20;
    assert_int_equal(replicas_after(f, 8), 1);
}

static void test_hpa_says_what_it_cannot_measure(void **state)
{
    struct fixture *f = *state;
    deploy(f, 2, HPA_CLASS ", metric: queue_depth, target: '5'", "");
    assert_int_equal(replicas_after(f, 400), 2);
    unit_assert_contains(condition_message(get(f, KIND_HORIZONTAL_POD_AUTOSCALER), "ScalingActive"),
                         "cpu and memory");

    world_patch(f->world, KIND_POD_AUTOSCALER, "r",
                "metadata: {annotations: {" ANNOTATION_AUTOSCALER_METRIC ": cpu}}");
    world_patch(f->world, KIND_DEPLOYMENT, "r-deployment",
                "spec: {template: {spec: {containers: [{name: c, image: i}]}}}");
    world_delete(f->world, KIND_POD, "pod-0");
    world_delete(f->world, KIND_POD, "pod-1");
    world_advance(f->world, 15000);
    unit_assert_contains(condition_message(get(f, KIND_HORIZONTAL_POD_AUTOSCALER), "ScalingActive"),
                         "missing request for cpu");
}

static void test_yield_skips_every_wait_but_keeps_open_requests(void **state)
{
    struct fixture *f = *state;
    deploy(f, 1, "target: '1', scale-down-delay: 100s, scale-to-zero-pod-retention-period: 300s",
           "");
    set_load(f, 7, 0);
    assert_int_equal(replicas_after(f, 10), 10);

    set_load(f, 1, 0);
    autoscale_yield(f->autoscale, "default", "r", 0);
    assert_int_equal(replicas_after(f, 0), 1);

    set_load(f, 0, 0);
    autoscale_yield(f->autoscale, "default", "r", 0);
    assert_int_equal(replicas_after(f, 0), 0);
    assert_string_equal(active_reason(f), "NoTraffic");
    assert_int_equal(replicas_after(f, 1000), 0);

    poke(f);
    /* The delay runs from the last decision that wanted a pod. */
    assert_in_range(seconds_to_zero(f), 60 + 100 + 300 - 2, 60 + 100 + 300);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_children_and_status),
        cmocka_unit_test(test_time_from_idle_to_zero),
        TEST(test_sleep_costs_nothing_and_a_finished_request_wakes),
        TEST(test_request_just_before_the_end_of_retention_keeps_the_pod),
        TEST(test_request_that_the_leaving_pod_served_counts),
        TEST(test_follows_concurrency_within_bounds),
        TEST(test_follows_requests_per_second),
        TEST(test_queue_adds_pods_at_once),
        TEST(test_a_queue_causes_passes_only_while_it_can_add_pods),
        TEST(test_yield_skips_every_wait_but_keeps_open_requests),
        TEST(test_restart_keeps_awake_pods),
        TEST(test_initial_scale),
        TEST(test_initial_scale_zero_and_activation_scale),
        TEST(test_activation_times_out_and_stays_down),
        TEST(test_activation_does_not_time_out_on_hold),
        TEST(test_config_applies_to_sleeping_revisions),
        TEST(test_foreign_class_is_left_alone),
        TEST(test_hpa_follows_cpu_and_never_reaches_zero),
        TEST(test_hpa_follows_memory),
        TEST(test_hpa_says_what_it_cannot_measure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
