/* The scans take many bytes at a time, so each byte is tried at each place of each length. */
#include "unit.h"

#include <ctype.h>

#include "http/syntax.h"

enum {
    LENGTH_MAX = 41
};

static void check_span(size_t (*span)(struct slice), bool (*allows)(int))
{
    for (size_t len = 1; len <= LENGTH_MAX; len++) {
        scoped(free_drop) char *text = xmalloc(len); /* so that a read past the end shows */
        for (size_t at = 0; at < len; at++) {
            for (int byte = 0; byte < 256; byte++) {
                memset(text, 'x', len);
                text[at] = (char)byte;
                if (span((struct slice){text, len}) != (allows(byte) ? len : at))
                    fail_msg("byte %d at %zu of %zu", byte, at, len);
            }
        }
    }
}

static bool is_tchar(int c)
{
    return isalnum(c) || (c && strchr("!#$%&'*+-.^_`|~", c));
}

static bool is_value_char(int c)
{
    return c == '\t' || (c >= ' ' && c != 0x7f);
}

static void test_tokens(void **state)
{
    check_span(syntax_token_span, is_tchar);
}

static void test_values(void **state)
{
    check_span(syntax_value_span, is_value_char);
    assert_int_equal(syntax_value_span(SLICE("a tab\tdoes not end the value\r\n")), 28);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tokens),
        cmocka_unit_test(test_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
