#include "cloudevent/cesql.h"

#include <glob.h>

#include "base/file.h"
#include "base/text.h"
#include "unit.h"

static const char *const error_names[] = {
    [CESQL_OK] = "",
    [CESQL_MATH] = "math",
    [CESQL_CAST] = "cast",
    [CESQL_MISSING_ATTRIBUTE] = "missingAttribute",
    [CESQL_MISSING_FUNCTION] = "missingFunction",
    [CESQL_FUNCTION_EVALUATION] = "functionEvaluation",
};

static void set_attributes(struct ce_event *event, const json_t *attributes)
{
    obj_each_key(name, attributes) {
        const json_t *value = json_object_get(attributes, name);
        struct slice truth = json_is_true(value) ? SLICE("true") : SLICE("false");
        if (json_is_integer(value))
            ce_set_integer(event, slice_of(name), (int32_t)json_integer_value(value));
        else if (json_is_boolean(value))
            ce_set_typed(event, (struct ce_attribute){slice_of(name), truth, CE_BOOLEAN});
        else
            ce_set(event, slice_of(name), slice_of(json_string_value(value)));
    }
}

/* Whether a case in the test kit's form holds. If not, it says why. */
static bool holds(const json_t *test)
{
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    ce_start(&event, SLICE("1"), SLICE("/s"), SLICE("t"));
    set_attributes(&event, obj_get(test, "event"));
    set_attributes(&event, obj_get(test, "eventOverrides"));

    /* YAML has read a bare `TRUE` or `-10` as a value. */
    const json_t *given = obj_get(test, "expression"), *want = obj_get(test, "result");
    scoped(free_drop) char *text =
        json_is_string(given) ? xstrdup(json_string_value(given)) : obj_dump(given);
    scoped(err_fini) struct err err = {0};
    scoped(cesql_drop) struct cesql *expression = cesql_parse(text, &err);
    scoped(cesql_memory_fini) struct cesql_memory memory = {0};
    struct cesql_value value = {.type = CE_BOOLEAN};
    if (expression)
        value = cesql_evaluate(expression, &event, &memory);
    json_auto_t *got = value.type == CE_STRING    ? json_stringn(value.text.data, value.text.len)
                       : value.type == CE_INTEGER ? json_integer(value.number)
                                                  : json_boolean(value.number);
    const char *error = expression ? error_names[value.error] : "parse";
    if (text_eq(error, obj_str(test, "error")) && (!want || json_equal(got, want)))
        return true;
    scoped(free_drop) char *shown = obj_dump(got);
    print_error("%.200s gave %.200s, error \"%s\" %s\n", text, shown, error, err.message ?: "");
    return false;
}

static void test_the_specifications_kit(void **state)
{
    glob_t found;
    if (glob(KNAP_SOURCE_DIR "/../shared/data/cesql-tck/*.yaml", 0, NULL, &found) != 0) {
        print_message("../shared/data/cesql-tck is absent: put cesql/cesql_tck of "
                      "github.com/cloudevents/spec there\n");
        skip();
    }
    size_t count = 0, passed = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        scoped(buf_fini) struct buf text = {0};
        scoped(err_fini) struct err err = {0};
        assert_true(file_read(AT_FDCWD, found.gl_pathv[i], 1 << 20, &text, &err));
        json_auto_t *file = unit_yaml(text.data);
        count += json_array_size(obj_get(file, "tests"));
        obj_each(test, obj_get(file, "tests"))
            passed += holds(test);
    }
    globfree(&found);
    assert_int_equal(count, 275);
    assert_int_equal(passed, count);
}

