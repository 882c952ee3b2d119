#include "unit.h"

#include "cli/flags.h"

/* What a command line gives, as text; or the error. */
static char *outcome(const char *line)
{
    scoped(free_drop) char *words = xasprintf("command %s", line);
    char *argv[16] = {0};
    int argc = 0;
    for (char *rest, *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        argv[argc++] = word;

    bool all = false;
    const char *name = "default";
    int64_t tail = -1;
    const struct flag flags[] = {
        {"all", 'A', .on = &all}, {"namespace", 'n', .text = &name}, {"tail", .number = &tail}};
    scoped(err_fini) struct err err = {0};
    if (!flags_parse(&(struct usage){.flags = flags, .flag_count = countof(flags)}, &argc, argv,
                     &err))
        return take(err.message);
    return xasprintf("%d %s %d %d:%s", all, name, (int)tail, argc, argv[0] ?: "");
}

static void test_forms(void **state)
{
    static const char *const rows[][2] = {
        {"", "0 default -1 0:"},
        {"pods -n x -A", "1 x -1 1:pods"},
        {"-nx pods --tail=5 more", "0 x 5 2:pods"},
        {"-n=x --all=false --tail -2", "0 x -2 0:"},
        {"--namespace x -- -A", "0 x -1 1:-A"},
        {"-", "0 default -1 1:-"},
        {"--name x", "unknown flag --name; did you mean --namespace?"},
        {"--tial=1", "unknown flag --tial=1; did you mean --tail?"},
        {"--colour", "unknown flag --colour; --help lists the flags"},
        {"--tailed", "unknown flag --tailed; --help lists the flags"},
        {"-n", "--namespace needs a value"},
        {"--tail many", "--tail needs a whole number, not \"many\""},
        {"--all=maybe", "--all is true or false, not \"maybe\""},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *got = outcome(rows[i][0]);
        assert_string_equal(got, rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
