/* fleet.h: a controller, and at most one Kafka client for each of its objects. For the control
 * loop. The fleet is the context of each pass, and an object gets one when its client has news. */
#pragma once

#include "base/map.h"
#include "cluster/controller.h"
#include "eventing/kafka/client.h"

struct fleet {
    struct cluster *cluster;
    struct plane *plane;
    struct controller *controller;
    struct map clients; /* by source_key */
};

void fleet_init(struct fleet *fleet, struct cluster *cluster, struct plane *plane,
                const struct controller_type *type);
/* The first asks every client to stop, and the second waits for them. */
void fleet_stop(struct fleet *fleet);
void fleet_fini(struct fleet *fleet);

/* Has the pass's object run a client with this role and these settings, and gives its state. One
 * that differs, or is spent, ends first: meanwhile the result is NULL, and `state` says why. */
struct kafka_client *fleet_run(struct pass *pass, const struct kafka_role *role,
                               const json_t *settings, struct kafka_state *state);

/* Stops its client. Returns whether it has none any more. */
bool fleet_dismiss(struct pass *pass);

extern const struct controller_type kafka_source_controller, kafka_sink_controller;
