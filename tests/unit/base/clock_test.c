#include "unit.h"

#include "base/clock.h"

static void test_times(void **state)
{
    static const struct {
        const char *text;
        int64_t ms; /* -1: refused */
    } rows[] = {
        {"1970-01-01T00:00:01Z", 1000},
        {"2024-02-29T12:00:00.123456Z", 1709208000123},
        {"2024-02-29T13:30:00+01:30", 1709208000000},
        {"2024-02-29T07:00:00.5-05:00", 1709208000500},
        {"2023-02-29T00:00:00Z", -1},
        {"2024-13-01T00:00:00Z", -1},
        {"2024-02-29T12:00:00", -1},
        {"2024-02-29T12:00:00.Z", -1},
        {"2024-2-9T12:00:00Z", -1},
        {"", -1},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        int64_t ms = -1;
        if (time_parse(rows[i].text, &ms) != (rows[i].ms >= 0) || ms != rows[i].ms)
            fail_msg("%s: %jd", rows[i].text, (intmax_t)ms);
    }
    assert_string_equal(time_format(1709208000999).text, "2024-02-29T12:00:00Z");
    assert_string_equal(time_format_ns(1000000042).text, "1970-01-01T00:00:01.000000042Z");
}

static void test_durations(void **state)
{
    static const struct {
        const char *text, *printed; /* NULL: refused */
    } rows[] = {
        {"0", "0s"},          {"300ms", "300ms"},    {"1.5h", "1h30m0s"},
        {"-2m30s", "-2m30s"}, {"90s", "1m30s"},      {".25s", "250ms"},
        {"1500us", "1ms"},    {"1s1ms", "1.001s"},   {"", NULL},
        {"5", NULL},          {"s", NULL},           {"1d", NULL},
        {"1 s", NULL},        {"9999999999h", NULL}, {"99999999999999999999ns", NULL},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        int64_t ms = 0;
        bool ok = duration_parse(rows[i].text, &ms, &err);
        if (ok != (rows[i].printed != NULL) ||
            (ok && strcmp(duration_format(ms).text, rows[i].printed) != 0))
            fail_msg("\"%s\": %s", rows[i].text, ok ? duration_format(ms).text : err.message);
    }
}

static void test_ages(void **state)
{
    static const struct {
        int64_t seconds;
        const char *text;
    } rows[] = {
        {-5, "0s"},
        {119, "119s"},
        {120, "2m"},
        {200, "3m20s"},
        {601, "10m"},
        {3 * 3600 + 60, "3h1m"},
        {47 * 3600, "47h"},
        {49 * 3600, "2d1h"},
        {400 * 86400, "400d"},
        {800 * 86400, "2y70d"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        assert_string_equal(duration_format_age(rows[i].seconds * 1000).text, rows[i].text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_times),
        cmocka_unit_test(test_durations),
        cmocka_unit_test(test_ages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
