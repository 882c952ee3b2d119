#include "cli/documents.h"

#include "unit.h"

static void test_forms(void **state)
{
    static const struct {
        const char *text, *want;
    } rows[] = {
        {"a: 1\r\n---\r\n# none\r\n---\r\nb: 2", "[{a: 1}, {b: 2}]"},
        {"\xef\xbb\xbf {\n\t\"a\": \"\\ud83d\\ude00\"}{\"b\": 2}\n",
         "[{a: \xf0\x9f\x98\x80}, {b: 2}]"},
        {"{a: 1}\n---\n{b: 2}", "[{a: 1}, {b: 2}]"},
        {"", "[]"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        json_auto_t *got = documents_parse(slice_of(rows[i].text), &err);
        if (err.code)
            fail_msg("row %zu: %s", i, err.message);
        unit_assert_json(got, rows[i].want);
    }
}

static void test_errors_name_the_cause(void **state)
{
    static const struct {
        const char *text, *message;
    } rows[] = {
        {"```yaml\na: 1\n```", "line 1 is a Markdown fence"},
        {"a:\n  b:\n  \tc: 1", "line 3 is indented with a tab"},
        {"a:\xc2\xa0x\nb: 1", "line 1 has a no-break space"},
        {"{\"a\": 1}\n{\n  // note\n  \"b\": 1\n}", "invalid JSON at line 3"},
        {"{a: 1", "invalid YAML"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        assert_null(documents_parse(slice_of(rows[i].text), &err));
        unit_assert_contains(err.message, rows[i].message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forms),
        cmocka_unit_test(test_errors_name_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
