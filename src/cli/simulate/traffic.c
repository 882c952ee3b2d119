#include "cli/simulate/traffic.h"

#include <assert.h>
#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

enum {
    LINE_MAX_BYTES = 1 << 20,
    REQUESTS_MAX = 50000000,
    SPAN_MAX_DAYS = 400,
    SERVICES_LISTED = 10,
};

#define DAY_S 86400
#define TIME_MAX_S 1e11 /* more is a count of milliseconds */

struct entry {
    struct simulated_request request;
    int64_t waited_us;
    bool refused;
};

struct reading {
    struct traffic *traffic;
    struct buf entries;
    json_t *services; /* keys "namespace/name" */
    size_t unpicked;
};

static bool parse_seconds(struct slice text, double max, int64_t *us)
{
    scoped(free_drop) char *copy = slice_dup(text);
    scoped(err_fini) struct err err = {0};
    double seconds;
    int64_t ms;
    if (text_has_suffix(copy, "ms") && duration_parse(copy, &ms, &err)) {
        seconds = (double)ms / 1000;
    } else {
        if (text_has_suffix(copy, "s"))
            copy[strlen(copy) - 1] = '\0';
        if (!text_to_double(copy, &seconds))
            return false;
    }
    if (seconds < 0 || seconds > max)
        return false;
    *us = llround(seconds * 1e6);
    return true;
}

static bool parse_time(struct slice text, int64_t *us)
{
    scoped(free_drop) char *copy = slice_dup(text);
    char *gap = strchr(copy, ' ');
    if (gap)
        *gap = 'T';
    int64_t ms;
    if (!time_parse(copy, &ms))
        return parse_seconds(text, TIME_MAX_S, us);
    *us = ms * 1000;
    return ms >= 0;
}

static struct slice cell(const char *start, const char *end)
{
    struct slice text = slice_trim((struct slice){start, end - start});
    bool quoted = text.len >= 2 && text.data[0] == '"' && text.data[text.len - 1] == '"';
    return quoted ? (struct slice){text.data + 1, text.len - 2} : text;
}

/* A space parts the two only if nothing else does, since a time may have one. */
static bool parse_pair(const char *line, struct entry *entry)
{
    struct slice all = slice_trim(slice_of(line));
    const char *end = all.data + all.len;
    const char *gap = strpbrk(all.data, ",;\t");
    if (!gap || gap >= end)
        gap = memrchr(all.data, ' ', all.len);
    return gap && parse_time(cell(all.data, gap), &entry->request.at_us) &&
           parse_seconds(cell(gap + 1, end), DAY_S, &entry->request.work_us);
}

static bool parse_record(const json_t *record, struct entry *entry)
{
    const char *waited = obj_str(record, "waited");
    int64_t latency_us;
    if (!parse_time(slice_of(obj_str(record, "time")), &entry->request.at_us) ||
        !parse_seconds(slice_of(obj_str(record, "httpRequest.latency")), DAY_S, &latency_us) ||
        (waited && !parse_seconds(slice_of(waited), DAY_S, &entry->waited_us)))
        return false;
    entry->request.work_us = MAX(latency_us - entry->waited_us, 0);
    entry->refused = !entry->request.work_us;
    return true;
}

static bool picks(struct reading *r, const json_t *record)
{
    const struct traffic *traffic = r->traffic;
    const char *ns = obj_str(record, "namespace"), *service = obj_str(record, "service");
    const char *revision = obj_str(record, "revision");
    if ((traffic->ns && !text_eq(traffic->ns, ns)) ||
        (traffic->service && !text_eq(traffic->service, service) &&
         !text_eq(traffic->service, revision)))
        return false;
    /* A probe takes no time, and wakes nothing. Nor does a core Service have a revision. */
    if (text_eq(obj_str(record, "httpRequest.latency"), "0s") || (revision && !*revision))
        return false;
    scoped(free_drop) char *key =
        xasprintf("%s/%s", ns ?: "", text_empty(service) ? revision ?: "" : service);
    json_object_set_new(r->services, key, json_true());
    return true;
}

