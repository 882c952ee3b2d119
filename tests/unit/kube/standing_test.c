#include "unit.h"

#include "base/text.h"
#include "kube/pods/standing.h"

#define PORT "ports: [{name: user-port, containerPort: 8080}]"
#define TCP PORT ", readinessProbe: {tcpSocket: {port: 8080}}"
#define EXEC PORT ", readinessProbe: {exec: {command: [ok]}}"
#define STARTING "{type: Initialized, status: 'True'}"
#define READY STARTING ", {type: Ready, status: 'True'}"
#define RUNS "state: {running: {}}"

static json_t *pod_of(const char *container, const char *conditions, const char *status)
{
    scoped(free_drop) char *text =
        xasprintf("{spec: {containers: [{name: a, %s}]},"
                  " status: {conditions: [%s], containerStatuses: [{name: a, %s}]}}",
                  container, conditions, status);
    return unit_yaml(text);
}

static void test_probes_stand_in_only_for_what_they_prove(void **state)
{
    static const struct {
        const char *name, *container, *conditions, *status;
        int probes; /* -1: the kubelet must speak first */
    } rows[] = {
        {"ready", TCP, READY, RUNS ", ready: true", 0},
        {"running", TCP, STARTING, RUNS, 1},
        {"being created", TCP, STARTING, "state: {waiting: {reason: ContainerCreating}}", 1},
        {"backing off", TCP, STARTING, "state: {waiting: {reason: CrashLoopBackOff}}", -1},
        {"ended", TCP, STARTING, "state: {terminated: {exitCode: 1}}", -1},
        {"before its init containers", TCP, "", RUNS, -1},
        {"on a lost node", TCP, STARTING ", {type: ContainersReady, status: 'True'}", RUNS, -1},
        {"before its startup probe", TCP ", startupProbe: {}", STARTING, RUNS, -1},
        {"after it", TCP ", startupProbe: {}", STARTING, RUNS ", started: true", 1},
        {"a command", EXEC, STARTING, RUNS, -1},
        {"a command says nothing of the port", EXEC, READY, RUNS ", ready: true", 1},
        {"another port", PORT ", readinessProbe: {httpGet: {port: 9000}}", STARTING, RUNS, 2},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *pod = pod_of(rows[i].container, rows[i].conditions, rows[i].status);
        json_auto_t *probes = standing_probes(pod);
        int got = probes ? (int)json_array_size(probes) : -1;
        if (got != rows[i].probes)
            fail_msg("%s: %d", rows[i].name, got);
    }
}

static void test_only_a_lasting_failure_answers_requests(void **state)
{
    static const struct {
        const char *status, *reason;
    } rows[] = {
        {"state: {terminated: {exitCode: 3}}", NULL},
        {"restartCount: 1, " RUNS ", lastState: {terminated: {exitCode: 3}}", NULL},
        {"state: {waiting: {reason: ErrImagePull}}", NULL},
        {"restartCount: 1, state: {terminated: {exitCode: 3, message: secret}}",
         "CrashLoopBackOff"},
        {"state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 3}}",
         "CrashLoopBackOff"},
        {"state: {waiting: {reason: ImagePullBackOff, message: secret}}", "ImagePullBackOff"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *pod = pod_of(TCP, STARTING, rows[i].status);
        const char *reason = NULL;
        scoped(free_drop) char *message = NULL;
        bool failed = standing_failure(pod, &reason, &message);
        if (!text_eq(reason, rows[i].reason) || (failed && strstr(message, "secret")))
            fail_msg("%s: %s", rows[i].status, message ?: "no failure");
    }
}

static void test_a_pod_awaits_only_the_device_that_is_short(void **state)
{
    static const struct {
        const char *cause, *device;
    } rows[] = {
        {"1 Insufficient nvidia.com/gpu.", "nvidia.com/gpu"},
        {"1 Insufficient cpu.", NULL},
        {"1 node(s) had untolerated taint {nvidia.com/gpu: }.", NULL},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *condition =
            xasprintf("{type: PodScheduled, status: 'False', message: '%s'}", rows[i].cause);
        json_auto_t *pod =
            pod_of("resources: {limits: {cpu: 1, nvidia.com/gpu: '2'}}", condition, "");
        assert_int_equal(standing_devices(pod, "nvidia.com/gpu"), 2);
        if (!text_eq(standing_awaited_device(pod), rows[i].device))
            fail_msg("%s", rows[i].cause);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_probes_stand_in_only_for_what_they_prove),
        cmocka_unit_test(test_only_a_lasting_failure_answers_requests),
        cmocka_unit_test(test_a_pod_awaits_only_the_device_that_is_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
