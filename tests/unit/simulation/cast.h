/* cast.h: the real controllers of Serving, Eventing and the autoscaler, among stand-ins for what
 * does I/O: a node whose pods start at once, a gateway with a steady load, and the event plane. */
#pragma once

#include "cluster/world.h"

struct cast *cast_new(struct world *world);
void cast_free(struct cast *cast);

/* The controllers start again, and have forgotten everything. */
void cast_restart(struct cast *cast);

/* The requests that are open, from now on, at each Revision that an Ingress leads to. */
void cast_set_load(struct cast *cast, uint32_t open);
uint32_t cast_load_of(const struct cast *cast, const char *revision);

/* What the plane has been told: topic → subscriber → its destinations. Borrowed. */
const json_t *cast_topics(const struct cast *cast);
