#include "telemetry/family_text.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "telemetry/exposition.h"

/* The labels for the members of a meter_name; NULL leaves one out. */
struct naming {
    const char *ns, *name, *parent, *detail;
    const char *absent_detail;
    const char *destination; /* the prefix of messaging_destination_name */
};

static const struct naming names_1_14[METER_KINDS] = {
    [METER_REVISION] = {"namespace_name", "revision_name", "configuration_name", "service_name",
                        "unknown"},
    [METER_BROKER] = {"namespace_name", "broker_name"},
    [METER_TRIGGER] = {"namespace_name", "trigger_name", "broker_name", "filter_type", "any"},
    [METER_SUBSCRIPTION] = {"namespace_name", "subscription_name", "channel_name"},
    [METER_PING_SOURCE... METER_KAFKA_SOURCE] = {"namespace_name", "name"},
};

static const struct naming names_otel[METER_KINDS] = {
    [METER_REVISION] = {"k8s_namespace_name", "kn_revision_name", "kn_configuration_name",
                        "kn_service_name"},
    [METER_BROKER] = {"kn_broker_namespace", "kn_broker_name"},
    [METER_TRIGGER] = {"kn_broker_namespace", NULL, "kn_broker_name", .destination = "trigger"},
    [METER_CHANNEL] = {"kn_channel_namespace", "kn_channel_name"},
    [METER_SUBSCRIPTION] = {"kn_channel_namespace", NULL, "kn_channel_name",
                            .destination = "subscription"},
    [METER_PING_SOURCE... METER_KAFKA_SOURCE] = {"kn_source_namespace", "kn_source_name"},
};

/* Sources of two kinds may have one name. */
static const char *const source_groups[METER_KINDS] = {
    [METER_PING_SOURCE] = "pingsources.sources.knative.dev",
    [METER_API_SERVER_SOURCE] = "apiserversources.sources.knative.dev",
    [METER_KAFKA_SOURCE] = "kafkasources.sources.knative.dev",
};

static void add_names(struct buf *labels, const struct family *family,
                      const struct meter_name *name)
{
    bool otel = family->set == FAMILY_OTEL;
    const struct naming *naming = &(otel ? names_otel : names_1_14)[name->kind];
    const char *const pairs[][2] = {
        {naming->ns, name->ns},
        {naming->detail, *name->detail ? name->detail : naming->absent_detail},
        {naming->parent, name->parent},
        {naming->name, name->name},
        {otel ? "kn_source_resourcegroup" : "resource_group", source_groups[name->kind]},
    };
    for (size_t i = 0; i < countof(pairs); i++)
        if (pairs[i][0])
            exposition_label(labels, pairs[i][0], pairs[i][1]);
    if (naming->destination) {
        scoped(free_drop) char *text =
            xasprintf("%s:%s.%s", naming->destination, name->name, name->ns);
        exposition_label(labels, "messaging_destination_name", text);
    }
    if (family->constant)
        buf_printf(labels, ",%s", family->constant);
}

static void add_status(struct buf *labels, const struct family *family, int status)
{
    char code[16] = SERIES_OTHER_TEXT, class[16] = SERIES_OTHER_TEXT;
    if (status != SERIES_OTHER_STATUS) {
        snprintf(code, sizeof code, "%d", status);
        snprintf(class, sizeof class, "%dxx", status / 100);
    }
    if (family->set == FAMILY_OTEL) {
        exposition_label(labels, "http_response_status_code", code);
    } else {
        exposition_label(labels, "response_code", code);
        exposition_label(labels, "response_code_class", class);
    }
}

/* The tags that stand for no tag of the user's are recorded as 1.14 spells them. */
static const char *text_of(const struct family *family, const struct series *series)
{
    static const char *const tags[][2] = {
        {"DEFAULT", "kn:default"}, {"UNDEFINED", "kn:undefined"}, {"DISABLED", "kn:disabled"}};
    if (family->set == FAMILY_OTEL && family->measure == MEASURE_REQUEST)
        for (size_t i = 0; i < countof(tags); i++)
            if (text_eq(series->text, tags[i][0]))
                return tags[i][1];
    return series->text;
}

