/* reconcilers.h: what the files of this folder share. Each controller's context is the sources. */
#pragma once

#include "base/map.h"
#include "cluster/controller.h"
#include "cluster/discovery.h"
#include "eventing/source/sources.h"

enum {
    SOURCE_CONTROLLER_COUNT = 4
};

struct sources {
    struct sources_options options;
    struct controller *controllers[SOURCE_CONTROLLER_COUNT];
    struct map pings, watchers; /* by source_key */
    struct discovery discovery;
    const json_t *binding; /* the SinkBinding of the pass, which is newer than the stored one */
};

extern const struct controller_type ping_controller, api_server_controller, binding_controller,
    container_controller;

/* For map_clear. */
void ping_free(void *arg);

/* The cluster's mutator, whose `arg` is the sources: gives the object's containers the variables of
 * its SinkBinding. */
void binding_apply(void *arg, enum kind_id kind, json_t *object);
