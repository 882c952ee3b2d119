#include "base/cron.h"

#include "base/alloc.h"

enum {
    /* The 29th of February can be eight years away. */
    HORIZON_S = 9 * 366 * SECONDS_PER_DAY,
    QUOTE_MAX = 40,
};

static const struct range {
    const char *title;
    unsigned min, max;
    const char *names; /* of three letters each, from `min` */
} ranges[CRON_FIELDS] = {
    [CRON_SECOND] = {"second", 0, 59, ""},
    [CRON_MINUTE] = {"minute", 0, 59, ""},
    [CRON_HOUR] = {"hour", 0, 23, ""},
    [CRON_DAY] = {"day of the month", 1, 31, ""},
    [CRON_MONTH] = {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
    [CRON_WEEKDAY] = {"weekday", 0, 6, "sunmontuewedthufrisat"},
};

static const struct descriptor {
    const char *name, *schedule;
} descriptors[] = {
    {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"}, {"@monthly", "0 0 1 * *"},
    {"@weekly", "0 0 * * 0"}, {"@daily", "0 0 * * *"},    {"@midnight", "0 0 * * *"},
    {"@hourly", "0 * * * *"},
};

struct parser {
    const char *text;
    struct err *err;
};

printf_like(3, 4) static bool fault(const struct parser *parser, struct slice at, const char *fmt,
                                    ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *message = xvasprintf(fmt, args);
    va_end(args);
    return err_set(parser->err, ERR_INVALID, "column %td: %s", at.data - parser->text + 1, message);
}

#define QUOTED(s) (int)MIN((s).len, QUOTE_MAX), (s).data

/* Splits off what follows `separator`, and says whether there was one. */
static bool split(struct slice *head, char separator, struct slice *tail)
{
    const char *at = memchr(head->data, separator, head->len);
    if (!at)
        return false;
    *tail = slice_skip(*head, at - head->data + 1);
    head->len = at - head->data;
    return true;
}

static bool parse_value(const struct parser *parser, const struct range *range, struct slice text,
                        uint64_t *value)
{
    for (size_t i = 0; range->names[3 * i]; i++) {
        if (slice_eq_nocase(text, (struct slice){range->names + 3 * i, 3})) {
            *value = range->min + i;
            return true;
        }
    }
    if (slice_to_u64(text, range->max, value) && *value >= range->min)
        return true;
    if (*range->names)
        return fault(parser, text, "the %s \"%.*s\" must be %u-%u or %.3s-%s", range->title,
                     QUOTED(text), range->min, range->max, range->names,
                     range->names + strlen(range->names) - 3);
    return fault(parser, text, "the %s \"%.*s\" must be %u-%u", range->title, QUOTED(text),
                 range->min, range->max);
}

/* One item of a list: a star, a value or a range, and perhaps a step. */
static bool parse_item(const struct parser *parser, const struct range *range, struct slice item,
                       uint64_t *values, bool *any)
{
    uint64_t first = range->min, last = range->max, step = 1;
    struct slice tail;
    bool stepped = split(&item, '/', &tail);
    if (stepped && (!slice_to_u64(tail, INT32_MAX, &step) || !step))
        return fault(parser, tail, "the step \"%.*s\" must be a number above 0", QUOTED(tail));
    if (slice_eq(item, SLICE("*")) || slice_eq(item, SLICE("?"))) {
        *any |= step == 1;
    } else {
        bool ranged = split(&item, '-', &tail);
        if (!parse_value(parser, range, item, &first) ||
            (ranged && !parse_value(parser, range, tail, &last)))
            return false;
        if (!ranged && !stepped)
            last = first;
        if (first > last)
            return fault(parser, item, "the range of the %s runs backwards: list two ranges",
                         range->title);
    }
    for (uint64_t value = first; value <= last; value += step)
        *values |= UINT64_C(1) << value;
    return true;
}

static bool parse_field(const struct parser *parser, const struct range *range, struct slice field,
                        uint64_t *values, bool *any)
{
    for (struct slice rest = field; rest.len;) {
        struct slice item = slice_cut(&rest, ',');
        if (item.len && !parse_item(parser, range, item, values, any))
            return false;
    }
    return *values || fault(parser, field, "the %s has no value", range->title);
}

static struct slice next_word(const char **rest)
{
    static const char blanks[] = " \t\r\n";
    *rest += strspn(*rest, blanks);
    struct slice word = {*rest, strcspn(*rest, blanks)};
    *rest += word.len;
    return word;
}

static bool parse_fields(const struct parser *parser, const char *rest, struct cron *cron)
{
    struct slice words[CRON_FIELDS + 1];
    size_t count = 0;
    while (count < countof(words) && (words[count] = next_word(&rest)).len)
        count++;
    if (count < CRON_FIELDS - 1 || count > CRON_FIELDS)
        return fault(parser, words[MIN(count, CRON_FIELDS)],
                     "too %s fields: give minute, hour, day of the month, month and weekday, "
                     "with the second in front if you need it",
                     count > CRON_FIELDS ? "many" : "few");
    bool any[CRON_FIELDS] = {0};
    size_t first = CRON_FIELDS - count;
    cron->values[CRON_SECOND] = first ? 1 : 0; /* second 0, unless the field is there */
    for (size_t i = first; i < CRON_FIELDS; i++)
        if (!parse_field(parser, &ranges[i], words[i - first], &cron->values[i], &any[i]))
            return false;
    cron->either_day = !any[CRON_DAY] && !any[CRON_WEEKDAY];
    return true;
}

static bool parse_descriptor(const struct parser *parser, struct slice text, struct cron *cron)
{
    for (size_t i = 0; i < countof(descriptors); i++)
        if (slice_eq(text, slice_of(descriptors[i].name)))
            return parse_fields(parser, descriptors[i].schedule, cron);
    if (slice_has_prefix(text, SLICE("@every")))
        return fault(parser, text, "@every is not supported: use a step, as in */5 * * * *");
    return fault(parser, text,
                 "\"%.*s\" must be @yearly, @annually, @monthly, @weekly, @daily, @midnight or "
                 "@hourly",
                 QUOTED(text));
}

bool cron_parse(const char *text, struct cron *cron, struct err *err)
{
    const struct parser parser = {text, err};
    struct cron parsed = {.zone_name = SLICE("")};
    const char *rest = text;
    struct slice word = next_word(&rest);
    if (slice_has_prefix(word, SLICE("CRON_TZ=")) || slice_has_prefix(word, SLICE("TZ=")))
        split(&word, '=', &parsed.zone_name);
    else
        rest = text;
    struct slice schedule = slice_trim(slice_of(rest));
    if (slice_has_prefix(schedule, SLICE("@")) ? !parse_descriptor(&parser, schedule, &parsed)
                                               : !parse_fields(&parser, rest, &parsed))
        return false;
    *cron = parsed;
    return true;
}

static bool has(const struct cron *cron, enum cron_field field, int64_t value)
{
    return cron->values[field] >> value & 1;
}

static bool has_date(const struct cron *cron, struct civil_date date)
{
    bool day = has(cron, CRON_DAY, date.day), weekday = has(cron, CRON_WEEKDAY, date.weekday);
    return has(cron, CRON_MONTH, date.month) &&
           (cron->either_day ? day || weekday : day && weekday);
}

/* The first match from `local_s` on a clock that never changes, or at least `end_s`. */
static int64_t next_on_clock(const struct cron *cron, int64_t local_s, int64_t end_s)
{
    while (local_s < end_s) {
        int64_t of_day_s = (local_s % SECONDS_PER_DAY + SECONDS_PER_DAY) % SECONDS_PER_DAY;
        int64_t unit_s = !has_date(cron, civil_date_at(local_s))       ? SECONDS_PER_DAY
                         : !has(cron, CRON_HOUR, of_day_s / 3600)      ? 3600
                         : !has(cron, CRON_MINUTE, of_day_s / 60 % 60) ? 60
                         : !has(cron, CRON_SECOND, of_day_s % 60)      ? 1
                                                                       : 0;
        if (!unit_s)
            break;
        local_s += unit_s - of_day_s % unit_s;
    }
    return local_s;
}

bool cron_next(const struct cron *cron, const struct zone *zone, int64_t after_s, int64_t *next_s)
{
    int64_t horizon_s = after_s + HORIZON_S;
    for (int64_t from_s = after_s + 1; from_s < horizon_s;) {
        struct zone_span span = zone_at(zone, from_s);
        int64_t end_s = MIN(span.until_s, horizon_s);
        int64_t match_s =
            next_on_clock(cron, from_s + span.offset_s, end_s + span.offset_s) - span.offset_s;
        if (match_s < end_s) {
            *next_s = match_s;
            return true;
        }
        from_s = end_s;
    }
    return false;
}
