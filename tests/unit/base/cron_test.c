#include "unit.h"

#include "base/clock.h"
#include "base/cron.h"

/* The next times, joined by spaces. */
static char *upcoming(const char *schedule, const char *zone_name, const char *from, int count)
{
    scoped(err_fini) struct err err = {0};
    struct cron cron;
    if (!cron_parse(schedule, &cron, &err))
        fail_msg("%s: %s", schedule, err.message);
    scoped(free_drop) char *prefix = slice_dup(cron.zone_name);
    scoped(zone_drop) struct zone *zone = zone_load(zone_name ?: prefix, &err);
    assert_non_null(zone);
    int64_t from_ms;
    assert_true(time_parse(from, &from_ms));
    struct buf times = {0};
    for (int64_t at_s = from_ms / 1000; count-- && cron_next(&cron, zone, at_s, &at_s);)
        buf_printf(&times, "%s%.19s", times.len ? " " : "", time_format(at_s * 1000).text);
    return buf_take(&times);
}

static void test_next(void **state)
{
    static const char new_year[] = "2026-01-01T00:00:00Z"; /* a Thursday */
    static const struct {
        const char *schedule, *zone, *from, *want;
    } rows[] = {
        {"* * * * *", "UTC", new_year, "2026-01-01T00:01:00 2026-01-01T00:02:00"},
        {"*/20 * * * * *", "UTC", new_year, "2026-01-01T00:00:20 2026-01-01T00:00:40"},
        {" 50/7\t1,3  * * * ", "UTC", new_year, "2026-01-01T01:50:00 2026-01-01T01:57:00"},
        {"0 9-17/8 * FEB Mon-tue", "UTC", new_year, "2026-02-02T09:00:00 2026-02-02T17:00:00"},
        {"@weekly", "UTC", new_year, "2026-01-04T00:00:00 2026-01-11T00:00:00"},
        {"@yearly", "UTC", new_year, "2027-01-01T00:00:00 2028-01-01T00:00:00"},
        /* Either day is enough, unless one of them is a star without a step. */
        {"0 0 3 * mon", "UTC", new_year, "2026-01-03T00:00:00 2026-01-05T00:00:00"},
        {"0 0 */1 * mon", "UTC", new_year, "2026-01-05T00:00:00 2026-01-12T00:00:00"},
        {"0 0 */10 * mon", "UTC", new_year, "2026-01-05T00:00:00 2026-01-11T00:00:00"},
        {"0 0 29 2 *", "UTC", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00 2108-02-29T00:00:00"},
        {"0 0 30 2 *", "Europe/Berlin", new_year, ""},
        {"0 15 * * ?", "Asia/Shanghai", new_year, "2026-01-01T07:00:00 2026-01-02T07:00:00"},
        {"CRON_TZ=Asia/Kathmandu @hourly", NULL, new_year,
         "2026-01-01T00:15:00 2026-01-01T01:15:00"},
        {"TZ=America/New_York 0 9 * * *", NULL, "2026-03-07T00:00:00Z",
         "2026-03-07T14:00:00 2026-03-08T13:00:00"},
        /* A time that is skipped, one that is repeated, and a midnight that does not exist. */
        {"30 2 * * *", "Europe/Berlin", "2026-03-28T00:00:00Z",
         "2026-03-28T01:30:00 2026-03-30T00:30:00"},
        {"30 2 * * *", "Europe/Berlin", "2026-10-24T12:00:00Z",
         "2026-10-25T00:30:00 2026-10-25T01:30:00"},
        {"0 * * * *", "Europe/Berlin", "2026-03-28T23:30:00Z",
         "2026-03-29T00:00:00 2026-03-29T01:00:00"},
        {"0 1 * * *", "America/Sao_Paulo", "2018-11-03T12:00:00Z",
         "2018-11-04T03:00:00 2018-11-05T03:00:00"},
        {"0 12 * * *", "Australia/Lord_Howe", "2050-04-02T00:00:00Z",
         "2050-04-02T01:00:00 2050-04-03T01:30:00"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *got = upcoming(rows[i].schedule, rows[i].zone, rows[i].from, 2);
        if (strcmp(got, rows[i].want) != 0)
            fail_msg("%s: %s", rows[i].schedule, got);
    }
}

static void test_faults(void **state)
{
    static const struct {
        const char *schedule, *want;
    } rows[] = {
        {"", "column 1: too few fields"},
        {"* * * *", "column 8: too few fields"},
        {"* * * * * * 2026", "column 13: too many fields"},
        {"60 * * * *", "column 1: the minute \"60\" must be 0-59"},
        {"* 1,24 * * *", "column 5: the hour \"24\""},
        {"* * 0 * *", "column 5: the day of the month \"0\" must be 1-31"},
        {"* * L * *", "column 5"},
        {"* * * june *", "column 7: the month \"june\" must be 1-12 or jan-dec"},
        {"* * * * 7", "column 9: the weekday \"7\" must be 0-6 or sun-sat"},
        {"* * * * 5#3", "column 9"},
        {"* 22-2 * * *", "column 3: the range of the hour runs backwards"},
        {"*/0 * * * *", "column 3: the step \"0\""},
        {"*/ * * * *", "column 3: the step \"\""},
        {"1- * * * *", "column 3"},
        {"1-2-3 * * * *", "column 3"},
        {", * * * *", "column 1: the minute has no value"},
        {"99999999999999999999999 * * * *", "column 1"},
        {"TZ=UTC @every 5m", "column 8: @every is not supported"},
        {"@reboot", "must be @yearly"},
        {"TZ=UTC", "column 7: too few"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        struct cron cron;
        if (cron_parse(rows[i].schedule, &cron, &err))
            fail_msg("accepted: %s", rows[i].schedule);
        unit_assert_contains(err.message, rows[i].want);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_next), cmocka_unit_test(test_faults)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
