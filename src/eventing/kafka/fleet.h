/* fleet.h: at most one Kafka client for each object of a controller. For the control loop. An
 * object gets a pass when its client has news. Start from a zeroed one with its plane. */
#pragma once

#include "base/map.h"
#include "cluster/controller.h"
#include "eventing/kafka/client.h"

struct fleet {
    struct plane *plane;
    struct controller *controller; /* of the passes */
    struct map clients;            /* by source_key */
};

/* The first asks every client to stop, and the second waits for them and leaves none. */
void fleet_stop(struct fleet *fleet);
void fleet_fini(struct fleet *fleet);

/* Has the pass's object run a client with this role and these settings, and gives its state. One
 * that differs, or is spent, ends first: meanwhile the result is NULL, and `state` says why. */
struct kafka_client *fleet_run(struct fleet *fleet, struct pass *pass,
                               const struct kafka_role *role, const json_t *settings,
                               struct kafka_state *state);

/* Stops its client. Returns whether it has none any more. */
bool fleet_dismiss(struct fleet *fleet, struct pass *pass);

/* The context of each is its fleet. */
extern const struct controller_type kafka_source_controller, kafka_sink_controller;
