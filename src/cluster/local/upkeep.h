/* upkeep.h: what a Kubernetes control plane does unasked: it provides the fixed namespaces and a
 * ServiceAccount in each namespace, and lets Events expire. */
#pragma once

#include "cluster/local/state.h"

enum {
    UPKEEP_EVENTS_MAX = 2000,
    UPKEEP_EVENT_LIFE_MS = 60 * 60 * 1000,
};

/* Also writes Serving's ConfigMaps, if this is the first start. */
struct upkeep *upkeep_new(struct local *local, struct err *err);

/* Takes NULL. */
void upkeep_free(struct upkeep *upkeep);
