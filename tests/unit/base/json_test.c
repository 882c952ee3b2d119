#include "unit.h"

#include <malloc.h>

#include "base/json_pool.h"
#include "base/json_tree.h"

/* jansson is the judge. Each text that is cut short must be refused. */
static void check_json(const json_t *value)
{
    scoped(free_drop) char *theirs =
        json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    scoped(free_drop) char *ours = obj_dump(value);
    assert_string_equal(ours, theirs);
    json_auto_t *loaded = obj_load(slice_of(ours)), *copy = obj_copy(value);
    json_auto_t *sorted = obj_copy_sorted(value);
    scoped(free_drop) char *in_order = json_dumps(sorted, JSON_COMPACT | JSON_ENCODE_ANY);
    assert_true(json_equal(loaded, value) && json_equal(copy, value));
    assert_string_equal(in_order, theirs);
    for (size_t len = 0; !json_is_number(value) && len < strlen(ours); len++)
        assert_null(obj_load((struct slice){ours, len}));
}

static void test_json_is_written_and_loaded_as_by_jansson(void **state)
{
    static const char *const rows[] = {
        "{}",
        "[]",
        "null",
        "7",
        "\"\"",
        "[0, -1, 999999999999999999, 9223372036854775807, -9223372036854775808, 1.0, "
        "-2.2250738585072014e-308]",
        "{\"b\": [true, false, null], \"ab\": {\"é\": 1, \"z\": 2}, \"a\": 1e21, \"\": {}, "
        "\"\\\"\": 1}",
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *value = json_loads(rows[i], JSON_DECODE_ANY, NULL);
        assert_non_null(value);
        check_json(value);
    }
    /* Each ASCII byte at each place in a word, and more members than fit on the stack. */
    for (int byte = 0; byte < 0x80; byte++) {
        json_auto_t *object = json_object();
        for (int at = 17; at >= 0; at--) {
            char text[] = "aaaaaaaaaaaaaaaaaaé", key[] = {(char)('a' + at), '\0'};
            text[at] = (char)byte;
            json_auto_t *string = json_stringn(text, sizeof text - 1);
            check_json(string);
            json_object_set(object, key, byte == '\n' ? string : json_true());
        }
        if (byte == '\n')
            check_json(object);
    }
}

static void test_a_copy_shares_no_container(void **state)
{
    json_auto_t *value = json_pack("{s:[{s:i}]}", "list", "n", 1);
    json_auto_t *copies = json_pack("[o, o]", obj_copy(value), obj_copy_sorted(value));
    obj_each(copy, copies) {
        obj_set(json_array_get(obj_get(copy, "list"), 0), "n", json_integer(2));
        json_array_append_new(obj_get(copy, "list"), json_true());
        unit_assert_json(copy, "{list: [{'n': 2}, true]}");
    }
    unit_assert_json(value, "{list: [{'n': 1}]}");
    assert_null(obj_copy(NULL));
}

static void test_a_kept_block_is_large_enough(void **state)
{
    json_pool_open();
    for (size_t freed = 1; freed < 400; freed++) {
        for (size_t wanted = 1; wanted < 400; wanted += 7) {
            json_pool_free(xmalloc(freed));
            void *block = json_pool_alloc(wanted);
            assert_true(malloc_usable_size(block) >= wanted);
            free(block);
        }
    }
    json_pool_free(NULL);
    json_pool_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_json_is_written_and_loaded_as_by_jansson),
        cmocka_unit_test(test_a_copy_shares_no_container),
        cmocka_unit_test(test_a_kept_block_is_large_enough),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
