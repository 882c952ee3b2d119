/* routing_state.h: which Routes use a Revision or a Configuration.
 *
 * The annotation `routes` lists them. A Revision is `active` while the list has an entry, and
 * `reserve` afterwards, which lets it scale to zero and be collected. A Route adds its own name.
 * The object takes a name off when that Route no longer needs it, so nobody searches a namespace.
 */
#pragma once

#include "cluster/controller.h"

/* Sets the label and, if that changes it, the time of the change. */
void routing_state_set(json_t *revision, const char *state, int64_t now_ms);

/* Enters the Route in all that it names or, if it is being deleted, takes it out. */
bool routing_state_sync(struct pass *pass, const json_t *route, struct err *err);
