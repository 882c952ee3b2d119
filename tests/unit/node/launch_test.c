#include "unit.h"

#include <signal.h>

#include "base/text.h"
#include "node/spec/env.h"
#include "node/spec/launch.h"
#include "node/spec/support.h"

static const struct pod_identity pod = {"web-abc", "uid-1", "10.0.0.5", "10.0.0.1"};

/* A plan with a Secret `s` and a ConfigMap `c`, around this pod spec. */
static json_t *plan_with(const char *spec)
{
    json_t *plan = unit_yaml(
        "{namespace: ns, template: {metadata: {labels: {b: 'x\"y', a.b/c: '1'}}},"
        " secrets: {s: {kind: Secret, data: {k: c2VjcmV0, nul: AA==}}},"
        " configMaps: {c: {kind: ConfigMap, data: {k: v, j: w}, binaryData: {bin: AAE=}}},"
        " claims: {data: claim-uid},"
        " node: {metadata: {name: knap}, status: {allocatable: {memory: 2Gi}}}}");
    obj_set(plan, "template.spec", unit_yaml(spec));
    return plan;
}

static void test_expansion(void **state)
{
    static const struct {
        const char *text, *want;
    } rows[] = {
        {"$(A)", "1"},         {"x$(A)$(A)y", "x11y"}, {"$(B)", "$(B)"}, {"$$(A)", "$(A)"},
        {"$$$(A)", "$1"},      {"$A", "$A"},           {"$(A", "$(A"},   {"$", "$"},
        {"$(NESTED)", "$(A)"}, {"$()", "$()"},         {"", ""},
    };
    json_auto_t *env = unit_yaml("{A: '1', NESTED: $(A)}");
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(buf_fini) struct buf got = {0};
        scoped(err_fini) struct err err = {0};
        if (!env_expand(env, rows[i].text, &got, &err) || !text_eq(got.data, rows[i].want))
            fail_msg("\"%s\" gave \"%s\"", rows[i].text, buf_slice(&got).data);
    }
}

static void test_environment(void **state)
{
    static const struct {
        const char *container, *want, *error;
    } rows[] = {
        {"env: [{name: A, value: $(B)}, {name: B, value: b}, {name: C, value: $(B)}]",
         "{A: $(B), B: b, C: b}"},
        {"{envFrom: [{prefix: P_, configMapRef: {name: c}}], env: [{name: P_j, value: $(P_k)!}]}",
         "{P_k: v, P_j: v!}"},
        {"env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]", "{A: secret}"},
        {"env: [{name: A, valueFrom: {secretKeyRef: {name: x, key: k, optional: true}}}]", "{}"},
        {"env: [{name: A, valueFrom: {secretKeyRef: {name: x, key: k}}}]", NULL,
         "secret \"x\" not found"},
        {"envFrom: [{configMapRef: {name: x}}]", NULL, "configmap \"x\" not found"},
        {"env: [{name: A, valueFrom: {configMapKeyRef: {name: c, key: z}}}]", NULL,
         "couldn't find key z in ConfigMap ns/c"},
        {"envFrom: [{secretRef: {name: s}}]", NULL, "nul holds a NUL byte"},
        {"env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]", "{A: 10.0.0.5}"},
        {"env: [{name: A, valueFrom: {fieldRef: {fieldPath: \"metadata.labels['a.b/c']\"}}}]",
         "{A: '1'}"},
        {"env: [{name: A, valueFrom: {fieldRef: {fieldPath: 'metadata.labels['}}}]", NULL,
         "unsupported fieldPath"},
        {"{resources: {limits: {cpu: 250m}},"
         " env: [{name: A, valueFrom: {resourceFieldRef: {resource: requests.cpu}}},"
         "  {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}},"
         "  {name: C, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}]}",
         "{A: '1', B: '250', C: '2048'}"},
    };
    json_auto_t *plan = plan_with("{}");
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        json_auto_t *container = unit_yaml(rows[i].container);
        json_auto_t *env = env_resolve(plan, &pod, container, &err);
        if (rows[i].error)
            unit_assert_contains(err.message, rows[i].error);
        else
            unit_assert_json(env, rows[i].want);
    }
}

