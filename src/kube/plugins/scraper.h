/* scraper.h: asks sidecars for the requests that reached them without passing a gateway. For the
 * leader's control loop. */
#pragma once

#include "base/macro.h"

struct cluster;
struct scraper;

struct scraped {
    uint64_t requests, request_us; /* running totals since the scraper was made */
    uint32_t open;
};

struct scraper *scraper_new(struct cluster *cluster);
void scraper_free(struct scraper *scraper);

/* What the revision's sidecars last said. It also asks them again, about once a second at most, so
 * a revision that nobody reads costs nothing. */
struct scraped scraper_read(struct scraper *scraper, const char *ns, const char *name);
