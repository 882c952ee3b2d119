#include "api/why.h"

#include "unit.h"

#include "api/scaling.h"
#include "autoscale/activity.h"
#include "autoscale/decider.h"

#define LABELS "labels: {serving.knative.dev/revision: a-1}"
#define NOT_READY "conditions: [{type: Ready, status: 'False', reason: Above, message: above}]"

/* Of the Service "a". `settings` is config-autoscaler's data. The time is 100 s. */
static json_t *explain(const char *status, const char *objects, const char *settings)
{
    scoped(config_fini) struct config config = {0};
    scoped(err_fini) struct err err = {0};
    config_init(&config);
    json_auto_t *data = unit_yaml(settings), *list = unit_yaml(objects);
    assert_true(config_apply(&config, "config-autoscaler", data, &err));
    scoped(free_drop) char *text = xasprintf(
        "{kind: Service, metadata: {name: a}, status: {latestCreatedRevisionName: a-1, %s}}",
        status);
    json_auto_t *service = unit_yaml(text);
    return why_service(&(struct why_input){service, list, &config, 100000});
}

static void test_root_cause(void **state)
{
    static const char *const rows[][3] = {
        {"containerStatuses: [{name: c, state: {waiting: {reason: CrashLoopBackOff, message: m}}, "
         "lastState: {terminated: {exitCode: 3, message: oops}}}]",
         "Container \"c\" exited with code 3: oops", "knap logs"},
        {"containerStatuses: [{name: b, ready: true}, "
         "{name: c, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]",
         "\"c\" was killed for using too much memory", "limits.memory"},
        {"initContainerStatuses: [{name: i, state: {terminated: {exitCode: 0}}}], "
         "containerStatuses: "
         "[{name: c, state: {waiting: {reason: CreateContainerConfigError, message: no secret}}}]",
         "no secret", "Create what it names"},
        {"conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: "
         "full}]",
         "full", "Ask for less"},
        {"conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: "
         "'1 node(s) had untolerated taint {gpu: x}.'}]",
         "taint {gpu: x}", "tolerations"},
        {"conditions: [{type: Ready, status: 'False', message: 'containers with unready status: "
         "[c]'}]",
         "Its pod is starting.", ""},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *objects =
            xasprintf("[{kind: Configuration, metadata: {name: a}, "
                      "  status: {latestCreatedRevisionName: a-1, " NOT_READY "}},"
                      " {kind: Revision, metadata: {name: a-1}, status: {" NOT_READY "}},"
                      " {kind: Pod, metadata: {name: p, " LABELS "}, status: {%s}}]",
                      rows[i][0]);
        json_auto_t *got = explain(NOT_READY, objects, "{}");
        assert_string_equal(obj_str(got, "state"), "failed");
        unit_assert_contains(obj_str(got, "cause"), rows[i][1]);
        unit_assert_contains(obj_str(got, "fix") ?: "", rows[i][2]);
    }
}

static json_t *explain_scale(const char *settings, int desired, const char *active, bool routed)
{
    scoped(free_drop) char *objects = xasprintf(
        "[{kind: Revision, metadata: {name: a-1}},"
        " {kind: PodAutoscaler, metadata: {name: a-1}, spec: {reachability: %s}, status: {"
        "  desiredScale: %d, conditions: [{type: ScaleTargetInitialized, status: 'True'},"
        "  {type: Active, status: '%s', lastTransitionTime: '1970-01-01T00:01:30Z'}]}},"
        " {kind: Pod, metadata: {name: p, " LABELS "},"
        "  status: {conditions: [{type: Ready, status: 'True'}]}}]",
        routed ? "Reachable" : "Unreachable", desired, active);
    json_auto_t *got = explain("conditions: [{type: Ready, status: 'True'}]", objects, settings);
    assert_null(obj_get(got, "cause"));
    return json_incref(json_array_get(obj_get(got, "revisions"), 0));
}

