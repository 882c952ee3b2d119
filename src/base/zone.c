/* A TZif file lists transitions up to some year. After the last one, the POSIX TZ string in its
 * footer gives the rule; "slim" files rely on that for the present too. */
#include "base/zone.h"

#include <ctype.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#define ZONE_DIR "/usr/share/zoneinfo"

enum {
    FILE_MAX = 256 << 10,
    NAME_MAX_LEN = 128,
    HOUR_S = 60 * 60,
    OFFSET_MAX_S = 26 * HOUR_S,
};

/* When in a year the clocks change. */
struct change {
    char form; /* 'M': month, week and weekday; 'J': day from 1, never Feb 29; 'D': day from 0 */
    int month, week, day;
    int32_t time_s; /* on the clock in force before the change */
};

struct rule {
    int32_t standard_s, summer_s;
    bool has_summer;
    struct change start, end;
};

struct transition {
    int64_t at_s;
    int32_t offset_s;
};

struct zone {
    int32_t first_offset_s;
    bool has_rule;
    struct rule rule;
    size_t count;
    struct transition transitions[];
};

struct civil_date civil_date_at(int64_t seconds)
{
    struct tm tm = {0};
    gmtime_r(&(time_t){seconds}, &tm);
    return (struct civil_date){tm.tm_year + 1900, tm.tm_mon + 1, tm.tm_mday, tm.tm_wday};
}

/* Midnight of a date. A day or month past the end runs on into the next. */
static int64_t midnight_s(int year, int month, int day)
{
    return timegm(&(struct tm){.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day});
}

static bool skip_char(struct slice *text, char c)
{
    if (!text->len || text->data[0] != c)
        return false;
    *text = slice_skip(*text, 1);
    return true;
}

static bool read_number(struct slice *text, int min, int max, int *number)
{
    size_t len = 0;
    while (len < text->len && isdigit((unsigned char)text->data[len]))
        len++;
    uint64_t value;
    if (!slice_to_u64((struct slice){text->data, len}, max, &value) || (int)value < min)
        return false;
    *text = slice_skip(*text, len);
    *number = (int)value;
    return true;
}

/* [+-]hh[:mm[:ss]], with the hours that RFC 8536 section 3.3.1 allows. */
static bool read_time(struct slice *text, int32_t *time_s)
{
    int sign = skip_char(text, '-') ? -1 : 1, hours, minutes = 0, seconds = 0;
    skip_char(text, '+');
    if (!read_number(text, 0, 167, &hours) ||
        (skip_char(text, ':') && !read_number(text, 0, 59, &minutes)) ||
        (skip_char(text, ':') && !read_number(text, 0, 59, &seconds)))
        return false;
    *time_s = sign * (hours * HOUR_S + minutes * 60 + seconds);
    return true;
}

static bool skip_abbreviation(struct slice *text)
{
    if (skip_char(text, '<'))
        return slice_cut(text, '>').len > 0;
    size_t len = 0;
    while (len < text->len && isalpha((unsigned char)text->data[len]))
        len++;
    *text = slice_skip(*text, len);
    return len >= 3;
}

static bool read_change(struct slice *text, struct change *change)
{
    *change = (struct change){.form = 'D', .time_s = 2 * HOUR_S};
    bool ok = skip_char(text, ',');
    if (skip_char(text, 'M')) {
        change->form = 'M';
        ok = ok && read_number(text, 1, 12, &change->month) && skip_char(text, '.') &&
             read_number(text, 1, 5, &change->week) && skip_char(text, '.') &&
             read_number(text, 0, 6, &change->day);
    } else if (skip_char(text, 'J')) {
        change->form = 'J';
        ok = ok && read_number(text, 1, 365, &change->day);
    } else {
        ok = ok && read_number(text, 0, 365, &change->day);
    }
    return ok && (!skip_char(text, '/') || read_time(text, &change->time_s));
}

/* Such as "CET-1CEST,M3.5.0,M10.5.0/3". POSIX counts offsets westwards. */
static bool read_rule(struct slice text, struct rule *rule)
{
    int32_t west_s;
    if (!skip_abbreviation(&text) || !read_time(&text, &west_s))
        return false;
    *rule = (struct rule){.standard_s = -west_s, .has_summer = text.len > 0};
    if (!rule->has_summer)
        return true;
    west_s -= HOUR_S;
    if (!skip_abbreviation(&text) ||
        (!slice_has_prefix(text, SLICE(",")) && !read_time(&text, &west_s)))
        return false;
    rule->summer_s = -west_s;
    return read_change(&text, &rule->start) && read_change(&text, &rule->end) && !text.len;
}

