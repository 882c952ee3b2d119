/* client.h: what the server holds of the keeper. Shared by keeper.c and client.c. */
#pragma once

#include "base/list.h"
#include "node/keeper/cgroup.h"
#include "node/keeper/layout.h"
#include "node/keeper/protocol.h"

struct keeper {
    struct keeper_info info;
    struct wire greeting; /* holds some of the info's strings */
    struct layout layout;
    struct cgroup_tree cgroups;
    json_t *survivors;
    int control; /* for the main thread */
    int socket;  /* for the loop */

    /* Between keeper_attach and keeper_detach, and for that loop alone. */
    struct conduit *conduit;
    struct delay *refusal; /* will fail the calls that no answer can come for */
    bool gone;
    uint64_t last_call;
    struct list calls, pods;
};