static void test_beyond_the_kit(void **state)
{
    static const struct {
        const char *expression, *result, *error;
    } rows[] = {
        {"tRuE aNd nOt FaLsE", "true"},
        {"FALSE AND FALSE OR TRUE", "false"},
        {"TRUE XOR TRUE AND FALSE", "true"},
        {"10 - 3 - 2", "5"},
        {"4 -1", "3"},
        {"4 * +2 % 5", "3"},
        {"1 + 1 IN (1)", "2"},
        {"-7 / 2 * 10 + -7 % 2", "-31"},
        {"2147483647 + 1", "0", "math"},
        {"-2147483648 / -1", "0", "math"},
        {"-2147483648 % -1", "0"},
        {"--2147483648", "0", "math"},
        {"INT('2147483648')", "0", "cast"},
        {"INT('+07') = 7 AND IS_INT('-1') AND NOT IS_INT('') AND IS_BOOL('True')", "true"},
        {"1 AND 2", "true"},
        {"'a' < 'b'", "false", "cast"},
        {"missing NOT IN ('a') OR TRUE", "false", "missingAttribute"},
        {"LENGTH(missing)", "0", "missingAttribute"},
        {"LENGTH()", "false", "missingFunction"},
        {"EXISTS 3d AND 3D = 'x'", "true"},
        {"'it''s'", "\"it's\""},
        {"LENGTH('añ😀')", "3"},
        {"CONCAT_WS(1, LEFT('ñañ', 1), RIGHT('ña😀', 2), SUBSTRING('ñañb', -2, 1), 2)", "ñ1a😀1ñ12"},
        {"SUBSTRING('abc', 1, -1)", "''", "functionEvaluation"},
        {"CONCAT(UPPER('añɐ'), LOWER('ÄB'))", "AÑⱯäb"},
        {"TRIM('\u2003\t a b\u00a0')", "a b"},
        {"TRIM('  ')", "''"},
        {"'añb' LIKE 'a_b' AND 'aab' LIKE '%ab' AND '' LIKE '%%' AND 'ñ' NOT LIKE '__'", "true"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *test =
            json_pack("{s:s, s:o, s:s*, s:{s:s}}", "expression", rows[i].expression, "result",
                      unit_yaml(rows[i].result), "error", rows[i].error, "event", "3d", "x");
        assert_true(holds(test));
    }
}

static void test_faults_have_a_position(void **state)
{
    static const char *const rows[][2] = {
        {" ", "at position 2: expected a value, but the expression ends"},
        {"type == 'a'", "at position 7: expected a value, but found \"=\""},
        {"'ñ' = 'a' ñ", "at position 11: expected an operator, but found \"ñ\""},
        {"a = 1 && b", "at position 7: expected an operator, but found \"&\""},
        {"type = 'a", "at position 8: the string that starts here has no closing '"},
        {"type = 'a\\", "at position 8: the string that starts here has no closing '"},
        {"(a = 1", "at position 7: expected an operator or \")\", but the expression ends"},
        {"a AND OR b", "at position 7: expected a value, but found \"OR\""},
        {"a IN ()", "at position 7: expected a value, but found \")\""},
        {"a NOT b", "at position 7: expected LIKE or IN, but found \"b\""},
        {"a LIKE b", "at position 8: expected a pattern in quotes, but found \"b\""},
        {"EXISTS 'a'", "at position 8: expected the name of an attribute, but found \"'\""},
        {"my_ext = 1", "at position 1: the name of an attribute has only letters and digits"},
        {"a = 2147483648", "at position 5: the integer does not fit in 32 bits"},
        {"a = LEN(b)", "at position 5: there is no function LEN"},
        {"left(a)", "at position 1: LEFT does not take 1 argument"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        assert_null(cesql_parse_filter(rows[i][0], &err));
        assert_string_equal(err.message, rows[i][1]);
    }
}

static char *repeated(const char *start, const char *piece, size_t count, const char *end)
{
    struct buf text = {0};
    buf_add_text(&text, start);
    while (count--)
        buf_add_text(&text, piece);
    buf_add_text(&text, end);
    return buf_take(&text);
}

static void test_bounds(void **state)
{
    static const struct {
        const char *start, *piece;
        size_t count;
        const char *end, *fault;
    } rows[] = {
        {"", "a OR ", CESQL_MAX_DEPTH, "a"},
        {"", "a OR ", CESQL_MAX_DEPTH + 1, "a", "operators deep"},
        {"a IN (", "1,", 5000, "1)"},
        {"", "(", 9000, "", "operators deep"},
        {"", "-", 9000, "a", "operators deep"},
        {"", "1+", 5000, "1", "operators deep"},
        {"", "a OR ", 3000, "a", "operators deep"},
        {"a", " IN (1)", 2000, "", "operators deep"},
        {"a LIKE '", "%", 1025, "'", "the pattern is longer"},
        {"a", " ", CESQL_MAX_BYTES, "", "the expression is longer"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        scoped(free_drop) char *text =
            repeated(rows[i].start, rows[i].piece, rows[i].count, rows[i].end);
        scoped(cesql_drop) struct cesql *expression = cesql_parse_filter(text, &err);
        assert_int_equal(!expression, rows[i].fault != NULL);
        if (rows[i].fault)
            unit_assert_contains(err.message, rows[i].fault);
    }
    scoped(free_drop) char *greedy = repeated("CONCAT(", "a,", 2000, "a)");
    scoped(free_drop) char *value = repeated("", "x", 1000, "");
    json_auto_t *test = json_pack("{s:s, s:s, s:{s:s}}", "expression", greedy, "error",
                                  "functionEvaluation", "event", "a", value);
    assert_true(holds(test));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_specifications_kit),
        cmocka_unit_test(test_beyond_the_kit),
        cmocka_unit_test(test_faults_have_a_position),
        cmocka_unit_test(test_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
