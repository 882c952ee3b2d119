#include "unit.h"

#include "api/object.h"
#include "api/schema.h"
#include "api/table.h"

static void test_lookups(void **state)
{
    for (enum kind_id id = 0; id < KIND_COUNT; id++) {
        const struct kind *kind = kind_get(id);
        json_auto_t *object = obj_new(id, "ns", "a");
        assert_ptr_equal(kind_of(object), kind);
        assert_ptr_equal(kind_find_resource(kind->group, kind->version, kind->plural), kind);
        assert_int_equal(schema_find(kind->schema, "status") != NULL, kind->has_status);
        assert_true(kind->short_names && kind->categories && kind->selectable);

        json_auto_t *columns = table_columns(kind), *cells = table_cells(kind, object, 0);
        assert_int_equal(json_array_size(cells), json_array_size(columns));
    }
    assert_int_equal(kind_find_typed("Service")->id, KIND_CORE_SERVICE);
    assert_int_equal(kind_find_typed("services.serving.knative.dev")->id, KIND_SERVICE);
    assert_int_equal(kind_find_typed("ksvc")->id, KIND_SERVICE);
    assert_null(kind_find_typed("pods.apps"));
    assert_null(kind_find("v2", "Pod"));
}

static void test_openapi(void **state)
{
#define CONTAINERS "properties.spec.properties.containers"
    json_auto_t *pod = schema_openapi(kind_get(KIND_POD)->schema);
    json_auto_t *revision = schema_openapi(kind_get(KIND_REVISION)->schema);
    assert_string_equal(obj_str(pod, CONTAINERS ".x-kubernetes-patch-merge-key"), "name");
    assert_non_null(obj_get(pod, CONTAINERS ".items.properties.lifecycle"));
    assert_null(obj_get(revision, CONTAINERS ".items.properties.lifecycle"));
    unit_assert_json(
        obj_get(revision, "properties.spec.properties.nodeSelector"),
        "{type: object, additionalProperties: {type: string}, description: 'Labels that the Node "
        "must have. The feature flag is kubernetes.podspec-nodeselector.'}");
}

static void assert_described(const struct field *fields)
{
    for (const struct field *field = fields; field && field->name; field++) {
        if (!field->description && !(field->flags & FIELD_INLINE))
            fail_msg("%s has no description", field->name);
        assert_described(field->fields);
    }
}

static void test_descriptions(void **state)
{
    for (enum kind_id id = KIND_SERVICE; id <= KIND_DOMAIN_MAPPING; id++) {
        assert_non_null(kind_get(id)->description);
        assert_described(kind_get(id)->schema);
    }
}

static void test_cells(void **state)
{
    static const struct {
        enum kind_id kind;
        const char *object, *want;
    } rows[] = {
        {KIND_SERVICE,
         "status: {url: u, latestCreatedRevisionName: r, conditions: [{type: Ready, status: "
         "'False', reason: Why}]}",
         "[a, u, r, null, 'False', Why]"},
        {KIND_REVISION,
         "{metadata: {labels: {serving.knative.dev/configuration: c}}, status: {actualReplicas: "
         "0}}",
         "[a, c, null, null, null, 0, null]"},
        {KIND_POD,
         "{spec: {containers: [{}, {}]}, status: {podIP: ip, containerStatuses: [{ready: true}, "
         "{restartCount: 2, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: "
         "{finishedAt: '1970-01-01T00:00:40Z'}}}]}}",
         "[a, 1/2, CrashLoopBackOff, 2 (5s ago), 45s, ip, <none>, <none>, <none>]"},
        {KIND_POD, "status: {initContainerStatuses: [{state: {terminated: {exitCode: 0}}}, {}]}",
         "[a, 0/0, 'Init:1/2', '0', 45s, <none>, <none>, <none>, <none>]"},
        {KIND_CORE_SERVICE,
         "{spec: {type: LoadBalancer, ports: [{port: 80, nodePort: 81}], selector: {k: v}}, "
         "status: {loadBalancer: {ingress: [{ip: ip}]}}}",
         "[a, LoadBalancer, <none>, ip, '80:81/TCP', 45s, k=v]"},
        {KIND_ENDPOINTS,
         "subsets: [{addresses: [{ip: p}, {ip: q}], ports: [{port: 1}, {port: 2}]}]",
         "[a, 'p:1,q:1,p:2 + 1 more...', 45s]"},
        {KIND_PERSISTENT_VOLUME_CLAIM, "spec: {accessModes: [ReadWriteOnce, ReadOnlyMany]}",
         "[a, Pending, '', '', 'RWO,ROX', '', 45s]"},
        {KIND_HORIZONTAL_POD_AUTOSCALER,
         "spec: {scaleTargetRef: {kind: D, name: d}, maxReplicas: 3, metrics: [{resource: {name: "
         "cpu, target: {averageUtilization: 80}}}]}",
         "[a, D/d, 'cpu: <unknown>/80%', 0, 3, 0, 45s]"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *object = unit_yaml(rows[i].object);
        obj_set_str(object, "metadata.name", "a");
        obj_set_str(object, "metadata.creationTimestamp", "1970-01-01T00:00:00Z");
        json_auto_t *cells = table_cells(kind_get(rows[i].kind), object, 45000);
        unit_assert_json(cells, rows[i].want);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lookups),
        cmocka_unit_test(test_openapi),
        cmocka_unit_test(test_descriptions),
        cmocka_unit_test(test_cells),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