static void read_line(struct reading *r, const char *line, size_t number)
{
    scoped(err_fini) struct err not_json = {0};
    json_auto_t *record = *line == '{' ? obj_parse(slice_of(line), &not_json) : NULL;
    struct entry entry = {0};
    if (!(record ? parse_record(record, &entry) : parse_pair(line, &entry))) {
        if (slice_trim(slice_of(line)).len && !r->traffic->skipped++)
            r->traffic->first_skipped = number;
    } else if (!record || picks(r, record)) {
        buf_add(&r->entries, &entry, sizeof entry);
    } else {
        r->unpicked++;
    }
}

static bool read_lines(struct reading *r, FILE *log, struct err *err)
{
    scoped(free_drop) char *line = xmalloc(LINE_MAX_BYTES);
    for (size_t number = 1; fgets(line, LINE_MAX_BYTES, log); number++) {
        if (strlen(line) == LINE_MAX_BYTES - 1)
            return err_set(err, ERR_TOO_LARGE, "line %zu is longer than 1 MiB", number);
        bool marked = number == 1 && text_has_prefix(line, "\xef\xbb\xbf");
        const char *start = line + (marked ? 3 : 0);
        read_line(r, start + strspn(start, " \t"), number);
        if (r->entries.len / sizeof(struct entry) > REQUESTS_MAX)
            return err_set(err, ERR_TOO_LARGE, "it has more than %d requests; take a part of it",
                           REQUESTS_MAX);
    }
    return !ferror(log) || err_errno(err, "cannot read it");
}

static bool check_choice(const struct reading *r, struct err *err)
{
    if (!r->entries.len && r->unpicked)
        return err_set(err, ERR_NOT_FOUND, "none of its %zu requests is for that service",
                       r->unpicked);
    if (!r->entries.len)
        return err_set(err, ERR_INVALID,
                       "it has no requests: a line must be of knap's request log, with the default "
                       "template, or \"TIME SECONDS\", as in \"2030-01-02T10:00:00Z 0.25\"");
    if (json_object_size(r->services) <= 1)
        return true;
    scoped(buf_fini) struct buf names = {0};
    size_t listed = 0;
    obj_each_key(key, r->services)
        if (listed++ < SERVICES_LISTED)
            buf_printf(&names, "%s%.200s", names.len ? ", " : "", key);
    return err_set(err, ERR_INVALID,
                   "it has requests for %zu services (%s%s); pick one with --service and -n",
                   listed, names.data, listed > SERVICES_LISTED ? ", ..." : "");
}

/* An entry starts with its arrival, so this orders those too. */
static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static int64_t estimate_cold_start(const struct entry *entries, size_t count)
{
    scoped(free_drop) int64_t *waits = xcalloc(count, sizeof *waits);
    size_t found = 0;
    int64_t busy_until_us = 0;
    for (const struct entry *e = entries; e < entries + count; e++) {
        if (e->waited_us && !e->refused && e->request.at_us >= busy_until_us)
            waits[found++] = e->waited_us;
        busy_until_us = MAX(busy_until_us, e->request.at_us + e->waited_us + e->request.work_us);
    }
    qsort(waits, found, sizeof *waits, compare_times);
    return found ? waits[found / 2] : -1;
}

static void reading_fini(struct reading *r)
{
    buf_fini(&r->entries);
    json_decref(r->services);
}

bool traffic_read(struct traffic *traffic, FILE *log, struct err *err)
{
    scoped(reading_fini) struct reading r = {.traffic = traffic, .services = json_object()};
    if (!read_lines(&r, log, err) || !check_choice(&r, err))
        return false;

    struct entry *entries = (void *)r.entries.data;
    assert(entries);
    traffic->count = r.entries.len / sizeof *entries;
    qsort(entries, traffic->count, sizeof *entries, compare_times);
    traffic->cold_start_us = estimate_cold_start(entries, traffic->count);
    traffic->requests = xcalloc(traffic->count, sizeof *traffic->requests);
    for (size_t i = 0; i < traffic->count; i++)
        traffic->requests[i] = entries[i].request;

    int64_t first_us = traffic->requests[0].at_us;
    int64_t last_us = traffic->requests[traffic->count - 1].at_us;
    return (last_us - first_us) / 1000000 / DAY_S < SPAN_MAX_DAYS ||
           err_set(err, ERR_INVALID, "its times run from %s to %s, which is over %d days",
                   time_format(first_us / 1000).text, time_format(last_us / 1000).text,
                   SPAN_MAX_DAYS);
}

void traffic_fini(struct traffic *traffic)
{
    free(traffic->requests);
}