static int64_t change_local_s(const struct change *change, int year)
{
    if (change->form == 'D')
        return midnight_s(year, 1, 1 + change->day) + change->time_s;
    if (change->form == 'J') {
        const int march_first = 60;
        return change->time_s + (change->day < march_first
                                     ? midnight_s(year, 1, change->day)
                                     : midnight_s(year, 3, 1 + change->day - march_first));
    }
    int first_weekday = civil_date_at(midnight_s(year, change->month, 1)).weekday;
    int day = 1 + (change->day - first_weekday + 7) % 7 + 7 * (change->week - 1);
    if (midnight_s(year, change->month, day) >= midnight_s(year, change->month + 1, 1))
        day -= 7; /* the fifth week means the last */
    return midnight_s(year, change->month, day) + change->time_s;
}

/* The latest change so far gives the offset, and the earliest to come ends it. A change may lie
 * days outside its own year, so the years on both sides count. Where summer ends at the moment that
 * the next one starts, it lasts all year. */
static struct zone_span rule_at(const struct rule *rule, int64_t utc_s)
{
    struct zone_span span = {rule->standard_s, INT64_MAX};
    if (!rule->has_summer)
        return span;
    int64_t latest_s = INT64_MIN;
    int now = civil_date_at(utc_s).year;
    for (int year = now - 2; year <= now + 2; year++) {
        const struct transition changes[] = {
            {change_local_s(&rule->start, year) - rule->standard_s, rule->summer_s},
            {change_local_s(&rule->end, year) - rule->summer_s, rule->standard_s},
        };
        for (size_t i = 0; i < countof(changes); i++) {
            if (changes[i].at_s > utc_s) {
                span.until_s = MIN(span.until_s, changes[i].at_s);
            } else if (changes[i].at_s >= latest_s) {
                latest_s = changes[i].at_s;
                span.offset_s = changes[i].offset_s;
            }
        }
    }
    return span;
}

struct zone_span zone_at(const struct zone *zone, int64_t utc_s)
{
    size_t passed = 0;
    for (size_t end = zone->count; passed < end;) {
        size_t middle = passed + (end - passed) / 2;
        if (zone->transitions[middle].at_s <= utc_s)
            passed = middle + 1;
        else
            end = middle;
    }
    if (passed == zone->count && zone->has_rule)
        return rule_at(&zone->rule, utc_s);
    return (struct zone_span){
        passed ? zone->transitions[passed - 1].offset_s : zone->first_offset_s,
        passed < zone->count ? zone->transitions[passed].at_s : INT64_MAX,
    };
}

static uint64_t big_endian(const char *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (uint8_t)bytes[i];
    return value;
}

/* One header and its data, RFC 8536 sections 3.1 and 3.2. */
struct block {
    size_t time_count, type_count, leap_count;
    const char *times, *type_indexes, *types;
};

enum {
    HEADER_SIZE = 44,
    TYPE_SIZE = 6,
};

static bool read_block(struct slice *file, size_t time_size, struct block *block)
{
    if (file->len < HEADER_SIZE || !slice_has_prefix(*file, SLICE("TZif")) || file->data[4] < '2')
        return false;
    enum {
        IS_UT,
        IS_STD,
        LEAPS,
        TIMES,
        TYPES,
        CHARS,
        COUNTS
    };
    uint64_t n[COUNTS];
    for (size_t i = 0; i < COUNTS; i++)
        n[i] = big_endian(file->data + HEADER_SIZE - 4 * (COUNTS - i), 4);
    uint64_t size = HEADER_SIZE + n[TIMES] * (time_size + 1) + n[TYPES] * TYPE_SIZE + n[CHARS] +
                    n[LEAPS] * (time_size + 4) + n[IS_STD] + n[IS_UT];
    if (size > file->len)
        return false;
    *block = (struct block){n[TIMES], n[TYPES], n[LEAPS], .times = file->data + HEADER_SIZE};
    block->type_indexes = block->times + n[TIMES] * time_size;
    block->types = block->type_indexes + n[TIMES];
    *file = slice_skip(*file, size);
    return true;
}

