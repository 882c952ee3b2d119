#include "unit.h"

#include <ctype.h>

#include "base/slice.h"

static void check_every_pair(size_t len, size_t at)
{
    scoped(free_drop) char *a = memset(xmalloc(len), 'x', len);
    scoped(free_drop) char *b = memset(xmalloc(len), 'X', len);
    for (int i = 0; i < 256; i++) {
        for (int j = 0; j < 256; j++) {
            a[at] = (char)i;
            b[at] = (char)j;
            bool equal = slice_eq_nocase((struct slice){a, len}, (struct slice){b, len});
            if (equal != (tolower(i) == tolower(j)))
                fail_msg("bytes %d and %d at %zu of %zu", i, j, at, len);
        }
    }
}

static void test_only_the_case_of_letters_is_ignored(void **state)
{
    static const size_t lengths[] = {1, 7, 8, 9, 19};
    for (size_t i = 0; i < countof(lengths); i++)
        for (size_t at = 0; at < lengths[i]; at++)
            check_every_pair(lengths[i], at);
    assert_true(slice_eq_nocase((struct slice){0}, SLICE("")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_case_of_letters_is_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
