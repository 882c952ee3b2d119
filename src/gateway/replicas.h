/* replicas.h: the gateway as one of several. A revision with a containerConcurrency has one owner,
 * which alone gives out its slots; the others relay its requests there. A revision is named
 * "namespace/name" here. For any thread, but one call at a time. */
#pragma once

#include <jansson.h>

#include "cluster/shard.h"

struct gateway;

/* Once this returns, no slot is given out in a shard that is not HERE. A gateway that has a
 * listener for peers starts with none. */
void gateway_set_owners(struct gateway *gateway, const struct shard_owner owners[SHARD_COUNT]);

/* That replica is gone, perhaps without closing a connection. Requests that it has not begun to
 * answer are sent again if that is safe, and else fail. */
void gateway_lose_owner(struct gateway *gateway, const union address *owner);

/* What is still in flight for revisions that are no longer owned here: {revision: {pod: count}}. */
json_t *gateway_read_leftovers(struct gateway *gateway);

/* The sum of the others' leftovers. Those slots count as taken until the next call. */
void gateway_set_leftovers(struct gateway *gateway, const json_t *leftovers);

/* The revisions that have had requests since the last call, or have some now, as
 * {revision: {"requests", "requestUs", "open", "waiting", "pods": {pod: count}}}. The first two are
 * the growth since that call. A relayed request counts at its owner. */
json_t *gateway_take_demand(struct gateway *gateway);

/* For the control loop. Only the leader writes the status of Ingresses. A gateway starts as one. */
void gateway_set_leading(struct gateway *gateway, bool leading);
