#include "unit.h"

#include "api/patch.h"

/* Without `want`, the patch must fail with `code`. */
struct row {
    const char *target, *patch, *want;
    enum err_code code;
};

static void check_rows(const struct row *rows, size_t count,
                       json_t *(*apply)(const json_t *, const json_t *, struct err *))
{
    for (size_t i = 0; i < count; i++) {
        json_auto_t *target = unit_yaml(rows[i].target), *patch = unit_yaml(rows[i].patch);
        scoped(err_fini) struct err err = {0};
        json_auto_t *got = apply(target, patch, &err);
        if (err.code != rows[i].code)
            fail_msg("%s: %s", rows[i].patch, err.message ?: "accepted");
        if (rows[i].want)
            unit_assert_json(got, rows[i].want);
        unit_assert_json(target, rows[i].target);
    }
}

static json_t *merge(const json_t *target, const json_t *patch, struct err *err)
{
    return patch_merge(target, patch);
}

static void test_merge(void **state)
{
    static const struct row rows[] = {
        {"{a: 1, b: {c: 2, d: 3}}", "{a: null, b: {c: 4}}", "{b: {c: 4, d: 3}}"},
        {"{a: [1, 2]}", "{a: [3]}", "{a: [3]}"},
        {"{a: x}", "{a: {b: {c: null}}}", "{a: {b: {}}}"},
        {"{a: 1}", "[1]", "[1]"},
    };
    check_rows(rows, countof(rows), merge);
}

static void test_json(void **state)
{
    static const struct row rows[] = {
        {"{a: [1, 3]}", "[{op: add, path: /a/1, value: 2}, {op: add, path: /a/-, value: 4}]",
         "{a: [1, 2, 3, 4]}"},
        {"{a/b: {'~': 1}}", "[{op: remove, path: /a~1b/~0}]", "{a/b: {}}"},
        {"{a: {}}", "[{op: replace, path: /a/b, value: null}]", "{a: {b: null}}"},
        {"{a: [1, 2]}", "[{op: move, from: /a/0, path: /a/1}]", "{a: [2, 1]}"},
        {"{a: {b: 1}}", "[{op: copy, from: /a, path: /a/c}]", "{a: {b: 1, c: {b: 1}}}"},
        {"{a: 1}", "[{op: test, path: /a, value: 1.0}, {op: add, path: '', value: [2]}]", "[2]"},
        {"{a: 1}", "[{op: test, path: /b, value: null}]", "{a: 1}"},
        {"{a: 1}", "[{op: test, path: /a, value: 2}]", NULL, ERR_INVALID},
        {"{a: 1}", "[{op: remove, path: /b}]", NULL, ERR_INVALID},
        {"{a: 1}", "[{op: add, path: /b/c, value: 1}]", NULL, ERR_INVALID},
        {"{a: [1]}", "[{op: add, path: /a/2, value: 1}]", NULL, ERR_INVALID},
        {"{a: [1]}", "[{op: replace, path: /a/00, value: 1}]", NULL, ERR_INVALID},
        {"{a: {b: 1}}", "[{op: move, from: /a, path: /a/c}]", NULL, ERR_INVALID},
        {"{}", "[{op: add, path: a, value: 1}]", NULL, ERR_MALFORMED},
        {"{}", "[{op: add, path: /~, value: 1}]", NULL, ERR_MALFORMED},
        {"{}", "[{op: add, path: /a}]", NULL, ERR_MALFORMED},
        {"{}", "[{op: append}]", NULL, ERR_MALFORMED},
        {"{}", "{}", NULL, ERR_MALFORMED},
    };
    check_rows(rows, countof(rows), patch_json);
}

static void test_copies_are_bounded(void **state)
{
    json_auto_t *target = unit_yaml("a: [x]"), *patch = json_array();
    for (int i = 0; i < 64; i++)
        json_array_append_new(patch, unit_yaml("{op: copy, from: /a, path: /a/-}"));
    scoped(err_fini) struct err err = {0};
    assert_null(patch_json(target, patch, &err));
    assert_int_equal(err.code, ERR_TOO_LARGE);
}

static json_t *patch_pod(const json_t *target, const json_t *patch, struct err *err)
{
    return patch_strategic(kind_get(KIND_POD), target, patch, err);
}

static void test_strategic(void **state)
{
#define TWO "spec: {containers: [{name: a, image: i}, {name: b, args: [x]}]}"
    static const struct row rows[] = {
        {TWO, "spec: {containers: [{name: b, args: [z], image: j}]}",
         "spec: {containers: [{name: a, image: i}, {name: b, args: [z], image: j}]}"},
        {TWO, "spec: {containers: [{name: c, image: null}, {name: a, $patch: delete}]}",
         "spec: {containers: [{name: c}, {name: b, args: [x]}]}"},
        {TWO, "spec: {containers: [{name: c}, {$patch: replace}]}",
         "spec: {containers: [{name: c}]}"},
        {TWO,
         "spec: {$setElementOrder/containers: [{name: b}, {name: c}, {name: a}], containers: "
         "[{name: c}]}",
         "spec: {containers: [{name: b, args: [x]}, {name: c}, {name: a, image: i}]}"},
        {TWO, "spec: {$patch: replace, hostname: h}", "spec: {hostname: h}"},
        {TWO, "spec: {$patch: delete}", "{}"},
        {"spec: {containers: [{name: a, ports: [{containerPort: 1}, {containerPort: 2}]}]}",
         "spec: {containers: [{name: a, ports: [{containerPort: 2, name: p}]}]}",
         "spec: {containers: [{name: a, ports: [{containerPort: 1}, {containerPort: 2, name: "
         "p}]}]}"},
        {"spec: {volumes: [{name: v, emptyDir: {}}]}",
         "spec: {volumes: [{name: v, secret: {}, $retainKeys: [name, secret]}]}",
         "spec: {volumes: [{name: v, secret: {}}]}"},
        {"metadata: {finalizers: [a, b], labels: {k: v}}",
         "metadata: {finalizers: [b, c], $deleteFromPrimitiveList/finalizers: [a], labels: {l: w}}",
         "metadata: {finalizers: [b, c], labels: {k: v, l: w}}"},
        {TWO, "spec: {containers: [{image: j}]}", NULL, ERR_MALFORMED},
        {TWO, "spec: {$patch: what}", NULL, ERR_MALFORMED},
        {TWO, "spec: {$retainKeys: what}", NULL, ERR_MALFORMED},
        {TWO, "[]", NULL, ERR_MALFORMED},
    };
    check_rows(rows, countof(rows), patch_pod);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_merge),
        cmocka_unit_test(test_json),
        cmocka_unit_test(test_copies_are_bounded),
        cmocka_unit_test(test_strategic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