static bool read_scale(const struct tally *tally, enum scale_value which, double *value)
{
    const struct scale_sample *scale = &tally->scale;
    const double values[] = {
        [SCALE_DESIRED] = scale->desired,
        [SCALE_REQUESTED] = scale->requested,
        [SCALE_READY] = scale->ready,
        [SCALE_NOT_READY] = tally->unready.all,
        [SCALE_PENDING] = tally->unready.pending,
        [SCALE_TERMINATING] = tally->unready.terminating,
        [SCALE_PANICKING] = scale->panicking,
        [SCALE_EXCESS_CAPACITY] = scale->excess_capacity,
        [SCALE_CONCURRENCY] = scale->concurrency,
        [SCALE_OPEN] = scale->open,
        [SCALE_WAITING] = scale->waiting,
        [SCALE_IN_FLIGHT] = scale->open - MIN(scale->waiting, scale->open),
        [SCALE_STABLE_CONCURRENCY] = scale->stable,
        [SCALE_PANIC_CONCURRENCY] = scale->panic,
        [SCALE_TARGET_CONCURRENCY] = scale->target,
        [SCALE_STABLE_RPS] = scale->stable,
        [SCALE_PANIC_RPS] = scale->panic,
        [SCALE_TARGET_RPS] = scale->target,
    };
    *value = values[which];
    return tally->scaled &&
           (which < SCALE_STABLE_CONCURRENCY || scale->rps == (which >= SCALE_STABLE_RPS));
}

static void write_histogram(struct buf *out, const struct family *family, struct buf *labels,
                            const struct histogram *histogram)
{
    double count = (double)histogram_count(histogram, INT64_MAX);
    if (family->type == FAMILY_COUNTER) {
        exposition_sample(out, family->name, "", labels, count);
        return;
    }
    size_t len = labels->len;
    for (const int64_t *bound = family->bounds; bound;
         bound = *bound == INT64_MAX ? NULL : bound + 1) {
        if (*bound == INT64_MAX)
            buf_add_text(labels, ",le=\"+Inf\"");
        else
            buf_printf(labels, ",le=\"%g\"", (double)*bound / family->unit_us);
        exposition_sample(out, family->name, "_bucket", labels,
                          (double)histogram_count(histogram, *bound));
        buf_truncate(labels, len);
    }
    exposition_sample(out, family->name, "_sum", labels,
                      (double)histogram->sum_us / family->unit_us);
    exposition_sample(out, family->name, "_count", labels, count);
}

static bool same_labels(const struct family *family, const struct series *a, const struct series *b)
{
    return a->measure == b->measure && (!family->by_status || a->status == b->status) &&
           (!family->by_text || text_eq(text_of(family, a), text_of(family, b)));
}

/* Adds up the series that the family does not tell from `series`. False unless it is the first. */
static bool sum_alike(const struct family *family, const struct tally *tally,
                      const struct series *series, struct histogram *sum)
{
    bool reached = false;
    for (const struct series *other = tally->series; other; other = other->next) {
        reached |= other == series;
        if (!same_labels(family, series, other))
            continue;
        if (!reached)
            return false;
        histogram_merge(sum, &other->histogram);
    }
    return true;
}

void family_write(struct buf *out, const struct family *family, const struct tally *tally)
{
    const struct meter_name *name = meter_name(tally->meter);
    if (!(family->kinds & 1U << name->kind))
        return;
    scoped(buf_fini) struct buf labels = {0};
    add_names(&labels, family, name);
    if (family->type == FAMILY_GAUGE) {
        double value;
        if (read_scale(tally, family->value, &value))
            exposition_sample(out, family->name, "", &labels, value);
        return;
    }

    size_t len = labels.len;
    for (const struct series *series = tally->series; series; series = series->next) {
        struct histogram sum = {0};
        if (series->measure != family->measure || !sum_alike(family, tally, series, &sum))
            continue;
        buf_truncate(&labels, len);
        if (family->by_status && series->status)
            add_status(&labels, family, series->status);
        if (family->by_text)
            exposition_label(&labels, family->by_text, text_of(family, series));
        write_histogram(out, family, &labels, &sum);
    }
}

void family_write_head(struct buf *out, const struct family *family)
{
    static const char *const types[] = {[FAMILY_COUNTER] = "counter",
                                        [FAMILY_HISTOGRAM] = "histogram",
                                        [FAMILY_SUMMARY] = "summary",
                                        [FAMILY_GAUGE] = "gauge"};
    exposition_family(out, family->name, types[family->type], family->help);
}
