#include "unit.h"

#include "base/encode.h"

static void test_base64_vectors_of_rfc_4648(void **state)
{
    static const char *const encoded[] = {"",         "Zg==",     "Zm8=",    "Zm9v",
                                          "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t len = 0; len < countof(encoded); len++) {
        scoped(buf_fini) struct buf text = {0};
        scoped(buf_fini) struct buf bytes = {0};
        base64_encode(&text, "foobar", len);
        assert_string_equal(text.data, encoded[len]);
        assert_true(base64_decode(&bytes, buf_slice(&text)));
        assert_true(slice_eq(buf_slice(&bytes), (struct slice){"foobar", len}));
    }
}

static void test_bad_base64(void **state)
{
    static const char *const rows[] = {"Z", "Zg=", "Zg==Zg==", "Zm9v=", "Zm 9v", "-_-_"};
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(buf_fini) struct buf bytes = {0};
        if (base64_decode(&bytes, slice_of(rows[i])))
            fail_msg("accepted %s", rows[i]);
    }
}

static void test_other_encodings(void **state)
{
    scoped(buf_fini) struct buf out = {0};
    hex_encode(&out, "\x00\xfe", 2);
    base64url_encode(&out, "\xfb\xff", 2);
    percent_encode(&out, SLICE("a b/~"));
    assert_true(percent_decode(&out, SLICE("+%2b"), true));
    assert_true(percent_decode(&out, SLICE("+"), false));
    assert_string_equal(out.data, "00fe-_8a%20b%2F~ ++");
    assert_false(percent_decode(&out, SLICE("%2"), false));
    assert_false(percent_decode(&out, SLICE("%zz"), false));
    assert_false(percent_decode(&out, SLICE("%00"), false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_base64_vectors_of_rfc_4648),
        cmocka_unit_test(test_bad_base64),
        cmocka_unit_test(test_other_encodings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
