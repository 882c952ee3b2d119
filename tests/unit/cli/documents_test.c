#include "cli/files/documents.h"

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
        {"a: 1\r---\r\xef\xbb\xbf"
         "b: 2",
         "[{a: 1}, {b: 2}]"},
        {"", "[]"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        json_auto_t *got = documents_parse(slice_of(rows[i].text), NULL, &err);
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
        {"// note\n{\n\"a\": 1}", "line 1 is a // comment"},
        {"a: 1\r\nb: caf\xe9", "line 2 is not UTF-8"},
        {"a: 1\nb: {{ .Values.b }}", "line 2 is a template"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        assert_null(documents_parse(slice_of(rows[i].text), NULL, &err));
        unit_assert_contains(err.message, rows[i].message);
    }
}

static void test_utf16(void **state)
{
    static const struct slice rows[] = {
        SLICE_INIT("\xff\xfe[\0\xe9\0\x3d\xd8\x00\xde]\0"),
        SLICE_INIT("\xfe\xff\0[\0\xe9\xd8\x3d\xde\x00\0]"),
        SLICE_INIT("[\0\xe9\0\x3d\xd8\x00\xde]\0"),
    };
    scoped(err_fini) struct err err = {0};
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *got = documents_parse(rows[i], NULL, &err);
        unit_assert_json(got, "[[\xc3\xa9\xf0\x9f\x98\x80]]");
    }
    assert_null(documents_parse(SLICE("\xff\xfe[\0\x3d\xd8]\0"), NULL, &err));
}

static void test_lines(void **state)
{
    static const char *const rows[][2] = {
        {"# c\na:\n- b: 1\n\n  c: 2\n---\n---\nd: 1",
         "[{'': 2, a: 2, 'a[0]': 3, 'a[0].b': 3, 'a[0].c': 5}, {'': 8, d: 8}]"},
        {"\n{\"a\": 1}\n{\n\t\"b\": 2}", "[{'': 2, a: 2}, {'': 3, b: 4}]"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        json_auto_t *lines = json_array();
        json_decref(documents_parse(slice_of(rows[i][0]), lines, &err));
        unit_assert_json(lines, rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forms),
        cmocka_unit_test(test_utf16),
        cmocka_unit_test(test_lines),
        cmocka_unit_test(test_errors_name_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
