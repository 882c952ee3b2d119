#include "unit.h"

#include "base/yaml.h"

static void test_reads_as_kubernetes_does(void **state)
{
    static const struct {
        const char *yaml, *json;
    } rows[] = {
        {"[yes, Off, y, ~, null, '', 'yes', !!str 5]",
         "[[true,false,true,null,null,\"\",\"yes\",\"5\"]]"},
        {"[0755, 0x1F, 0b11, 0o17, 1_000, -3, 1.5, 1.0, 1e3]",
         "[[493,31,3,15,1000,-3,1.5,1,1000]]"},
        {"[2024-01-02, 1.2.3, 500m, '10', -, .]",
         "[[\"2024-01-02\",\"1.2.3\",\"500m\",\"10\",\"-\",\".\"]]"},
        {"{80: a, on: b}", "[{\"80\":\"a\",\"true\":\"b\"}]"},
        {"a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}",
         "[{\"a\":{\"p\":1,\"q\":2},\"b\":{\"p\":1,\"q\":3}}]"},
        {"---\n# nothing\n---\na: 1\n---\nb: 2\n", "[{\"a\":1},{\"b\":2}]"},
        {"\xef\xbb\xbf"
         "a: |\r\n  x\r\n  y\r\n",
         "[{\"a\":\"x\\ny\\n\"}]"},
        {"", "[]"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        json_auto_t *documents = yaml_parse_all(slice_of(rows[i].yaml), &err);
        scoped(free_drop) char *got = obj_dump(documents);
        assert_string_equal(err.message ?: got, rows[i].json);
    }
}

static void assert_refused(const char *yaml, const char *cause)
{
    scoped(err_fini) struct err err = {0};
    assert_null(yaml_parse_one(slice_of(yaml), &err));
    unit_assert_contains(err.message, cause);
}

static void test_refusals_name_the_cause(void **state)
{
    assert_refused("a: 1\nb: 2\na: 3", "line 3: duplicate key a");
    assert_refused("a:\n\tb: 1", "line 2");
    assert_refused("a: *nowhere", "line 1: unknown anchor");
    assert_refused("a: &self [*self]", "line 1: unknown anchor");
    assert_refused("a: \"\\0\"", "NUL");
    assert_refused("a: \xff", "byte 3");
    assert_refused("<<: 1", "needs a mapping");
    assert_refused("a: 1\n---\nb: 1", "found 2");
}

static void test_depth_and_aliases_are_bounded(void **state)
{
    scoped(buf_fini) struct buf text = {0};
    for (int i = 0; i < 200; i++)
        buf_add_char(&text, '[');
    assert_refused(text.data, "100 levels");

    buf_truncate(&text, 0);
    buf_add_text(&text, "a0: &a0 [x]\n");
    for (int i = 1; i < 40; i++)
        buf_printf(&text, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    assert_refused(text.data, "too large");
}

static void test_what_is_written_reads_back(void **state)
{
    json_auto_t *value =
        unit_yaml("{b: ['yes', '1', '', '~', '0x1', ' x', 'a: b', \"two\\nlines\\n\", \"\\t\", é],"
                  " a: {'<<': 1.5, 'n': null, e: {}, l: [], t: true}}");
    scoped(buf_fini) struct buf text = {0};
    yaml_write(&text, value);
    assert_true(slice_has_prefix(buf_slice(&text), SLICE("a:\n")));
    unit_assert_json(value, text.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reads_as_kubernetes_does),
        cmocka_unit_test(test_refusals_name_the_cause),
        cmocka_unit_test(test_depth_and_aliases_are_bounded),
        cmocka_unit_test(test_what_is_written_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
