/* state.h: what the files of the local cluster share. */
#pragma once

#include "cluster/backend.h"
#include "store/store.h"

struct local {
    struct cluster cluster;
    struct store *store;
    struct trees *trees;
    struct collector *collector;
    struct upkeep *upkeep;
    struct list parked_watches[KIND_COUNT]; /* those that have caught up */
    struct list woken_watches;
    struct alarm *watch_alarm;
};

static inline struct local *local_of(const struct cluster *cluster)
{
    return container_of(cluster, struct local, cluster);
}