static void test_doubling_variables_are_bounded(void **state)
{
    json_auto_t *plan = plan_with("{}");
    json_auto_t *container = unit_yaml("env: [{name: A, value: xx}]");
    for (int i = 0; i < 64; i++)
        json_array_append_new(obj_get(container, "env"), unit_yaml("{name: A, value: $(A)$(A)}"));
    scoped(err_fini) struct err err = {0};
    assert_null(env_resolve(plan, &pod, container, &err));
    assert_int_equal(err.code, ERR_TOO_LARGE);
}

static char *join(const char *const *list)
{
    struct buf text = {0};
    for (; list && *list; list++)
        buf_printf(&text, "%s%s", text.len ? " " : "", *list);
    return buf_take(&text);
}

static void test_command_and_user(void **state)
{
    static const struct {
        const char *spec, *args, *user, *group;
    } rows[] = {
        {"containers: [{}]", "/entry $(A)", "app", "staff"},
        {"containers: [{args: [$(A)]}]", "/entry 1", "app", "staff"},
        {"containers: [{command: [sh]}]", "sh", "app", "staff"},
        {"{securityContext: {runAsUser: 5, runAsGroup: 6},"
         " containers: [{command: [sh], args: [x], securityContext: {runAsUser: 0}}]}",
         "sh x", "0", "6"},
        {"containers: [{securityContext: {runAsUser: 7}}]", "/entry $(A)", "7", NULL},
    };
    json_auto_t *config = unit_yaml("{entry: [/entry], cmd: [$(A)], env: [A=0, B=2, broken]}");
    json_auto_t *env = unit_yaml("{A: '1'}");
    const struct image image = {.entrypoint = obj_get(config, "entry"),
                                .cmd = obj_get(config, "cmd"),
                                .env = obj_get(config, "env"),
                                .user = "app:staff"};
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *spec = unit_yaml(rows[i].spec);
        scoped(err_fini) struct err err = {0};
        scoped(container_launch_fini) struct container_launch launch = {0};
        assert_true(
            container_launch_build(&launch, spec, spec_container(spec, 0), env, &image, &err));
        scoped(free_drop) char *args = join(launch.spec.args);
        scoped(free_drop) char *variables = join(launch.spec.env);
        if (!text_eq(args, rows[i].args) || !text_eq(launch.spec.user, rows[i].user) ||
            !text_eq(launch.spec.group, rows[i].group))
            fail_msg("%s: \"%s\" as %s", rows[i].spec, args, launch.spec.user);
        assert_string_equal(variables, "B=2 A=1");
    }
}

static void test_stop_signal(void **state)
{
    assert_int_equal(launch_stop_signal(NULL), SIGTERM);
    assert_int_equal(launch_stop_signal("SIGQUIT"), SIGQUIT);
    assert_int_equal(launch_stop_signal("winch"), SIGWINCH);
    assert_int_equal(launch_stop_signal("2"), SIGINT);
    assert_int_equal(launch_stop_signal("SIGRTMIN+3"), SIGRTMIN + 3);
    assert_int_equal(launch_stop_signal("SIGNOTHING"), SIGTERM);
}

static void test_files(void **state)
{
    static const struct {
        const char *volume, *want, *error;
    } rows[] = {
        {"configMap: {name: c, defaultMode: 0400}", "k:400:1 j:400:1 bin:400:2 "},
        {"secret: {secretName: s, items: [{key: k, path: a/b, mode: 0440}]}", "a/b:440:6 "},
        {"secret: {secretName: x, optional: true}", ""},
        {"{name: v, secret: {secretName: x}}", NULL, "volume \"v\": secret \"x\" not found"},
        {"{name: v, configMap: {name: c, items: [{key: z, path: z}]}}", NULL, "find key z"},
        {"projected: {sources: [{configMap: {name: c, items: [{key: k, path: same}]}},"
         " {secret: {name: s, items: [{key: k, path: same}]}},"
         " {downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}]}",
         "same:644:6 labels:644:18 "},
    };
    json_auto_t *plan = plan_with("{}");
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *volume = unit_yaml(rows[i].volume);
        scoped(err_fini) struct err err = {0};
        scoped(files_fini) struct files files = {0};
        scoped(buf_fini) struct buf got = {0};
        files_build(&(struct files_context){plan, &pod}, volume, &files, &err);
        for (size_t n = 0; n < files.count; n++)
            buf_printf(&got, "%s:%o:%zu ", files.items[n].path, files.items[n].mode,
                       files.items[n].data.len);
        if (rows[i].error)
            unit_assert_contains(err.message, rows[i].error);
        else
            assert_string_equal(err.message ?: buf_slice(&got).data, rows[i].want);
    }
}

