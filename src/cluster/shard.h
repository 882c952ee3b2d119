/* shard.h: who owns the revisions that have a hard limit, where there are several replicas. They
 * are spread over shards by their names, and a set of shards is the bits of a uint64_t. */
#pragma once

#include "base/address.h"

enum {
    SHARD_COUNT = 64
};

struct shard_owner {
    enum {
        SHARD_HERE,
        SHARD_ELSEWHERE, /* at `address` */
        SHARD_UNOWNED,   /* for now, so requests wait */
        SHARD_CUT_OFF,   /* this replica is, so requests are refused */
    } state;
    union address address;
};
