/* A Revision's children and conditions. */
#include "api/pod_message.h"
#include "base/text.h"
#include "serving/stage.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define DEADLINE_MS (600 * INT64_C(1000))
#define CRASH(details)                                                                         \
    "containerStatuses: [{name: user-container, state: {waiting: {reason: CrashLoopBackOff}}," \
    " lastState: {terminated: " details "}}]"
#define WAITING(reason, message)                                                       \
    "containerStatuses: [{name: user-container, state: {waiting: {reason: " reason "," \
    " message: '" message "'}}}]"
#define CONDITION(type, reason, message) \
    "conditions: [{type: " type ", status: 'False', reason: " reason ", message: '" message "'}]"

static void apply_template(const char *annotations, const char *spec)
{
    stage_apply("{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: a},"
                " spec: {template: {metadata: {annotations: {%s}}, spec: {%s}}}}",
                annotations, spec);
}

static json_t *deployment_field(const char *path)
{
    return stage_field(KIND_DEPLOYMENT, "a-00001-deployment", path);
}

/* Gives the Revision a pod with this status. */
static void add_pod(const char *revision, const char *status)
{
    stage_apply("{apiVersion: v1, kind: Pod,"
                " metadata: {name: pod, labels: {" LABEL_REVISION ": %s, " LABEL_REVISION_UID
                ": '%s'}}, spec: {containers: [{name: user-container, image: " STAGE_IMAGE ","
                " resources: {limits: {memory: 64Mi}}}]}}",
                revision, obj_uid(world_get(world, KIND_REVISION, revision)));
    stage_patch_status(KIND_POD, "pod", "status: {%s}", status);
}

static void scale_to_zero(const char *reason, const char *initialized)
{
    stage_patch_status(KIND_DEPLOYMENT, "a-00001-deployment", "status: {readyReplicas: 0}");
    stage_patch_status(KIND_POD_AUTOSCALER, "a-00001",
                       "status: {actualScale: 0, desiredScale: 0, conditions: ["
                       "{type: Active, status: 'False', reason: %s},"
                       "{type: ScaleTargetInitialized, status: '%s'}]}",
                       reason, initialized);
}

static void test_deployment(void **state)
{
    apply_template(PREFIX_AUTOSCALING "initial-scale: '4', " PREFIX_AUTOSCALING
                                      "max-scale: '2', " ANNOTATION_PROGRESS_DEADLINE ": 45s",
                   "timeoutSeconds: 30, containerConcurrency: 3, containers: ["
                   "{name: side, image: " STAGE_IMAGE "},"
                   "{name: main, image: " STAGE_IMAGE ", ports: [{name: h2c, containerPort: 3000}],"
                   " livenessProbe: {httpGet: {path: /, port: h2c}},"
                   " startupProbe: {tcpSocket: {port: 3001}}}]");
    unit_assert_json(deployment_field("spec.replicas"), "2");
    unit_assert_json(deployment_field("spec.progressDeadlineSeconds"), "45");
    unit_assert_json(deployment_field("spec.template.spec.terminationGracePeriodSeconds"), "30");

    const json_t *containers = deployment_field("spec.template.spec.containers");
    const json_t *serving = obj_find(containers, "name", "main");
    assert_int_equal(json_array_size(containers), 2);
    assert_null(obj_find(obj_get(obj_find(containers, "name", "side"), "env"), "name", "PORT"));
    unit_assert_json(obj_get(serving, "env"),
                     "[{name: PORT, value: '3000'}, {name: K_REVISION, value: a-00001},"
                     " {name: K_CONFIGURATION, value: a}, {name: K_SERVICE, value: a}]");
    unit_assert_json(obj_get(serving, "ports"),
                     "[{name: user-port, containerPort: 3000, protocol: TCP}]");
    unit_assert_json(obj_get(serving, "readinessProbe.tcpSocket.port"), "3000");
    unit_assert_json(obj_get(serving, "livenessProbe.httpGet.port"), "3000");
    unit_assert_json(obj_get(serving, "startupProbe.tcpSocket.port"), "3001");
    unit_assert_json(stage_field(KIND_POD_AUTOSCALER, "a-00001", "spec"),
                     "{containerConcurrency: 3, protocolType: h2c, reachability: Reachable,"
                     " scaleTargetRef: {apiVersion: apps/v1, kind: Deployment,"
                     " name: a-00001-deployment}}");
}

