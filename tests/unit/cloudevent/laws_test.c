#include "laws.h"

#include <glob.h>

#include "base/file.h"
#include "unit.h"

/* Each prefix is copied, so that a sanitizer sees a read past its end. */
static void replay(const char *pattern, void (*laws)(struct slice input))
{
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        scoped(buf_fini) struct buf seed = {0};
        scoped(err_fini) struct err err = {0};
        assert_true(file_read(AT_FDCWD, found.gl_pathv[i], 1 << 20, &seed, &err));
        for (size_t len = 1; len <= seed.len; len++) {
            scoped(free_drop) char *copy = memcpy(xmalloc(len), seed.data, len);
            laws((struct slice){copy, len});
        }
    }
    globfree(&found);
}

static void test_fuzz_corpora(void **state)
{
    replay(KNAP_SOURCE_DIR "/tests/fuzz/corpus/event/*", laws_of_events);
    replay(KNAP_SOURCE_DIR "/tests/fuzz/corpus/cesql/*", laws_of_cesql);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_fuzz_corpora)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