static void test_resolver_settings(void **state)
{
    static const struct {
        const char *spec, *want;
    } rows[] = {
        {"{}", "nameserver 10.0.0.1\nsearch ns.svc.cluster.local svc.cluster.local cluster.local "
               "lan\noptions ndots:5\n"},
        {"dnsPolicy: Default", "nameserver 10.0.0.1\nsearch lan\n"},
        {"{dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.1], searches: [\"a\\nb\"],"
         " options: [{name: ndots, value: '2'}, {name: edns0}]}}",
         "nameserver 192.0.2.1\nsearch a\noptions ndots:2 edns0\n"},
    };
    json_auto_t *search = unit_yaml("[lan]");
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *plan = plan_with(rows[i].spec);
        scoped(err_fini) struct err err = {0};
        scoped(sandbox_launch_fini) struct sandbox_launch launch = {0};
        assert_true(
            sandbox_launch_build(&launch, &(struct files_context){plan, &pod}, search, &err));
        assert_string_equal(launch.spec.resolv_conf, rows[i].want);
    }
}

static void test_unsupported_fields_are_named(void **state)
{
    static const struct {
        const char *spec, *error, *warning;
    } rows[] = {
        {"{hostNetwork: false, containers: [{ports: [{hostPort: 0}], securityContext: {}}]}"},
        {"{hostPID: true, hostIPC: true}", "of its own; spec.hostIPC is not supported"},
        {"containers: [{}, {ports: [{}, {hostPort: 80}]}]", "spec.containers[1].ports[1].hostPort"},
        {"initContainers: [{securityContext: {seccompProfile: {type: Localhost}}}]",
         "spec.initContainers[0].securityContext.seccompProfile.type"},
        {"containers: [{livenessProbe: {httpGet: {host: example.test}}}]", "httpGet.host"},
        {"containers: [{readinessProbe: {tcpSocket: {host: 127.0.0.1}}}]"},
        {"volumes: [{name: a, csi: {}}]", "spec.volumes[0].csi"},
        {"priorityClassName: high", NULL, "spec.priorityClassName has no effect"},
        {"volumes: [{emptyDir: {sizeLimit: 1Gi}}]", NULL, "emptyDir.sizeLimit"},
        {"volumes: [{emptyDir: {sizeLimit: 1Gi, medium: Memory}}]"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *spec = unit_yaml(rows[i].spec);
        json_auto_t *warnings = json_array();
        scoped(err_fini) struct err err = {0};
        if (support_check(spec, 0, warnings, &err) != !rows[i].error ||
            json_array_size(warnings) != (rows[i].warning != NULL))
            fail_msg("%s: %s", rows[i].spec, err.message ?: "accepted");
        if (rows[i].error)
            unit_assert_contains(err.message, rows[i].error);
        if (rows[i].warning)
            unit_assert_contains(json_string_value(json_array_get(warnings, 0)), rows[i].warning);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_expansion),
        cmocka_unit_test(test_environment),
        cmocka_unit_test(test_doubling_variables_are_bounded),
        cmocka_unit_test(test_command_and_user),
        cmocka_unit_test(test_stop_signal),
        cmocka_unit_test(test_files),
        cmocka_unit_test(test_resolver_settings),
        cmocka_unit_test(test_unsupported_fields_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