static void test_replicas_are_the_autoscalers(void **state)
{
    stage_deploy("a");
    stage_patch(KIND_DEPLOYMENT, "a-00001-deployment",
                "spec: {replicas: 7, progressDeadlineSeconds: 5}");
    unit_assert_json(deployment_field("spec.replicas"), "7");
    unit_assert_json(deployment_field("spec.progressDeadlineSeconds"), "600");
}

static void test_scaling_edits_restart_no_pod(void **state)
{
    stage_deploy("a");
    stage_patch(KIND_REVISION, "a-00001",
                "metadata: {annotations: {" PREFIX_AUTOSCALING "min-scale: '2', " ANNOTATION_NO_GC
                ": 'true'}}");
    assert_string_equal(obj_annotation(world_get(world, KIND_POD_AUTOSCALER, "a-00001"),
                                       PREFIX_AUTOSCALING "min-scale"),
                        "2");
    unit_assert_json(deployment_field("metadata.generation"), "1");
}

static void test_runtime_class_follows_the_setting(void **state)
{
    static const char path[] = "spec.template.spec.runtimeClassName";
    stage_deploy("a");
    assert_null(deployment_field(path));
    stage_configure("config-deployment", "runtime-class-name", "kata: {}");
    unit_assert_json(deployment_field(path), "kata");
    stage_configure("config-deployment", "runtime-class-name",
                    "{kata: {}, gvisor: {selector: {" LABEL_SERVICE ": a}}}");
    unit_assert_json(deployment_field(path), "gvisor");
    assert_int_equal(stage_restart(), 0);
    stage_configure("config-deployment", "runtime-class-name", "");
    assert_null(deployment_field(path));
}

static void test_own_runtime_class_wins(void **state)
{
    stage_configure("config-features", "kubernetes.podspec-runtimeclassname", "enabled");
    stage_configure("config-deployment", "runtime-class-name", "kata: {}");
    apply_template("", "runtimeClassName: runc, containers: [{image: " STAGE_IMAGE "}]");
    unit_assert_json(deployment_field("spec.template.spec.runtimeClassName"), "runc");
}

static bool has_deployment(void *arg)
{
    return cluster_has(world->cluster, KIND_DEPLOYMENT, "default", "a-00001-deployment");
}

static void test_runs_images_by_digest(void **state)
{
    apply_template("", "containers: [{image: 'example.com/app:v1@" DIGEST "'}],"
                       " initContainers: [{name: init, image: " STAGE_IMAGE "}]");
    world_await(world, has_deployment, NULL);
    unit_assert_json(stage_field(KIND_REVISION, "a-00001", "status.containerStatuses"),
                     "[{name: user-container, imageDigest: 'example.com/app@" DIGEST "'}]");
    unit_assert_json(stage_field(KIND_REVISION, "a-00001", "status.initContainerStatuses"),
                     "[{name: init}]");
    assert_string_equal(
        obj_str(json_array_get(deployment_field("spec.template.spec.containers"), 0), "image"),
        "example.com/app@" DIGEST);
    assert_int_equal(stage_restart(), 0);
}

static bool has_cause(void *arg)
{
    return *condition_message(world_get(world, KIND_REVISION, "a-00001"), CONDITION_READY);
}

static void test_registry_that_is_down(void **state)
{
    apply_template("", "containers: [{image: '127.0.0.1:1/app'}], imagePullSecrets: [{name: key}]");
    world_await(world, has_cause, NULL);
    stage_assert_ready(KIND_REVISION, "a-00001",
                       "Unknown/ResolvingDigests: Unable to fetch image \"127.0.0.1:1/app\"");
    unit_assert_contains(condition_message(world_get(world, KIND_SERVICE, "a"), CONDITION_READY),
                         "the pull Secret \"key\" does not exist");
    assert_false(has_deployment(NULL));

    stage_configure("config-deployment", "registries-skipping-tag-resolving", "127.0.0.1:1");
    world_await(world, has_deployment, NULL);
    stage_assert_ready(KIND_REVISION, "a-00001", "Unknown/Deploying");
}

