/* Every event has a time or two, so the calendar is arithmetic here: gmtime_r takes a lock. */
#include "cloudevent/value.h"

#include <ctype.h>

enum {
    NS_PER_S = 1000000000,
    MINUTES_PER_DAY = 24 * 60,
    DAYS_PER_400_YEARS = 146097,
    /* From 1 March of the year -400, where no leap day is in the way and no day is negative. */
    DAYS_TO_1970 = 719468 + DAYS_PER_400_YEARS,
    UP_TO_SECONDS = sizeof "2006-01-02T15:04:" - 1,
    UP_TO_FRACTION = UP_TO_SECONDS + 2,
};

struct slice ce_integer_format(char digits[CE_INTEGER_BYTES], int32_t value)
{
    char *end = digits + CE_INTEGER_BYTES, *at = end;
    int64_t rest = value < 0 ? -(int64_t)value : value;
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--at = '-';
    return (struct slice){at, (size_t)(end - at)};
}

bool ce_integer_parse(struct slice text, int32_t *value)
{
    bool negative = slice_has_prefix(text, SLICE("-"));
    if (negative || slice_has_prefix(text, SLICE("+")))
        text = slice_skip(text, 1);
    uint64_t magnitude;
    if (!slice_to_u64(text, (uint64_t)INT32_MAX + negative, &magnitude))
        return false;
    *value = (int32_t)(negative ? -(int64_t)magnitude : (int64_t)magnitude);
    return true;
}

/* Days since the origin, for a year that starts in March. */
static int64_t days_before_year(int64_t year)
{
    return year * 365 + year / 4 - year / 100 + year / 400;
}

/* The months from March have 153 days in every five. */
static int64_t days_before_month(int64_t months_since_march)
{
    return (153 * months_since_march + 2) / 5;
}

static int64_t day_number(int year, int month, int day)
{
    return days_before_year(year + 400 - (month < 3)) + days_before_month((month + 9) % 12) + day -
           1;
}

static void put_digits(char *out, int count, int64_t value)
{
    for (; count--; value /= 10)
        out[count] = (char)('0' + value % 10);
}

/* Writes UP_TO_SECONDS bytes. Fails on a year that has no four digits. */
static bool put_minute(char *out, int64_t minute)
{
    int64_t day = minute / MINUTES_PER_DAY, year = day * 400 / DAYS_PER_400_YEARS + 1;
    while (days_before_year(year) > day)
        year--;
    day -= days_before_year(year);
    int64_t month = (5 * day + 2) / 153;
    year += (month >= 10) - 400;
    if (year < 0 || year > 9999)
        return false;
    static const char shape[UP_TO_SECONDS] = "0000-00-00T00:00:";
    memcpy(out, shape, sizeof shape);
    put_digits(out, 4, year);
    put_digits(out + 5, 2, (month + 2) % 12 + 1);
    put_digits(out + 8, 2, day - days_before_month(month) + 1);
    put_digits(out + 11, 2, minute / 60 % 24);
    put_digits(out + 14, 2, minute % 60);
    return true;
}

/* "05.2500" gives "05.25", and "00.0" gives "00". */
static struct slice without_trailing_zeros(struct slice seconds)
{
    while (seconds.len > 2 && seconds.data[seconds.len - 1] == '0')
        seconds.len--;
    seconds.len -= seconds.len == 3;
    return seconds;
}

/* Absent if the year is out of range. */
static struct slice format(struct ce_event *event, int64_t minute, struct slice seconds)
{
    seconds = without_trailing_zeros(seconds);
    size_t len = UP_TO_SECONDS + seconds.len + 1;
    char *out = ce_alloc(event, len);
    if (!put_minute(out, minute))
        return (struct slice){0};
    memcpy(out + UP_TO_SECONDS, seconds.data, seconds.len);
    out[len - 1] = 'Z';
    return (struct slice){out, len};
}

struct slice ce_time_format(struct ce_event *event, int64_t wall_ns)
{
    wall_ns = MAX(wall_ns, 0);
    char seconds[] = "00.000000000";
    put_digits(seconds, 2, wall_ns / NS_PER_S % 60);
    put_digits(seconds + 3, 9, wall_ns % NS_PER_S);
    return format(event, (int64_t)DAYS_TO_1970 * MINUTES_PER_DAY + wall_ns / NS_PER_S / 60,
                  (struct slice){seconds, sizeof seconds - 1});
}

/* Whether `text` starts like `shape`, in which '0' stands for any digit and case is ignored. */
static bool has_shape(struct slice text, struct slice shape)
{
    if (text.len < shape.len)
        return false;
    for (size_t i = 0; i < shape.len; i++)
        if (shape.data[i] == '0' ? text.data[i] < '0' || text.data[i] > '9'
                                 : ascii_lower(text.data[i]) != shape.data[i])
            return false;
    return true;
}

static int two_digits(const char *text)
{
    return (text[0] - '0') * 10 + text[1] - '0';
}

static bool parse_offset(struct slice zone, int *minutes)
{
    *minutes = 0;
    if (zone.len == 1)
        return ascii_lower(*zone.data) == 'z';
    if (zone.len != 6 || !(has_shape(zone, SLICE("+00:00")) || has_shape(zone, SLICE("-00:00"))))
        return false;
    int hour = two_digits(zone.data + 1), minute = two_digits(zone.data + 4);
    *minutes = (*zone.data == '-' ? -1 : 1) * (hour * 60 + minute);
    return hour < 24 && minute < 60;
}

/* The seconds stay text, since a zone changes neither their fraction nor a leap second. */
static bool parse(struct slice text, int64_t *utc_minute, struct slice *seconds)
{
    if (!has_shape(text, SLICE("0000-00-00t00:00:00")))
        return false;
    const char *t = text.data;
    int year = two_digits(t) * 100 + two_digits(t + 2), month = two_digits(t + 5);
    int day = two_digits(t + 8), hour = two_digits(t + 11), minute = two_digits(t + 14), offset;
    size_t end = UP_TO_FRACTION;
    if (has_shape(slice_skip(text, end), SLICE(".0")))
        for (end++; end < text.len && isdigit((unsigned char)t[end]);)
            end++;
    if (month < 1 || month > 12 || day < 1 || hour > 23 || minute > 59 ||
        two_digits(t + UP_TO_SECONDS) > 60 || !parse_offset(slice_skip(text, end), &offset))
        return false;
    int64_t number = day_number(year, month, day);
    *utc_minute = number * MINUTES_PER_DAY + hour * 60 + minute - offset;
    *seconds = (struct slice){t + UP_TO_SECONDS, end - UP_TO_SECONDS};
    return number < day_number(year + month / 12, month % 12 + 1, 1);
}

bool ce_time_valid(struct slice text)
{
    int64_t minute;
    struct slice seconds;
    return parse(text, &minute, &seconds);
}

struct slice ce_time_in_utc(struct ce_event *event, struct slice valid)
{
    if (valid.data[10] == 'T' && valid.data[valid.len - 1] == 'Z' &&
        (valid.len == UP_TO_FRACTION + 1 || valid.data[valid.len - 2] != '0'))
        return valid;
    int64_t minute;
    struct slice seconds, utc = {0};
    if (parse(valid, &minute, &seconds))
        utc = format(event, minute, seconds);
    return utc.data ? utc : valid;
}
