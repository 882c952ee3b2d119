#include "cli/files/three_way.h"

#include "api/keys.h"
#include "api/object.h"
#include "api/patch.h"
#include "unit.h"

static json_t *with_spec(const char *spec)
{
    return json_pack("{s:{s:s}, s:o}", "metadata", "name", "a", "spec", unit_yaml(spec));
}

static void test_merge(void **state)
{
    static const struct {
        enum kind_id kind; /* KIND_COUNT: no schema */
        const char *last, *live, *wanted, *result;
    } rows[] = {
        {KIND_COUNT, "{a: 1, b: 2}", "{a: 1, b: 2, c: 3}", "{a: 5}", "{a: 5, c: 3}"},
        {KIND_COUNT, "{a: 1}", "{a: 9}", "{a: 1}", "{a: 1}"},
        {KIND_COUNT, "{}", "{a: 1, b: 2}", "{a: null}", "{b: 2}"},
        {KIND_COUNT, "{m: {a: 1}}", "{m: {a: 1, b: 2}}", "{m: {}}", "{m: {b: 2}}"},
        {KIND_COUNT, "{m: {a: 1}}", "{m: {a: 1, b: 2}}", "{}", "{}"},
        {KIND_COUNT, "{m: 1}", "{m: 1}", "{m: {a: 1, b: null}}", "{m: {a: 1}}"},
        {KIND_COUNT, "{l: [{name: a}]}", "{l: [{name: a, x: 1}, {name: b}]}", "{l: [{name: a}]}",
         "{l: [{name: a}]}"},
        {KIND_COUNT, NULL, "{a: 1}", "{b: 2}", "{a: 1, b: 2}"},
        {KIND_POD, "{containers: [{name: a, args: [x], tty: true}, {name: old}]}",
         "{containers: [{name: a, args: [x, z], tty: true, workingDir: /}, {name: theirs},"
         " {name: old}]}",
         "{containers: [{name: new}, {name: a, args: [x]}]}",
         "{containers: [{name: new}, {name: a, args: [x], workingDir: /}, {name: theirs}]}"},
        {KIND_CORE_SERVICE, "{ports: [{port: 53}]}", "{ports: [{port: 53, protocol: TCP}]}",
         "{ports: [{port: 53}, {port: 53, protocol: UDP}]}",
         "{ports: [{port: 53}, {port: 53, protocol: UDP}]}"},
        {KIND_DEPLOYMENT, "{}", "{replicas: 3, strategy: {type: RollingUpdate, rollingUpdate: {}}}",
         "{strategy: {type: Recreate}}", "{replicas: 3, strategy: {type: Recreate}}"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        const struct field *schema =
            rows[i].kind == KIND_COUNT ? NULL : kind_get(rows[i].kind)->schema;
        json_auto_t *last = with_spec(rows[i].last ?: "{}"), *wanted = with_spec(rows[i].wanted);
        json_auto_t *live = rows[i].last ? three_way_annotate(last) : json_incref(last);
        obj_set(live, "spec", unit_yaml(rows[i].live));
        json_auto_t *annotated = three_way_annotate(wanted);
        json_auto_t *patch = three_way_patch(schema, live, annotated);
        json_auto_t *result = patch_merge(live, patch);
        unit_assert_json(obj_get(result, "spec"), rows[i].result);

        json_auto_t *again = three_way_patch(schema, result, annotated);
        unit_assert_json(again, "{}");
    }
}

static void test_annotation(void **state)
{
    json_auto_t *manifest = with_spec("{b: 'x > 1 && z', a: 1}");
    json_auto_t *once = three_way_annotate(manifest), *twice = three_way_annotate(once);
    assert_string_equal(obj_annotation(twice, ANNOTATION_LAST_APPLIED),
                        "{\"metadata\":{\"annotations\":{},\"name\":\"a\"},"
                        "\"spec\":{\"a\":1,\"b\":\"x \\u003e 1 \\u0026\\u0026 z\"}}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_merge),
        cmocka_unit_test(test_annotation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
