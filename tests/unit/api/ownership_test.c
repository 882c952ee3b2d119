/* What test_parity.py cannot show: custom kinds, and input that no client would send. */
#include "api/ownership.h"

#include "api/fieldset.h"
#include "api/object.h"
#include "base/text.h"
#include "base/yaml.h"
#include "unit.h"

static json_t *parse(const char *text)
{
    scoped(err_fini) struct err err = {0};
    json_t *value = yaml_parse_one(slice_of(text), &err);
    if (!value)
        fail_msg("%s: %s", text, err.message);
    return value;
}

/* Replaces *live, unless there is a conflict. */
static bool apply(enum kind_id id, json_t **live, const char *name, const char *text)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *manifest = parse(text);
    const struct author author = {.name = name, .manifest = manifest};
    json_auto_t *next = ownership_merge(kind_get(id), *live, &author);
    const struct ownership_write write = {kind_get(id), &author, *live, next, next, NULL, 0};
    if (!ownership_record(&write, &err))
        return false;
    json_decref(*live);
    *live = take(next);
    return true;
}

static void test_two_applies(void **state)
{
    (void)state;
    static const struct {
        enum kind_id kind;
        const char *live, *first, *manager, *second, *spec; /* a NULL spec: a conflict */
    } rows[] = {
        /* A custom kind's lists are atoms, and a built-in kind's are not. */
        {KIND_REVISION, "{}", "spec: {containers: [{name: a}]}", "bob",
         "spec: {containers: [{name: b}]}", NULL},
        {KIND_POD, "{}", "spec: {containers: [{name: a}]}", "bob",
         "spec: {containers: [{name: b}]}", "containers: [{name: a}, {name: b}]"},
        /* Items that cannot be told apart are kept, and owned together. */
        {KIND_POD, "{}", "spec: {volumes: [{name: a}, {name: a}, {}]}", "bob",
         "spec: {volumes: [{name: b}]}", NULL},
        {KIND_POD, "{}", "spec: {volumes: [{name: a}, {name: a}]}", "ann",
         "spec: {volumes: [{name: b}]}", "volumes: [{name: b}]"},
        /* A template leaves an empty key behind. */
        {KIND_POD, "{}", "spec: {volumes: [{name: a}]}", "bob", "spec: {volumes: null}",
         "volumes: [{name: a}]"},
        /* A struct goes with its defaults, and a list keeps what nobody owns. */
        {KIND_POD, "spec: {securityContext: {runAsGroup: 1}, volumes: [{name: own}]}",
         "spec: {securityContext: {runAsUser: 1}, volumes: [{name: a}]}", "ann", "{}",
         "volumes: [{name: own}]"},
        /* Free content is divided by its keys. */
        {KIND_KNATIVE_SERVING, "{}", "spec: {config: {a: {x: 1}}}", "bob",
         "spec: {config: {a: {z: 2}}}", "config: {a: {x: 1, z: 2}}"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *live = parse(rows[i].live);
        json_auto_t *wanted = rows[i].spec ? parse(rows[i].spec) : NULL;
        assert_true(apply(rows[i].kind, &live, "ann", rows[i].first));
        bool ok = apply(rows[i].kind, &live, rows[i].manager, rows[i].second);
        if (!obj_equal(ok ? obj_get(live, "spec") : NULL, wanted))
            fail_msg("row %zu: %s", i, ok ? obj_dump(obj_get(live, "spec")) : "a conflict");
    }
}

static void test_bad_field_sets(void **state)
{
    (void)state;
    static const char *const rows[] = {"[]", "{'': {}}", "{f: {}}", "{'x:a': {}}", "{'f:a': 1}"};
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *fields = parse(rows[i]), *set = fieldset_decode(fields);
        if (set)
            fail_msg("%s was accepted", rows[i]);
    }
}

/* The record lies deeper in an object than what it describes, and must still be readable. */
static void test_deep_content(void **state)
{
    (void)state;
    json_t *content = json_object();
    for (int i = 0; i < 2000; i++)
        content = json_pack("{s:o}", "a", content);
    json_auto_t *object = json_pack("{s:{s:o}}", "spec", "ingress", content);
    json_auto_t *set =
        fieldset_of(shape_of_kind(kind_get(KIND_KNATIVE_SERVING)), object, FIELDSET_ALL);
    json_auto_t *fields = fieldset_encode(set), *again = fieldset_decode(fields);
    assert_true(json_equal(set, again));
}

static void test_many_conflicts(void **state)
{
    (void)state;
    scoped(buf_fini) struct buf key = {0};
    buf_printf(&key, "spec.ingress.%0100000d", 0);
    json_auto_t *first = json_object(), *second = json_object();
    for (int i = 0; i < 500; i++) {
        json_auto_t *name = json_sprintf("k%d", i);
        json_object_set_new(obj_ensure(first, key.data), json_string_value(name), json_true());
        json_object_set_new(obj_ensure(second, key.data), json_string_value(name), json_false());
    }
    const struct kind *kind = kind_get(KIND_KNATIVE_SERVING);
    const struct author ann = {.name = "ann"}, bob = {.name = "bob", .manifest = second};
    scoped(err_fini) struct err err = {0};
    assert_true(
        ownership_record(&(struct ownership_write){kind, &ann, NULL, first, first, NULL, 0}, &err));
    assert_false(ownership_record(
        &(struct ownership_write){kind, &bob, first, second, second, NULL, 0}, &err));
    assert_true(text_has_prefix(err.message, "Apply failed with 500 conflicts"));
    assert_int_equal(err.cause_count, 100);
    assert_in_range(strlen(err.message), 0, 200000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_two_applies),
        cmocka_unit_test(test_bad_field_sets),
        cmocka_unit_test(test_deep_content),
        cmocka_unit_test(test_many_conflicts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