static bool read_offset(const struct block *block, size_t type, int32_t *offset_s)
{
    if (type >= block->type_count)
        return false;
    *offset_s = (int32_t)big_endian(block->types + type * TYPE_SIZE, 4);
    return *offset_s > -OFFSET_MAX_S && *offset_s < OFFSET_MAX_S;
}

static bool read_zone(const struct block *block, struct slice footer, struct zone *zone)
{
    for (size_t i = 0; i < block->time_count; i++) {
        struct transition *next = &zone->transitions[zone->count++];
        next->at_s = (int64_t)big_endian(block->times + 8 * i, 8);
        if (!read_offset(block, (uint8_t)block->type_indexes[i], &next->offset_s) ||
            (i && next->at_s <= next[-1].at_s))
            return false;
    }
    if (!skip_char(&footer, '\n') || !memchr(footer.data, '\n', footer.len))
        return false;
    struct slice rule = slice_cut(&footer, '\n');
    zone->has_rule = rule.len > 0;
    return read_offset(block, 0, &zone->first_offset_s) &&
           (!zone->has_rule || read_rule(rule, &zone->rule));
}

struct zone *zone_parse(struct slice tzif, struct err *err)
{
    struct block legacy, block;
    scoped(zone_drop) struct zone *zone = NULL;
    if (read_block(&tzif, 4, &legacy) && read_block(&tzif, 8, &block))
        zone = xcalloc(1, sizeof *zone + block.time_count * sizeof zone->transitions[0]);
    if (!zone || !read_zone(&block, tzif, zone))
        err_set(err, ERR_MALFORMED, "not a TZif file of version 2 or later");
    else if (block.leap_count)
        err_set(err, ERR_UNSUPPORTED, "it counts leap seconds, which the system's clock does not");
    else
        return take(zone);
    return NULL;
}

static struct zone *read_file(const char *path, struct err *err)
{
    scoped(buf_fini) struct buf tzif = {0};
    return file_read(AT_FDCWD, path, FILE_MAX, &tzif, err) ? zone_parse(buf_slice(&tzif), err)
                                                           : NULL;
}

/* Without dots, a name cannot lead out of the folder. */
static bool is_zone_name(const char *name)
{
    size_t len = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+-/");
    return !name[len] && len <= NAME_MAX_LEN && name[0] != '/';
}

static struct zone *utc(void)
{
    return xcalloc(1, sizeof(struct zone));
}

static struct zone *read_named(const char *name, struct err *err)
{
    if (text_eq(name, "UTC"))
        return utc();
    scoped(err_fini) struct err cause = {0};
    scoped(free_drop) char *path = xasprintf(ZONE_DIR "/%s", name);
    struct zone *zone = is_zone_name(name) ? read_file(path, &cause) : NULL;
    if (zone)
        return zone;
    if (cause.code == ERR_UNSUPPORTED)
        err_set(err, ERR_INVALID, "cannot use the time zone \"%s\": %s", name, cause.message);
    else if (faccessat(AT_FDCWD, ZONE_DIR "/Etc", F_OK, 0) < 0)
        err_set(err, ERR_INVALID, "cannot look up the time zone \"%.*s\": install tzdata",
                NAME_MAX_LEN, name);
    else
        err_set(err, ERR_INVALID,
                "unknown time zone \"%.*s\": use an IANA name such as Asia/Shanghai or UTC",
                NAME_MAX_LEN, name);
    return NULL;
}

static struct zone *read_local(void)
{
    scoped(err_fini) struct err ignored = {0};
    const char *name = getenv("TZ");
    if (!name)
        return read_file("/etc/localtime", &ignored) ?: utc();
    name += name[0] == ':';
    return (name[0] == '/' ? read_file(name, &ignored) : read_named(name, &ignored)) ?: utc();
}

struct zone *zone_load(const char *name, struct err *err)
{
    return text_empty(name) || text_eq(name, "Local") ? read_local() : read_named(name, err);
}

void zone_free(struct zone *zone)
{
    free(zone);
}

void zone_drop(struct zone **zone)
{
    zone_free(take(*zone));
}
