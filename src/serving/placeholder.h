/* placeholder.h: the core Services that make a Route's cluster-local names resolve to the gateway.
 * `set` marks the Route, and `hosts` are those of hosts.h. */
#pragma once

#include "api/condition.h"
#include "cluster/controller.h"

/* Whether the names are free. One that is taken may be another Route's host. */
bool placeholders_check(struct pass *pass, const struct conditions *set, const json_t *hosts,
                        struct err *err);

/* Points each at the Ingress's load balancer, and deletes those of tags that are gone. */
bool placeholders_apply(struct pass *pass, const struct conditions *set, const json_t *hosts,
                        const json_t *ingress, struct err *err);
