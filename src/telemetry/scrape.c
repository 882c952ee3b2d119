#include "telemetry/scrape.h"

#include "base/alloc.h"
#include "telemetry/exposition.h"
#include "telemetry/family_text.h"
#include "telemetry/meter_private.h"
#include "telemetry/printer.h"
#include "telemetry/span_queue.h"

struct scrape {
    unsigned sets;
    struct scrape_hooks hooks;
    size_t counted;       /* meters whose pods have been counted */
    size_t family, meter; /* what to write next */
    bool headed;          /* the family has had a sample */
    size_t count;
    struct meter *meters[]; /* not tallies, which may expire between two steps */
};

struct scrape *scrape_new(struct scrape_names names, const struct scrape_hooks *hooks,
                          int64_t now_ms)
{
    const struct list *tallies = tallies_gather(now_ms);
    size_t count = 0;
    list_foreach(tally, tallies, struct tally, link)
        count++;
    struct scrape *scrape = xcalloc(1, sizeof *scrape + count * sizeof(struct meter *));
    scrape->sets =
        FAMILY_KNAP | (names.of_1_14 ? FAMILY_1_14 : 0) | (names.of_otel ? FAMILY_OTEL : 0);
    scrape->hooks = *hooks;
    list_foreach(tally, tallies, struct tally, link)
        scrape->meters[scrape->count++] = meter_ref(tally->meter);
    return scrape;
}

void scrape_free(struct scrape *scrape)
{
    for (size_t i = 0; i < scrape->count; i++)
        meter_unref(scrape->meters[i]);
    free(scrape);
}

static void count_pods(const struct scrape_hooks *hooks, const struct meter *meter)
{
    if (hooks->count_pods && meter->tally && meter->tally->scaled)
        meter->tally->unready = hooks->count_pods(hooks->arg, meter->name.ns, meter->name.name);
}

static void write_tally(struct scrape *scrape, struct buf *out, const struct tally *tally)
{
    const struct family *family = &families[scrape->family];
    size_t before = out->len;
    if (!scrape->headed)
        family_write_head(out, family);
    size_t after_head = out->len;
    family_write(out, family, tally);
    if (out->len == after_head)
        buf_truncate(out, before);
    else
        scrape->headed = true;
}

static void write_counter(struct buf *out, const char *name, const char *help, uint64_t value)
{
    exposition_family(out, name, "counter", help);
    exposition_sample(out, name, "", &(struct buf){0}, (double)value);
}

bool scrape_step(struct scrape *scrape, struct buf *out)
{
    if (scrape->counted < scrape->count) {
        count_pods(&scrape->hooks, scrape->meters[scrape->counted++]);
    } else if (scrape->family == family_count) {
        write_counter(out, "knap_spans_dropped_total", "Spans that did not reach the collector",
                      span_queue_dropped());
        write_counter(out, "knap_log_lines_dropped_total",
                      "Request log lines that standard output had no room for", printer_dropped());
        if (scrape->hooks.write_more)
            scrape->hooks.write_more(scrape->hooks.arg, out);
        return false;
    } else if (scrape->meter == scrape->count || !(families[scrape->family].set & scrape->sets)) {
        scrape->family++;
        scrape->meter = 0;
        scrape->headed = false;
    } else {
        const struct tally *tally = scrape->meters[scrape->meter++]->tally;
        if (tally)
            write_tally(scrape, out, tally);
    }
    return true;
}
