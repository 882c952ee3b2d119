/* observer.h: telemetry, with its settings and pod counts taken from the cluster. For both modes.
 */
#pragma once

#include "base/err.h"

struct buf;
struct cluster;
struct observer;

/* `metrics_fd` is as in telemetry_options, and `more` as write_more in scrape_hooks. */
struct observer *observer_new(struct cluster *cluster, int metrics_fd,
                              void (*more)(void *arg, struct buf *out), void *arg, struct err *err);

/* Takes NULL. Call it once the threads that serve requests have ended. */
void observer_free(struct observer *observer);
