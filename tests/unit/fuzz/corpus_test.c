/* Holds each fuzz target to its laws without clang: on its corpus, and on seeded mutants. */
#include "fuzz/laws.h"

#include <glob.h>
#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "seed.h"
#include "unit.h"

enum {
    MUTANTS = 150,
    MUTANTS_LONG = 50000,
    PIECE_MAX = 24,
};

static struct slice current;

static void show_input(int signal)
{
    static const char title[] = "The input was:\n";
    if (write(STDERR_FILENO, title, sizeof title - 1) < 0 ||
        write(STDERR_FILENO, current.data, current.len) < 0)
        _exit(1);
}

/* On a copy of the exact size, so that a sanitizer sees a read past its end. */
static void check(const struct fuzz_target *target, struct slice input)
{
    scoped(free_drop) char *copy = memcpy(xmalloc(input.len), input.data ?: "", input.len);
    current = input;
    target->laws((struct slice){copy, input.len});
}

/* Replaces a piece of `text` with nothing, a byte, or a piece of `donor`. */
static void mutate(struct buf *text, struct slice donor, struct seed *seed)
{
    size_t at = seed_below(seed, text->len + 1), from = seed_below(seed, donor.len);
    size_t lengths[] = {0, 1, seed_below(seed, PIECE_MAX)};
    size_t cut = lengths[seed_below(seed, countof(lengths))];
    size_t added = lengths[seed_below(seed, countof(lengths))];
    struct buf next = {0};
    buf_add(&next, text->data, at);
    if (seed_below(seed, 4) == 0)
        buf_add_char(&next, (char)seed_below(seed, 256));
    else
        buf_add(&next, donor.data + from, MIN(added, donor.len - from));
    buf_add_slice(&next, slice_skip(buf_slice(text), MIN(at + cut, text->len)));
    buf_fini(text);
    *text = next;
}

static void test_target(void **state)
{
    const struct fuzz_target *target = *state;
    scoped(free_drop) char *pattern =
        xasprintf(KNAP_SOURCE_DIR "/tests/fuzz/corpus/%s/*", target->name);
    scoped(globfree) glob_t found = {0};
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    scoped(free_drop) struct buf *corpus = xcalloc(found.gl_pathc, sizeof *corpus);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        scoped(err_fini) struct err err = {0};
        assert_true(file_read(AT_FDCWD, found.gl_pathv[i], 1 << 20, &corpus[i], &err));
        check(target, buf_slice(&corpus[i]));
        for (size_t len = 1; len < corpus[i].len; len += 1 + corpus[i].len / 32)
            check(target, (struct slice){corpus[i].data, len});
    }

    struct seed seed = seed_new(seed_first());
    for (size_t left = seed_long_run() ? MUTANTS_LONG : MUTANTS; left > 0; left--) {
        scoped(buf_fini) struct buf mutant = {0};
        buf_add_slice(&mutant, buf_slice(&corpus[seed_below(&seed, found.gl_pathc)]));
        for (size_t edits = 1 + seed_below(&seed, 3); edits > 0; edits--)
            mutate(&mutant, buf_slice(&corpus[seed_below(&seed, found.gl_pathc)]), &seed);
        check(target, buf_slice(&mutant));
    }
    for (size_t i = 0; i < found.gl_pathc; i++)
        buf_fini(&corpus[i]);
}

int main(void)
{
    struct CMUnitTest tests[32];
    size_t count = 0;
    for (const struct fuzz_target *target = fuzz_targets; target->name; target++)
        tests[count++] = (struct CMUnitTest){target->name, test_target, NULL, NULL, (void *)target};
    signal(SIGABRT, show_input);
    print_message("KNAP_SEED=%u\n", seed_first());
    return _cmocka_run_group_tests("corpus", tests, count, NULL, NULL);
}
