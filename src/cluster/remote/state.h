/* state.h: what the files of the remote cluster share. */
#pragma once

#include "cluster/local/state.h"
#include "cluster/remote.h"

struct mirrored {
    const struct remote_kind *spec; /* NULL: the kind is not mirrored */
    struct selector *labels;
    struct informer *informer;
    struct map whole;   /* with on_demand: the keys of those that are kept whole */
    struct map deleted; /* key → uid, of those that knap has deleted and the watch has not yet */
};

struct remote {
    struct local mirror; /* a store in memory, which is searched and watched as the local one is */
    struct link *link;
    struct caller *caller;
    struct recorder *recorder;
    struct mirrored kinds[KIND_COUNT];
    struct delay *recovery; /* armed after a read that failed, and so passed for "absent" */
    void (*synced)(void *arg);
    void *arg;
};

static inline struct remote *remote_of(const struct cluster *cluster)
{
    return container_of(local_of(cluster), struct remote, mirror);
}
