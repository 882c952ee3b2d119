/* clock_step.h: what follows when the wall clock is set. Every armed alarm goes off, so each
 * reconciler that waits for a date works its wait out again. */
#pragma once

#include "cluster/cluster.h"

/* The wall time just after the latest step, or 0. A stored time from before it says nothing about
 * how long ago that was. */
int64_t cluster_clock_stepped_ms(struct cluster *cluster);

/* For cluster_init. */
void cluster_watch_clock(struct cluster *cluster);
