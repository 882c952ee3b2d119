#include "unit.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static void test_replace_then_read_within_a_limit(void **state)
{
    scoped(unit_dir_drop) char *dir = unit_dir_new();
    scoped(fd_drop) int top = open(dir, O_PATH);
    scoped(err_fini) struct err err = {0};
    scoped(buf_fini) struct buf text = {0};
    assert_true(dir_make(top, "a/b", 0700, &err));
    assert_true(file_replace(top, "a/b/file", SLICE("old"), 0600, &err));
    assert_true(file_replace(top, "a/b/file", SLICE("newer"), 0600, &err));
    assert_true(file_read(top, "a/b/file", 5, &text, &err));
    assert_string_equal(text.data, "newer");
    assert_false(file_read(top, "a/b/file", 4, &text, &err));
    assert_int_equal(err.code, ERR_TOO_LARGE);
    assert_false(dir_make(top, "a/b/file", 0700, &err));
}

static void test_removal_goes_deep_and_follows_no_link(void **state)
{
    scoped(unit_dir_drop) char *dir = unit_dir_new();
    scoped(fd_drop) int top = open(dir, O_PATH);
    scoped(err_fini) struct err err = {0};
    assert_true(dir_make(top, "kept/inside", 0700, &err));
    scoped(fd_drop) int at = dup(top);
    for (int depth = 0; depth < 3000; depth++) {
        assert_int_equal(mkdirat(at, "deep", 0700), 0);
        scoped(fd_drop) int parent = take_fd(at);
        at = openat(parent, "deep", O_PATH);
    }
    assert_int_equal(symlinkat("../kept", top, "deep/link"), 0);
    assert_true(dir_remove(top, "deep", &err));
    assert_int_equal(faccessat(top, "deep", F_OK, 0), -1);
    assert_int_equal(faccessat(top, "kept/inside", F_OK, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replace_then_read_within_a_limit),
        cmocka_unit_test(test_removal_goes_deep_and_follows_no_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
