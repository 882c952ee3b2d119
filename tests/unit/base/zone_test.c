#include "unit.h"

#include <time.h>

#include "base/file.h"
#include "base/zone.h"

/* The C library is the reference: this process has one thread, so it may set TZ. */
static int32_t libc_offset(int64_t utc_s)
{
    struct tm tm;
    localtime_r(&(time_t){utc_s}, &tm);
    return (int32_t)tm.tm_gmtoff;
}

/* Both ends of every span from 1980 to 2100. */
static void assert_agrees(const struct zone *zone, const char *tz)
{
    setenv("TZ", tz, 1);
    tzset();
    for (int64_t at_s = 315532800; at_s < 4102444800;) {
        struct zone_span span = zone_at(zone, at_s);
        int64_t last_s = MIN(span.until_s, at_s + (int64_t)90 * SECONDS_PER_DAY) - 1;
        if (last_s < at_s || span.offset_s != libc_offset(at_s) ||
            span.offset_s != libc_offset(last_s))
            fail_msg("%s at %jd: %d", tz, (intmax_t)at_s, span.offset_s);
        at_s = last_s + 1;
    }
}

static void test_every_zone(void **state)
{
    scoped(err_fini) struct err err = {0};
    scoped(buf_fini) struct buf table = {0};
    assert_true(file_read(AT_FDCWD, "/usr/share/zoneinfo/zone1970.tab", 1 << 20, &table, &err));
    size_t count = 0;
    for (struct slice rest = buf_slice(&table); rest.len;) {
        struct slice line = slice_cut(&rest, '\n');
        if (slice_has_prefix(line, SLICE("#")))
            continue;
        slice_cut(&line, '\t');
        slice_cut(&line, '\t');
        scoped(free_drop) char *name = slice_dup(slice_cut(&line, '\t'));
        scoped(zone_drop) struct zone *zone = zone_load(name, &err);
        if (!zone)
            fail_msg("%s", err.message);
        assert_agrees(zone, name);
        count++;
    }
    assert_true(count > 300);
}

/* A file without transitions. */
static struct zone *of_footer(const char *footer, struct err *err)
{
    char block[44 + 6 + 1] = "TZif2";
    block[39] = block[43] = 1; /* one type, and its empty abbreviation */
    scoped(buf_fini) struct buf tzif = {0};
    buf_add(&tzif, block, sizeof block);
    buf_add(&tzif, block, sizeof block);
    buf_printf(&tzif, "\n%s\n", footer);
    return zone_parse(buf_slice(&tzif), err);
}

static void test_footers(void **state)
{
    static const char *const good[] = {
        "CET-1CEST,M3.5.0,M10.5.0/3",
        "<+0545>-5:45",
        "IST-1GMT0,M10.5.0,M3.5.0/1",
        "<-02>2<-01>,M3.5.0/-1,M10.5.0/0",
        "EET-2EEST,M3.4.4/50,M10.4.4/50",
        "AAA3BBB,J59/0,J60/23:30:15",
        "AAA3BBB,59,300",
    };
    static const char *const bad[] = {
        "CET", "C-1", "CET-1CEST", "CET-1CEST,M13.5.0,M10.5.0", "CET-1CEST,J0,J9", "CET-1CEST,1,2x",
    };
    scoped(err_fini) struct err err = {0};
    for (size_t i = 0; i < countof(good); i++) {
        scoped(zone_drop) struct zone *zone = of_footer(good[i], &err);
        assert_non_null(zone);
        assert_agrees(zone, good[i]);
    }
    for (size_t i = 0; i < countof(bad); i++)
        if (of_footer(bad[i], &err))
            fail_msg("accepted: %s", bad[i]);

    /* Summer all year, as RFC 8536 section 3.3.1 spells it. */
    scoped(zone_drop) struct zone *zone = of_footer("EST5EDT,0/0,J365/25", &err);
    for (int64_t at_s = 1767225600 - SECONDS_PER_DAY; at_s < 1767312000; at_s += 1800)
        assert_int_equal(zone_at(zone, at_s).offset_s, -4 * 3600);
}

static void test_cut_files(void **state)
{
    scoped(err_fini) struct err err = {0};
    scoped(buf_fini) struct buf tzif = {0};
    assert_true(file_read(AT_FDCWD, "/usr/share/zoneinfo/Europe/Berlin", 1 << 20, &tzif, &err));
    for (size_t len = 0; len < tzif.len; len++) {
        scoped(free_drop) char *cut = xmemdup(tzif.data, len);
        assert_null(zone_parse((struct slice){cut, len}, &err));
    }
}

static void test_names(void **state)
{
    static const char *const unknown[] = {
        "UTC+8", "Europe", "leapseconds", "../zoneinfo/UTC", "/etc/localtime", "Asia/Shanghai ",
    };
    scoped(err_fini) struct err err = {0};
    for (size_t i = 0; i < countof(unknown); i++) {
        assert_null(zone_load(unknown[i], &err));
        unit_assert_contains(err.message, "unknown time zone");
    }
    setenv("TZ", ":Asia/Tokyo", 1);
    scoped(zone_drop) struct zone *local = zone_load(NULL, &err);
    assert_int_equal(zone_at(local, 1767225600).offset_s, 9 * 3600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_zone),
        cmocka_unit_test(test_footers),
        cmocka_unit_test(test_cut_files),
        cmocka_unit_test(test_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
