#include "unit.h"

#include "node/spec/schedule.h"

#define REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"
#define NODE_TERMS(terms) "affinity: {nodeAffinity: {" REQUIRED ": {nodeSelectorTerms: " terms "}}}"
#define POD_TERM(kind, app)           \
    "affinity: {" kind ": {" REQUIRED \
    ": [{topologyKey: zone, labelSelector: {matchLabels: {app: " app "}}}]}}"

static json_t *plan_with(const char *spec, const char *node_spec)
{
    json_t *plan =
        unit_yaml("{namespace: ns, claims: {data: uid}, template: {metadata: {labels: {app: a}}},"
                  " node: {metadata: {name: knap, labels: {zone: a, cores: '8'}},"
                  "  status: {allocatable: {cpu: '2', memory: 1Gi, pods: '10'}}}}");
    obj_set(plan, "template.spec", unit_yaml(spec));
    obj_set(plan, "node.spec", unit_yaml(node_spec ?: "{}"));
    return plan;
}

static void test_node_rules(void **state)
{
    static const char tainted[] = "taints: [{key: gpu, value: x, effect: NoSchedule}]";
    static const struct {
        const char *spec, *node, *error;
    } rows[] = {
        {"nodeSelector: {zone: a}"},
        {"nodeSelector: {zone: b}", NULL, "lacks the label zone=b"},
        {"nodeSelector: {other: ''}", NULL, "lacks the label other="},
        {"nodeName: elsewhere", NULL, "not \"elsewhere\""},
        {NODE_TERMS("[{matchExpressions: [{key: zone, operator: In, values: [b]}]},"
                    " {matchExpressions: [{key: cores, operator: Gt, values: ['4']}]}]")},
        {NODE_TERMS("[{matchFields: [{key: metadata.name, operator: NotIn, values: [knap]}]}]"),
         NULL, "node affinity"},
        {NODE_TERMS("[{}]"), NULL, "node affinity"},
        {"{}", tainted, "untolerated taint {gpu: x}"},
        {"tolerations: [{key: gpu, value: y}]", tainted, "untolerated"},
        {"tolerations: [{key: gpu, value: x, effect: NoExecute}]", tainted, "untolerated"},
        {"tolerations: [{key: gpu, value: x}]", tainted},
        {"tolerations: [{operator: Exists}]", tainted},
        {"{}", "taints: [{key: gpu, effect: PreferNoSchedule}]"},
        {"{}", "unschedulable: true", "were unschedulable"},
        {"topologySpreadConstraints: [{topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]", NULL,
         "missing required label rack"},
        {"volumes: [{persistentVolumeClaim: {claimName: data}}]"},
        {"volumes: [{persistentVolumeClaim: {claimName: x}}]", NULL, "\"x\" not found"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *plan = plan_with(rows[i].spec, rows[i].node);
        scoped(err_fini) struct err err = {0};
        if (schedule_suits_node(plan, &err) != !rows[i].error)
            fail_msg("%s: %s", rows[i].spec, err.message ?: "scheduled");
        if (rows[i].error)
            unit_assert_contains(err.message, rows[i].error);
    }
}

static void test_requests(void **state)
{
    json_auto_t *spec =
        unit_yaml("{initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 100m}}},"
                  "                  {resources: {requests: {cpu: '1', memory: '1'}}}],"
                  " containers: [{resources: {limits: {cpu: 200m, memory: '5'}}},"
                  "              {resources: {requests: {memory: '2'}, limits: {memory: '9'}}}]}");
    json_auto_t *requests = schedule_requests(spec);
    unit_assert_json(requests, "{cpu: 1100, memory: 7000, pods: 1000}");
}

static void test_oversize_never_fits(void **state)
{
    json_auto_t *plan = plan_with("{}", NULL);
    json_auto_t *most = unit_yaml("{cpu: 1500}");
    json_auto_t *device = unit_yaml("{nvidia.com/gpu: 1000}");
    scoped(err_fini) struct err err = {0};

    assert_true(schedule_fits(plan, most, &err));
    assert_false(schedule_fits(plan, device, &err));
    assert_int_equal(err.code, ERR_INVALID);
    unit_assert_contains(err.message, "Insufficient nvidia.com/gpu");
    unit_assert_contains(err.message, "no CDI spec");
}

static void test_containers_that_run_together_share_no_device(void **state)
{
    json_auto_t *spec =
        unit_yaml("{initContainers: [{restartPolicy: Always, resources: {limits: {a.io/gpu: 1}}},"
                  "                  {resources: {limits: {a.io/gpu: 2}}}],"
                  " containers: [{resources: {limits: {a.io/gpu: 1, b.io/nic: 1}}}, {},"
                  "              {resources: {limits: {a.io/gpu: 1}}}]}");
    json_auto_t *devices = unit_yaml("[a.io/gpu=0, a.io/gpu=3, b.io/nic=x, a.io/gpu=5]");
    static const char *const wanted[] = {"[a.io/gpu=0]", "[a.io/gpu=3, a.io/gpu=5]",
                                         "[a.io/gpu=3, b.io/nic=x]", "[]", "[a.io/gpu=5]"};
    for (size_t i = 0; i < countof(wanted); i++) {
        json_auto_t *own = schedule_container_devices(spec, i, devices);
        unit_assert_json(own, wanted[i]);
    }
}

static void test_neighbours(void **state)
{
    static const struct {
        const char *spec, *running;
        bool ok;
    } rows[] = {
        {POD_TERM("podAntiAffinity", "a"), NULL, true},
        {POD_TERM("podAntiAffinity", "a"), "{}", false},
        {POD_TERM("podAntiAffinity", "b"), "{}", true},
        {"{}", POD_TERM("podAntiAffinity", "a"), false},
        {POD_TERM("podAffinity", "a"), NULL, true},
        {POD_TERM("podAffinity", "b"), "{}", false},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *plan = plan_with(rows[i].spec, NULL);
        json_auto_t *running = json_array();
        if (rows[i].running)
            json_array_append_new(running, plan_with(rows[i].running, NULL));
        scoped(err_fini) struct err err = {0};
        if (schedule_suits_neighbours(plan, running, &err) != rows[i].ok)
            fail_msg("row %zu: %s", i, err.message ?: "scheduled");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_node_rules),
        cmocka_unit_test(test_requests),
        cmocka_unit_test(test_oversize_never_fits),
        cmocka_unit_test(test_containers_that_run_together_share_no_device),
        cmocka_unit_test(test_neighbours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