static void test_faults_of_the_first_pod(void **state)
{
    static const struct {
        const char *status, *want;
    } rows[] = {
        {CRASH("{exitCode: 5, message: \"100%s broken\\n\"}"),
         "False/ExitCode5: Container \"user-container\" exited with code 5: 100%s broken"},
        {CRASH("{exitCode: 0}"), "False/ExitCode0"},
        {CRASH("{exitCode: 137, reason: OOMKilled}"),
         "False/ExitCode137: Container \"user-container\" was killed for lack of memory "
         "(OOMKilled); raise its limit of 64Mi."},
        {"initContainerStatuses: [{name: init, state: {terminated: {exitCode: 2}}}]",
         "False/ExitCode2"},
        {"initContainerStatuses: [{name: init, state: {terminated: {exitCode: 0}}}]",
         "Unknown/Deploying"},
        {WAITING("ContainerCreating", ""), "Unknown/Deploying"},
        {WAITING("CreateContainerConfigError", "secret \"s\" not found"),
         "False/CreateContainerConfigError: secret \"s\" not found"},
        {WAITING("ErrImagePull", "manifest not found"), "False/ContainerMissing"},
        {WAITING("ErrImageNeverPull", "absent"), "False/ContainerMissing"},
        {WAITING("ImagePullBackOff", "no image for this platform"), "False/ContainerMissing"},
        {WAITING("ImagePullBackOff", "503 (upstream not found)" POD_MESSAGE_PULL_MAY_PASS),
         "Unknown/ErrImagePull: Unable to fetch"},
        {CONDITION("PodScheduled", "Unschedulable", "no match for the node selector"),
         "False/Unschedulable: no match"},
        {CONDITION("PodScheduled", "Unschedulable", "1 Insufficient memory"),
         "False/Unschedulable"},
        {CONDITION("PodScheduled", "Unschedulable",
                   "1 Insufficient memory" POD_MESSAGE_AWAITS_PODS),
         "Unknown/Unschedulable: 1 Insufficient memory"},
        {CONDITION("Ready", "PortMismatch", "3000, not 8080"),
         "False/PortMismatch: 3000, not 8080"},
        {CONDITION("Ready", "ContainersNotReady", "Readiness probe failed: 503"),
         "Unknown/Deploying: Readiness probe failed: 503"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        stage_service("a");
        add_pod("a-00001", rows[i].status);
        stage_assert_ready(KIND_REVISION, "a-00001", rows[i].want);
        const json_t *service = world_get(world, KIND_SERVICE, "a");
        assert_int_equal(obj_failed(service), text_has_prefix(rows[i].want, "False"));
        unit_assert_contains(
            condition_message(service, CONDITION_READY),
            condition_message(world_get(world, KIND_REVISION, "a-00001"), CONDITION_READY));
        assert_int_equal(world_resync(world), 0);

        stage_delete(KIND_POD, "pod");
        stage_start("a-00001");
        stage_assert_ready(KIND_REVISION, "a-00001", "True");
        stage_delete(KIND_SERVICE, "a");
    }
}

static void test_crash_stays_readable_without_pods(void **state)
{
    stage_service("a");
    add_pod("a-00001", CRASH("{exitCode: 5, message: boom}"));
    unit_assert_json(stage_field(KIND_POD_AUTOSCALER, "a-00001", "spec.reachability"),
                     "Unreachable");
    stage_delete(KIND_POD, "pod");
    scale_to_zero("TimedOut", "Unknown");
    assert_int_equal(stage_restart(), 0);
    stage_assert_ready(KIND_REVISION, "a-00001",
                       "False/ExitCode5: Container \"user-container\" exited with code 5: boom");
}

static void test_deadline_keeps_the_cause(void **state)
{
    stage_service("a");
    add_pod("a-00001", CONDITION("Ready", "ContainersNotReady", "probe got 503"));
    scale_to_zero("TimedOut", "Unknown");
    stage_delete(KIND_POD, "pod");
    stage_assert_ready(KIND_REVISION, "a-00001",
                       "False/ProgressDeadlineExceeded: Initial scale was never achieved: probe "
                       "got 503");
}

static void await_room_past_the_deadline(void)
{
    stage_service("a");
    add_pod("a-00001", CONDITION("PodScheduled", "Unschedulable", "full." POD_MESSAGE_AWAITS_PODS));
    world_advance(world, 10 * DEADLINE_MS);
    stage_patch_status(KIND_DEPLOYMENT, "a-00001-deployment",
                       "status: {" CONDITION("Progressing", "ProgressDeadlineExceeded", "") "}");
    stage_assert_ready(KIND_REVISION, "a-00001", "Unknown/Unschedulable");
}

static void test_deadline_starts_anew_after_a_shortage(void **state)
{
    await_room_past_the_deadline();
    assert_int_equal(stage_restart(), 0);
    stage_delete(KIND_POD, "pod");
    world_advance(world, DEADLINE_MS - 1000);
    stage_assert_ready(KIND_REVISION, "a-00001", "Unknown/Deploying");
    world_advance(world, 2000);
    stage_assert_ready(KIND_REVISION, "a-00001", "False/ProgressDeadlineExceeded");
}

static void test_a_replaced_revision_stops_waiting_for_room(void **state)
{
    await_room_past_the_deadline();
    stage_deploy("a");
    world_advance(world, DEADLINE_MS + 1000);
    stage_assert_ready(KIND_REVISION, "a-00001", "False/ProgressDeadlineExceeded");
}

static void test_one_pod_is_not_the_initial_scale(void **state)
{
    stage_service("a");
    stage_patch_status(KIND_DEPLOYMENT, "a-00001-deployment", "status: {readyReplicas: 1}");
    add_pod("a-00001", CRASH("{exitCode: 1}"));
    stage_assert_ready(KIND_REVISION, "a-00001", "Unknown/ExitCode1");
}

static void test_stays_ready_at_zero_and_while_waking(void **state)
{
    stage_deploy("a");
    scale_to_zero("NoTraffic", "True");
    stage_assert_condition(KIND_REVISION, "a-00001", "Active", "False/NoTraffic");
    unit_assert_json(stage_field(KIND_REVISION, "a-00001", "status.actualReplicas"), "0");
    assert_int_equal(stage_restart(), 0);
    add_pod("a-00001", CONDITION("Ready", "ContainersNotReady", "probe: connection refused"));
    stage_assert_ready(KIND_SERVICE, "a", "True");
}

static void test_later_crash_keeps_the_route(void **state)
{
    stage_deploy("a");
    add_pod("a-00001", CRASH("{exitCode: 1}"));
    stage_assert_ready(KIND_SERVICE, "a", "True"); /* another pod is ready */

    scale_to_zero("NoTraffic", "True");
    stage_assert_ready(KIND_SERVICE, "a", "False/RevisionFailed");
    stage_assert_split("a", "a.default.localhost", "a-00001=100");
    unit_assert_json(stage_field(KIND_POD_AUTOSCALER, "a-00001", "spec.reachability"), "Reachable");
    stage_start("a-00001");
    stage_assert_ready(KIND_SERVICE, "a", "True");
}

static void test_log_url(void **state)
{
    stage_deploy("a");
    stage_configure("config-observability", "logging.revision-url-template",
                    "http://logs/${REVISION_UID}/x");
    const json_t *revision = world_get(world, KIND_REVISION, "a-00001");
    scoped(free_drop) char *want = xasprintf("http://logs/%s/x", obj_uid(revision));
    assert_string_equal(obj_str(revision, "status.logUrl"), want);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stage_test(test_deployment),
        stage_test(test_replicas_are_the_autoscalers),
        stage_test(test_scaling_edits_restart_no_pod),
        stage_test(test_runtime_class_follows_the_setting),
        stage_test(test_own_runtime_class_wins),
        stage_test(test_runs_images_by_digest),
        stage_test(test_registry_that_is_down),
        stage_test(test_faults_of_the_first_pod),
        stage_test(test_crash_stays_readable_without_pods),
        stage_test(test_deadline_keeps_the_cause),
        stage_test(test_deadline_starts_anew_after_a_shortage),
        stage_test(test_a_replaced_revision_stops_waiting_for_room),
        stage_test(test_one_pod_is_not_the_initial_scale),
        stage_test(test_stays_ready_at_zero_and_while_waking),
        stage_test(test_later_crash_keeps_the_route),
        stage_test(test_log_url),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
