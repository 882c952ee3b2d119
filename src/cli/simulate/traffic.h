/* traffic.h: the requests in a log. A line is either one of knap's request log, with its default
 * template, or "TIME SECONDS": an arrival in RFC 3339 or Unix seconds, and the time at the pod. */
#pragma once

#include <stdio.h>

#include "autoscale/simulation.h"
#include "base/json.h"

/* Set what to pick, and zero the rest. */
struct traffic {
    const char *ns, *service; /* NULL: any. `service` may also name a revision */

    struct simulated_request *requests; /* in order of arrival */
    size_t count;
    /* The median wait of the requests that had to wait although they came alone; else negative. */
    int64_t cold_start_us;
    size_t skipped, first_skipped; /* lines in neither form, and the number of the first */
};

/* Fails unless it finds requests, all of one service. */
bool traffic_read(struct traffic *traffic, FILE *log, struct err *err);
void traffic_fini(struct traffic *traffic);
