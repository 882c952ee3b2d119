#include "base/clock.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/text.h"

enum {
    NS_PER_MS = 1000000,
    NS_PER_S = 1000000000
};

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t clock_mono_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

int64_t clock_mono_ms(void)
{
    return clock_mono_ns() / NS_PER_MS;
}

int64_t clock_wall_ns(void)
{
    return read_ns(CLOCK_REALTIME);
}

int64_t clock_wall_ms(void)
{
    return clock_wall_ns() / NS_PER_MS;
}

static struct time_text format_seconds(time_t seconds, const char *ending)
{
    struct time_text out;
    struct tm parts = {0};
    gmtime_r(&seconds, &parts);
    size_t len = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out.text + len, sizeof out.text - len, "%s", ending);
    return out;
}

struct time_text time_format(int64_t wall_ms)
{
    return format_seconds(wall_ms / 1000, "Z");
}

struct time_text time_format_ns(int64_t wall_ns)
{
    char ending[16];
    snprintf(ending, sizeof ending, ".%09dZ", (int)(wall_ns % NS_PER_S));
    return format_seconds(wall_ns / NS_PER_S, ending);
}

/* Whether `text` starts like `shape`, in which '0' stands for any digit. */
static bool has_shape(const char *text, const char *shape)
{
    for (; *shape; shape++, text++)
        if (*shape == '0' ? !isdigit((unsigned char)*text) : *text != *shape)
            return false;
    return true;
}

static int two_digits(const char *text)
{
    return (text[0] - '0') * 10 + (text[1] - '0');
}

bool time_parse(const char *text, int64_t *wall_ms)
{
    struct tm parts = {0};
    if (!text || !has_shape(text, "0000-00-00T00:00:00"))
        return false;
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest != text + strlen("0000-00-00T00:00:00"))
        return false;
    int day = parts.tm_mday;
    int64_t ms = (int64_t)timegm(&parts) * 1000;
    if (parts.tm_mday != day) /* such as 30 February */
        return false;
    if (has_shape(rest, ".0"))
        for (int worth = 100; isdigit((unsigned char)*++rest); worth /= 10)
            ms += (*rest - '0') * worth;
    if ((has_shape(rest, "+00:00") || has_shape(rest, "-00:00")) && !rest[6])
        ms -= (*rest == '+' ? 60000 : -60000) *
              (int64_t)(two_digits(rest + 1) * 60 + two_digits(rest + 4));
    else if (!text_eq(rest, "Z"))
        return false;
    *wall_ms = ms;
    return true;
}

/* Reads one number with its unit, and adds it to *ns. */
static bool add_duration_term(const char **text, __int128 *ns)
{
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {
        {"ns", 1},         {"us", 1000},    {"µs", 1000},           {"μs", 1000},
        {"ms", NS_PER_MS}, {"s", NS_PER_S}, {"m", 60LL * NS_PER_S}, {"h", 3600LL * NS_PER_S},
    };
    const char *c = *text;
    __int128 number = 0, scale = 1;
    if (!has_shape(c, "0") && !has_shape(c, ".0"))
        return false;
    for (; isdigit((unsigned char)*c); c++)
        if ((number = number * 10 + (*c - '0')) > INT64_MAX)
            return false;
    if (*c == '.') {
        for (c++; isdigit((unsigned char)*c); c++) {
            if (number < INT64_MAX / 10 && scale < INT64_MAX / 10) {
                number = number * 10 + (*c - '0');
                scale *= 10;
            }
        }
    }
    struct slice unit = {c, strcspn(c, ".0123456789")};
    for (size_t i = 0; i < countof(units); i++) {
        if (slice_eq(unit, slice_of(units[i].name))) {
            *ns += number * units[i].ns / scale;
            *text = c + unit.len;
            return *ns <= INT64_MAX;
        }
    }
    return false;
}

bool duration_parse(const char *text, int64_t *ms, struct err *err)
{
    const char *rest = text ?: "";
    bool negative = *rest == '-', ok = true;
    __int128 ns = 0;
    rest += negative || *rest == '+';
    if (!text_eq(rest, "0")) {
        do
            ok = add_duration_term(&rest, &ns);
        while (ok && *rest);
    }
    if (!ok)
        return err_set(err, ERR_INVALID, "\"%s\" is not a duration such as 30s or 1h15m",
                       text ?: "");
    *ms = (int64_t)(negative ? -ns : ns) / NS_PER_MS;
    return true;
}

struct time_text duration_format(int64_t ms)
{
    struct time_text out;
    const char *sign = ms < 0 ? "-" : "";
    uint64_t size = ms < 0 ? -(uint64_t)ms : (uint64_t)ms;
    double seconds = (double)(size % 60000) / 1000;
    if (size > 0 && size < 1000)
        snprintf(out.text, sizeof out.text, "%s%ums", sign, (unsigned)size);
    else if (size < 60000)
        snprintf(out.text, sizeof out.text, "%s%gs", sign, seconds);
    else if (size < 3600000)
        snprintf(out.text, sizeof out.text, "%s%um%gs", sign, (unsigned)(size / 60000), seconds);
    else
        snprintf(out.text, sizeof out.text, "%s%" PRIu64 "h%um%gs", sign, size / 3600000,
                 (unsigned)(size / 60000 % 60), seconds);
    return out;
}

struct time_text duration_format_age(int64_t ms)
{
    enum {
        MINUTE = 60,
        HOUR = 60 * MINUTE,
        DAY = 24 * HOUR,
        YEAR = 365 * DAY
    };
    static const struct age_form {
        int64_t below_s, major_s, minor_s; /* minor_s 0: one unit only */
        char major, minor;
    } forms[] = {
        {2 * MINUTE, 1, 0, 's', 0},    {10 * MINUTE, MINUTE, 1, 'm', 's'},
        {3 * HOUR, MINUTE, 0, 'm', 0}, {8 * HOUR, HOUR, MINUTE, 'h', 'm'},
        {2 * DAY, HOUR, 0, 'h', 0},    {8 * DAY, DAY, HOUR, 'd', 'h'},
        {2 * YEAR, DAY, 0, 'd', 0},    {8 * YEAR, YEAR, DAY, 'y', 'd'},
        {INT64_MAX, YEAR, 0, 'y', 0},
    };
    int64_t seconds = MAX(ms, 0) / 1000;
    const struct age_form *form = forms;
    while (seconds >= form->below_s)
        form++;
    struct time_text out;
    int len =
        snprintf(out.text, sizeof out.text, "%" PRId64 "%c", seconds / form->major_s, form->major);
    int minor = form->minor_s ? (int)(seconds % form->major_s / form->minor_s) : 0;
    if (minor)
        snprintf(out.text + len, sizeof out.text - (size_t)len, "%d%c", minor, form->minor);
    return out;
}
