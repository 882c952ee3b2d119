#include "unit.h"

#include "api/config.h"
#include "api/runtime_class.h"
#include "base/text.h"

#define EXAMPLE "{kata: {}, gvisor: {selector: {a: x}}, '': {selector: {plain: 'yes'}}}"

static void test_choice(void **state)
{
    static const char *const rows[][3] = {
        {"", "{}", "(none)"},
        {"# nothing", "{}", "(none)"},
        {"kata:", "null", "kata"},
        {EXAMPLE, "{a: other}", "kata"},
        {EXAMPLE, "{a: x, b: z}", "gvisor"},
        {EXAMPLE, "{plain: 'yes'}", "(none)"},
        {EXAMPLE, "{plain: 'yes', a: x}", "(none)"},
        {"{c: {}, a.b: {}, b: {}}", "{}", "a.b"},
        {"{a: {selector: {k: v}}, b: {selector: {k: v, x.io/l: w}}}", "{k: v, x.io/l: w}", "b"},
        {"a: {selector: {k: v, l: w}}", "{k: v}", "(none)"},
        {"a: {selector: {k: true, l: 2}}", "{k: 'true', l: '2'}", "a"},
        {"a: {selector: {k: ''}}", "{}", "(none)"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *data = json_pack("{s:s}", RUNTIME_CLASS_KEY, rows[i][0]);
        json_auto_t *labels = unit_yaml(rows[i][1]);
        scoped(err_fini) struct err err = {0};
        json_auto_t *classes = runtime_classes_read(data, &err);
        const char *got = classes ? runtime_class_for(classes, labels) ?: "(none)" : err.message;
        if (!text_eq(got, rows[i][2]))
            fail_msg("%s for %s: %s", rows[i][0], rows[i][1], got);
    }
}

static void test_bad_values_are_refused(void **state)
{
    static const char *const rows[][2] = {
        {"gvisor", "must be a YAML mapping"},
        {"{", "line"},
        {"gVisor: {}", "class \"gVisor\": "},
        {"a: b", "class \"a\": must be {} or"},
        {"a: {selector: [k]}", "class \"a\": must be {} or"},
        {"a: {selector: {'k k': v}}", "label \"k k\": "},
        {"a: {selector: {k: 'v v'}}", "label \"k\": "},
        {"a: {selector: {matchLabels: {k: v}}}", "must be a quoted string"},
    };
    scoped(config_fini) struct config config;
    config_init(&config);
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *data = json_pack("{s:s}", RUNTIME_CLASS_KEY, rows[i][0]);
        scoped(err_fini) struct err err = {0};
        if (config_apply(&config, "config-deployment", data, &err))
            fail_msg("%s: accepted", rows[i][0]);
        assert_string_equal(err.causes[0].path, RUNTIME_CLASS_KEY);
        unit_assert_contains(err.causes[0].message, rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_choice),
        cmocka_unit_test(test_bad_values_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
