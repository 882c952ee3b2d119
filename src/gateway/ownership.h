/* ownership.h: the side of queues that only several replicas need. No I/O. The functions on all
 * queues have the contracts of their namesakes in replicas.h; the rest is safe on any thread. */
#pragma once

#include "gateway/queue.h"

/* Makes `queues` one of several, before it has any queue. queues_fini frees it. */
void queues_share(struct queues *queues);

void queues_set_owners(struct queues *queues, const struct shard_owner owners[SHARD_COUNT]);
json_t *queues_read_leftovers(struct queues *queues);
void queues_set_leftovers(struct queues *queues, const json_t *leftovers);
json_t *queues_take_demand(struct queues *queues);

/* These two need no queues_share. From the first on, the successor owns every queue. */
void queues_leave(struct queues *queues);
json_t *queues_read_loads(struct queues *queues);

/* A reference to the queue in which the guest's requests go to the successor. */
struct queue *queues_open_for_guest(struct queues *queues);
#define QUEUE_FOR_GUEST "/" /* its name */

/* Whether its slots are not this replica's to give. */
bool queue_is_away(const struct queue *queue);

/* Whether a request is to be relayed now, and where. A queue that is away and has no such owner
 * keeps its tickets waiting, and recalls them when it has. */
bool queue_find_owner(struct queue *queue, union address *owner);

/* The owner could not be reached, and is left alone. If the result is true the caller must call
 * queue_owner_rouse in QUEUE_REST_MS. */
bool queue_owner_refused(struct queue *queue);
void queue_owner_rouse(struct queue *queue);
