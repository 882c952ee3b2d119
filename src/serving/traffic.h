/* traffic.h: a Route's traffic block, resolved to Revisions.
 *
 * A target is {revisionName, percent, latestRevision}, with `tag` if it has one and
 * `configurationName` if it follows a Configuration. */
#pragma once

#include "api/condition.h"
#include "cluster/controller.h"

#define ALL_TRAFFIC_ASSIGNED "AllTrafficAssigned"

/* The targets of the Route that `set` marks. If one of them cannot take requests, marks
 * AllTrafficAssigned with the cause and gives NULL. */
json_t *traffic_resolve(struct pass *pass, const struct conditions *set);

/* What a host divides its requests among: all targets for the tag "", and otherwise the tagged one
 * at 100 percent. */
json_t *traffic_for_tag(const json_t *targets, const char *tag);

/* Adds the target, or its share to an entry that is equal in all else. Takes `target`. */
void traffic_merge(json_t *targets, json_t *target);
