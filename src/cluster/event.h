/* event.h: core Events, the lines at the end of `kubectl describe`. */
#pragma once

#include "cluster/cluster.h"

/* Records that something happened to `object`. `type` is "Normal" or "Warning", and `reason` is
 * CamelCase. A repeat raises the count of the Event that exists. Events are bounded in size and
 * number, last an hour, and are dropped if they cannot be written. */
void cluster_event_record(struct cluster *cluster, const char *component, const json_t *object,
                          const char *type, const char *reason, const char *message);
