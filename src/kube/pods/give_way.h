/* give_way.h: has idle pods of revisions give their devices to a revision's pod that no node takes
 * for lack of one. For the leader's control loop. */
#pragma once

#include "kube/pods/pods.h"

struct give_way_options {
    const struct pods_hooks *pods; /* must outlive it */

    /* When the pod's last request ended, on the monotonic clock; 0 if that is not known. */
    int64_t (*last_used_ms)(void *arg, const char *ns, const char *revision, const char *pod);
    void (*yield)(void *arg, const char *ns, const char *revision, int32_t pods); /* autoscale's */
    void *arg;
};

struct give_way *give_way_new(struct cluster *cluster, const struct give_way_options *options);
void give_way_free(struct give_way *give_way);
