#include "telemetry/series.h"

#include <stdatomic.h>

#include "base/alloc.h"

enum {
    TEXTS_MAX = 100,    /* the length of a list from which it takes no new text */
    STATUSES_MAX = 128, /* and no new status */
    CROWDED = 100000,   /* series in the process, some 40 MB */
    CROWDED_LIMIT = 16, /* then in place of both */
};

const int64_t series_bounds_us[SERIES_BOUNDS] = {
    100,     250,     500,     1000,     2000,     5000,     10000,     20000,     25000,   40000,
    50000,   60000,   75000,   80000,    100000,   150000,   200000,    250000,    300000,  350000,
    400000,  450000,  500000,  600000,   700000,   750000,   800000,    900000,    1000000, 2000000,
    2500000, 5000000, 7500000, 10000000, 20000000, 50000000, 100000000, 300000000,
};

static _Atomic size_t series_count;

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    into->sum_us += from->sum_us;
    for (size_t i = 0; i < countof(into->buckets); i++)
        into->buckets[i] += from->buckets[i];
}

uint64_t histogram_count(const struct histogram *histogram, int64_t bound_us)
{
    uint64_t count = bound_us == INT64_MAX ? histogram->buckets[SERIES_BOUNDS] : 0;
    for (size_t i = 0; i < SERIES_BOUNDS && series_bounds_us[i] <= bound_us; i++)
        count += histogram->buckets[i];
    return count;
}

static bool is_printable(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if ((unsigned char)text.data[i] < ' ' || (unsigned char)text.data[i] > '~')
            return false;
    return true;
}

struct series *series_open(struct series **list, const struct measurement *key)
{
    size_t length = 0;
    struct series **end = list;
    for (; *end; end = &(*end)->next, length++)
        if (series_is(*end, key))
            return *end;

    bool crowded = series_count >= CROWDED;
    struct measurement plain = *key;
    if (key->text.len && (length >= (crowded ? CROWDED_LIMIT : TEXTS_MAX) ||
                          key->text.len > SERIES_TEXT_MAX || !is_printable(key->text)))
        plain.text = SLICE(SERIES_OTHER_TEXT);
    if (key->status && length >= (crowded ? CROWDED_LIMIT : STATUSES_MAX) &&
        slice_eq(plain.text, key->text))
        plain.status = SERIES_OTHER_STATUS;
    if (plain.status != key->status || !slice_eq(plain.text, key->text))
        return series_open(list, &plain);

    struct series *series = *end = xcalloc(1, sizeof *series + key->text.len + 1);
    series->measure = key->measure;
    series->status = key->status;
    series->text_len = key->text.len;
    if (key->text.len)
        memcpy(series->text, key->text.data, key->text.len);
    series_count++;
    return series;
}

void series_merge(struct series **into, struct series *from)
{
    for (const struct series *s = from; s; s = s->next) {
        struct measurement key = {s->measure, s->status, {s->text, s->text_len}, 0};
        histogram_merge(&series_open(into, &key)->histogram, &s->histogram);
    }
    series_free(from);
}

void series_free(struct series *list)
{
    for (struct series *next = NULL; list; list = next) {
        next = list->next;
        free(list);
        series_count--;
    }
}
