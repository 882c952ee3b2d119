/* shrink.h: scale-down that takes idle pods, and cuts no request. For the leader's control loop.
 *
 * A ReplicaSet knows nothing of load. So the pods that are to go are first marked as draining,
 * which takes them out of every replica's gateway, and given the lowest deletion cost. Only when
 * they are empty do the replicas go down. All state is in those annotations, so a new leader
 * carries on. */
#pragma once

#include "cluster/cluster.h"
#include "kube/pods/pods.h"

enum {
    /* Until then, a replica that has yet to see the mark may send the pod a request. */
    SHRINK_SETTLE_MS = 1000
};

enum shrink_mark {
    SHRINK_STAYS,
    SHRINK_DRAINING,
    SHRINK_DRAINED,
};

struct shrink_pod {
    json_t *object;
    bool ready;
    uint32_t load;
    int64_t created_ms;
    int64_t draining_ms, patience_ms; /* how long it has been marked, and may be */
    enum shrink_mark mark;
};

/* Sorts and marks `pods`, so that `want` stay. Returns the replicas to set now. No I/O. */
int32_t shrink_plan(struct shrink_pod *pods, size_t count, int32_t want);

/* Takes a step towards `*replicas`, and raises that to what may be set now. */
bool shrink_step(struct cluster *cluster, const struct pods_hooks *hooks, const json_t *deployment,
                 int32_t *replicas, struct err *err);

/* Makes this pod the first to go. If its revision then does not shrink, the next step undoes it. */
bool shrink_choose(struct cluster *cluster, const json_t *pod, struct err *err);
