#include "unit.h"

#include "base/text.h"

#define BAD "\xef\xbf\xbd"

static void test_bad_bytes_are_replaced(void **state)
{
    static const struct {
        struct slice bytes;
        const char *text;
    } rows[] = {
        {SLICE_INIT("é€😀"), "é€😀"},
        {SLICE_INIT("a\0z"), "a" BAD "z"},
        {SLICE_INIT("\xc0\x80"), BAD BAD},
        {SLICE_INIT("\xed\xa0\x80"), BAD BAD BAD},
        {SLICE_INIT("\xf4\x90\x80\x80"), BAD BAD BAD BAD},
        {SLICE_INIT("x\xe2\x82"), "x" BAD BAD},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *text = text_from_bytes(rows[i].bytes);
        assert_string_equal(text, rows[i].text);
    }
}

static void test_numbers_are_read_strictly(void **state)
{
    static const char *const rows[] = {"", " 1", "1 ", "1x", "0x1", "nan", "1e999", "--1"};
    int64_t integer = 0;
    uint64_t count = 0;
    double real = 0;
    for (size_t i = 0; i < countof(rows); i++)
        if (text_to_i64(rows[i], INT64_MIN, INT64_MAX, &integer) ||
            text_to_double(rows[i], &real) || slice_to_u64(slice_of(rows[i]), UINT64_MAX, &count))
            fail_msg("accepted \"%s\"", rows[i]);
    assert_false(text_to_i64("11", 0, 10, &integer));
    assert_false(slice_to_u64(SLICE("18446744073709551616"), UINT64_MAX, &count));
    assert_true(text_to_i64("-7", -7, 0, &integer) && integer == -7);
    assert_true(slice_to_u64(SLICE("18446744073709551615"), UINT64_MAX, &count) &&
                count == UINT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bad_bytes_are_replaced),
        cmocka_unit_test(test_numbers_are_read_strictly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