static void test_count_and_stop(void **state)
{
    static const struct {
        const char *settings;
        int desired;
        const char *active, *count, *stop, *setting;
    } rows[] = {
        {"{}", 1, "True", "up to 70 requests", "1m0s after the last request", "stable-window"},
        {"{}", 4, "True", "asks for 4 pods", "1m0s after", "stable-window"},
        {"{min-scale: '2'}", 2, "True", "minimum", "never", "min-scale"},
        {"{max-scale: '3'}", 3, "True", "maximum", "1m0s after", "max-scale"},
        {"{scale-down-delay: 1m}", 1, "True", "one pod", "2m0s after", "scale-down-delay"},
        {"{enable-scale-to-zero: 'false'}", 1, "True", "one pod", "never", "enable-scale-to-zero"},
        {"{scale-to-zero-pod-retention-period: 5m}", 0, "False", "idle 10s ago", "in 4m50s",
         "scale-to-zero-pod-retention-period"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *got = explain_scale(rows[i].settings, rows[i].desired, rows[i].active, true);
        unit_assert_contains(obj_str(got, "count"), rows[i].count);
        unit_assert_contains(obj_str(got, "stop"), rows[i].stop);
        if (!obj_find(obj_get(got, "settings"), "name", rows[i].setting))
            fail_msg("%s: %s is not cited", rows[i].settings, rows[i].setting);
    }
}

/* When the autoscaler's own rules stop the last pod, after a last request at time 0. */
static int64_t step_to_zero_s(const char *settings, bool routed)
{
    scoped(config_fini) struct config config = {0};
    scoped(err_fini) struct err err = {0};
    config_init(&config);
    json_auto_t *data = unit_yaml(settings);
    assert_true(config_apply(&config, "config-autoscaler", data, &err));
    struct scaling scaling;
    scaling_parse(&config, NULL, 0, &scaling, NULL);
    scoped(decider_fini) struct decider decider = {0};
    struct activity activity = {.state = ACTIVITY_ACTIVE, .initialized = true};
    for (int64_t now_ms = 0;; now_ms += 100) {
        const struct decider_input load = {.used = now_ms < scaling.stable_window_ms,
                                           .ready = 1,
                                           .reachable = routed,
                                           .now_ms = now_ms};
        decider_decide(&decider, &scaling, &load);
        const struct activity_input input = {
            .want = decider.want,
            .replicas = 1,
            .ready = 1,
            .reachable = routed,
            .has_headroom = decider_excess_capacity(&scaling, 1, 0) >= 0,
            .now_ms = now_ms,
        };
        if (!activity_step(&activity, &scaling, &input).replicas)
            return (now_ms + 500) / 1000;
    }
}

static void test_the_time_is_the_autoscalers(void **state)
{
    static const char *const rows[] = {
        "{}",
        "{stable-window: 6s}",
        "{scale-down-delay: 45s}",
        "{target-burst-capacity: '0'}",
        "{target-burst-capacity: '50'}",
        "{target-burst-capacity: '-1', scale-to-zero-grace-period: 40s}",
        "{scale-to-zero-grace-period: 300s}",
        "{scale-to-zero-grace-period: 300s, target-burst-capacity: '0'}",
        "{scale-to-zero-pod-retention-period: 300s}",
        "{scale-to-zero-pod-retention-period: 20s, scale-to-zero-grace-period: 100s}",
    };
    for (size_t i = 0; i < 2 * countof(rows); i++) {
        json_auto_t *got = explain_scale(rows[i / 2], 1, "True", i % 2);
        int told = (int)obj_int(got, "idleSeconds", -1),
            real = (int)step_to_zero_s(rows[i / 2], i % 2);
        if (told != real)
            fail_msg("%s, routed %zu: says %d s, takes %d s", rows[i / 2], i % 2, told, real);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_root_cause),
        cmocka_unit_test(test_count_and_stop),
        cmocka_unit_test(test_the_time_is_the_autoscalers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
