#include "unit.h"

#include "base/log.h"
#include "base/log_history.h"

static void count_wake(void *count)
{
    ++*(int *)count;
}

/* The end of the next line, or "none". */
static void assert_next(struct log_cursor *cursor, const char *want)
{
    scoped(buf_fini) struct buf line = {0};
    int64_t wall_ns;
    bool found = log_cursor_next(cursor, &line, &wall_ns);
    assert_string_equal(found ? strrchr(line.data, ' ') + 1 : "none", want);
    assert_true(line.len <= LOG_HISTORY_LINE_MAX);
}

static void test_history(void **state)
{
    int wakes = 0;
    struct log_cursor slow = {.channel = LOG_CHANNEL_GATEWAY, .wake = count_wake, .arg = &wakes},
                      tail = {.channel = LOG_CHANNEL_GATEWAY},
                      other = {.channel = LOG_CHANNEL_AUTOSCALER};
    log_history_enable();
    log_cursor_open(&slow, -1);
    log_note("autoscaler", "%2000s", "");
    log_note("autoscaler", "a\nb");
    for (int i = 0; i < LOG_HISTORY_LINES + 7; i++)
        log_note("gateway", "%d", i);
    assert_int_equal(wakes, LOG_HISTORY_LINES + 7);
    assert_next(&slow, "7");

    log_cursor_open(&tail, 1);
    assert_next(&tail, "506");
    assert_next(&tail, "none");

    log_cursor_open(&other, 9);
    assert_next(&other, "");
    assert_next(&other, "a\\x0ab");
    log_cursor_close(&slow);
    log_cursor_close(&tail);
    log_cursor_close(&other);
}

static void test_budget(void **state)
{
    struct log_budget budget = {0};
    uint64_t skipped;
    for (int i = 0; i < 100; i++)
        assert_int_equal(log_budget_take(&budget, 5000 + i, &skipped), i < LOG_BUDGET_PER_SECOND);
    assert_true(log_budget_take(&budget, 6000, &skipped));
    assert_int_equal(skipped, 100 - LOG_BUDGET_PER_SECOND);
    assert_true(log_budget_take(&budget, 6001, &skipped));
    assert_int_equal(skipped, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_history),
        cmocka_unit_test(test_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
