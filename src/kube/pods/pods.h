/* pods.h: tells which pods of revisions take requests. Every replica has one. For the control
 * loop.
 *
 * A pod takes requests while the kubelet calls it Ready, and before that as soon as this replica's
 * own probes have passed. It gets no new request once it is draining or being deleted. */
#pragma once

#include "base/address.h"

struct cluster;
struct pods;

/* The first three are as their namesakes in gateway.h. */
struct pods_hooks {
    void (*ready)(void *arg, const char *ns, const char *revision, const char *pod,
                  const union address *address);
    void (*retire)(void *arg, const char *ns, const char *revision, const char *pod);
    void (*failed)(void *arg, const char *ns, const char *revision, const char *reason,
                   const char *message);

    /* Asked only on the leader: the requests in flight at the pod, from every replica. */
    uint32_t (*load)(void *arg, const char *ns, const char *revision, const char *pod);
    void *arg;
};

/* Has told of the pods that are Ready when it returns. */
struct pods *pods_new(struct cluster *cluster, const struct pods_hooks *hooks);

/* Takes NULL. */
void pods_free(struct pods *pods);
