#include "api/delivery.h"

#include <ctype.h>
#include <math.h>

#include "base/json.h"
#include "base/text.h"

#define DAY_MS 86400e3
/* A hundred years, so that sums of waits and times stay far from overflow. */
#define DURATION_MAX_MS (36525 * DAY_MS)

/* In the order in which they may appear. A year and a month are the Gregorian means. */
static const struct {
    char letter;
    bool of_time;
    double ms;
} units[] = {
    {'Y', false, 365.2425 * DAY_MS},
    {'M', false, 30.436875 * DAY_MS},
    {'W', false, 7 * DAY_MS},
    {'D', false, DAY_MS},
    {'H', true, 3600e3},
    {'M', true, 60e3},
    {'S', true, 1e3},
};

static bool take_number(const char **text, double *number)
{
    const char *c = *text;
    double value = 0, place = 1;
    if (!isdigit((unsigned char)*c))
        return false;
    for (; isdigit((unsigned char)*c); c++)
        value = value * 10 + (*c - '0');
    if ((*c == '.' || *c == ',') && isdigit((unsigned char)c[1]))
        for (c++; isdigit((unsigned char)*c); c++)
            value += (*c - '0') * (place /= 10);
    *text = c;
    *number = value;
    return true;
}

static bool sum_parts(const char *c, double *total_ms)
{
    bool of_time = false;
    size_t unit = 0;
    do {
        double number;
        if (*c == 'T' && !of_time) {
            of_time = true;
            c++;
        }
        if (!take_number(&c, &number))
            return false;
        while (unit < countof(units) &&
               (units[unit].letter != *c || units[unit].of_time != of_time))
            unit++;
        if (unit == countof(units))
            return false;
        *total_ms += number * units[unit++].ms;
    } while (*++c);
    return true;
}

bool iso_duration_parse(const char *text, int64_t *ms, struct err *err)
{
    const char *start = text + (*text == '+' || *text == '-');
    double total_ms = 0;
    if (*start != 'P' || !sum_parts(start + 1, &total_ms))
        return err_set(err, ERR_INVALID,
                       "invalid value \"%s\": must be an ISO 8601 duration, such as PT0.5S or PT1M",
                       text);
    if (total_ms > DURATION_MAX_MS)
        return err_set(err, ERR_INVALID, "invalid value \"%s\": must be at most 100 years", text);
    /* The first rounding takes away the error of binary fractions. */
    int64_t whole = (int64_t)ceil(round(total_ms * 1e6) / 1e6);
    *ms = *text == '-' ? -whole : whole;
    return true;
}

static void read_duration(const json_t *delivery, const char *field, int64_t min_ms, int64_t *ms,
                          struct err *err)
{
    const char *text = obj_str(delivery, field);
    scoped(err_fini) struct err fault = {0};
    int64_t value = 0;
    if (!text)
        return;
    if (!iso_duration_parse(text, &value, &fault))
        err_add_cause(err, field, "%s", fault.message);
    else if (value < min_ms)
        err_add_cause(err, field, "invalid value \"%s\": must %s", text,
                      min_ms ? "be above zero" : "not be negative");
    else
        *ms = value;
}

/* 1 or 2 for the word that the field has, and otherwise 0. */
static int read_choice(const json_t *delivery, const char *field, const char *first,
                       const char *second, struct err *err)
{
    const char *text = obj_str(delivery, field);
    int choice = text_eq(text, first) ? 1 : text_eq(text, second) ? 2 : 0;
    if (text && !choice)
        err_add_cause(err, field, "invalid value \"%s\": must be %s or %s", text, first, second);
    return choice;
}

bool delivery_spec_parse(const json_t *delivery, struct delivery_spec *spec, struct err *err)
{
    size_t causes = err->cause_count;
    int64_t retry = obj_int(delivery, "retry", spec->retry);
    if (retry < 0 || retry > INT32_MAX)
        err_add_cause(err, "retry", "must be a count, from 0");
    else
        spec->retry = (int32_t)retry;
    int policy = read_choice(delivery, "backoffPolicy", "linear", "exponential", err);
    if (policy)
        spec->backoff_policy = policy == 1 ? BACKOFF_POLICY_LINEAR : BACKOFF_POLICY_EXPONENTIAL;
    int format = read_choice(delivery, "format", "json", "binary", err);
    if (format)
        spec->structured = format == 1;
    read_duration(delivery, "backoffDelay", 0, &spec->backoff_delay_ms, err);
    read_duration(delivery, "timeout", 1, &spec->timeout_ms, err);
    read_duration(delivery, "retryAfterMax", 0, &spec->retry_after_max_ms, err);
    return err->cause_count == causes;
}
