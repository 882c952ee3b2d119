/* scrape.h: the metrics in Prometheus' text format, a piece at a time, so that thousands of awake
 * revisions neither hold up the control loop nor need their text in memory. No I/O. */
#pragma once

#include "base/buf.h"
#include "telemetry/tally.h"

/* What is read only when someone scrapes. Either may be NULL. */
struct scrape_hooks {
    struct unready_pods (*count_pods)(void *arg, const char *ns, const char *revision);
    /* Appends whole families: see exposition.h. */
    void (*write_more)(void *arg, struct buf *out);
    void *arg;
};

/* knap's own names are always there. */
struct scrape_names {
    bool of_1_14, of_otel;
};

struct scrape *scrape_new(struct scrape_names names, const struct scrape_hooks *hooks,
                          int64_t now_ms);
void scrape_free(struct scrape *scrape);

/* Does a small amount of work, and appends what that gives. False at the end. */
bool scrape_step(struct scrape *scrape, struct buf *out);
