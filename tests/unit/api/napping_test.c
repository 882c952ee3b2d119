#include "api/napping.h"

#include "unit.h"

#define WAKE "knap.dev/wake-hook: POST /wake_up"

static void test_defaults(void **state)
{
    struct napping napping;
    assert_true(napping_parse(NULL, &napping, NULL));
    assert_false(napping_enabled(&napping));
    json_auto_t *annotations = unit_yaml("{knap.dev/idle: Freeze, knap.dev/hook-timeout: 5s}");
    assert_true(napping_parse(annotations, &napping, NULL) && napping.freeze);
    assert_int_equal(napping.limit_ms, 3600 * 1000);
    assert_int_equal(napping.hook_timeout_ms, 5000);
}

static void test_faults_are_named_and_have_no_effect(void **state)
{
    static const char *const rows[][2] = {
        {"knap.dev/idle: frozen", "freeze"},
        {"knap.dev/nap-limit: '10'", "knap.dev/nap-limit"},
        {WAKE, "knap.dev/sleep-hook: is required"},
        {"{knap.dev/sleep-hook: /sleep, " WAKE "}", "must be a method and a path"},
        {"{knap.dev/sleep-hook: 'POST http://a/b', " WAKE "}", "must be a method and a path"},
        {"{knap.dev/sleep-hook: 'POST /a POST /b', " WAKE "}", "put each call on a line"},
        {"{knap.dev/sleep-hook: ' ', " WAKE "}", "from 1 to 16 calls"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *annotations = unit_yaml(rows[i][0]);
        scoped(err_fini) struct err err = {0};
        struct napping napping;
        assert_false(napping_parse(annotations, &napping, &err));
        assert_false(napping_enabled(&napping));
        unit_assert_contains(err.message, rows[i][1]);
    }
}

static void test_calls(void **state)
{
    struct slice hook = SLICE("\r\n POST \t/a?b=c\r\n\r\nPUT /d  {\"e\": 1} \n");
    struct napping_call call;
    assert_true(napping_next_call(&hook, &call));
    assert_true(slice_eq(call.method, SLICE("POST")) && slice_eq(call.target, SLICE("/a?b=c")));
    assert_int_equal(call.body.len, 0);
    assert_true(napping_next_call(&hook, &call) && slice_eq(call.body, SLICE("{\"e\": 1}")));
    assert_false(napping_next_call(&hook, &call));
}

static void test_near_misses(void **state)
{
    assert_string_equal(napping_suggest("knap.dev/wakeHook"), "knap.dev/wake-hook");
    assert_null(napping_suggest("knap.dev/idle"));
    assert_null(napping_suggest("knap.dev/model"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults),
        cmocka_unit_test(test_faults_are_named_and_have_no_effect),
        cmocka_unit_test(test_calls),
        cmocka_unit_test(test_near_misses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
