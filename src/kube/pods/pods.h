/* pods.h: tells which pods of revisions take requests. Every replica has one. For the control
 * loop. */
#pragma once

#include "base/address.h"

struct cluster;
struct pods;

/* As gateway_pod_ready and gateway_pod_retire. Called on any thread, one at a time. */
struct pods_hooks {
    void (*ready)(void *arg, const char *ns, const char *revision, const char *pod,
                  const union address *address);
    void (*retire)(void *arg, const char *ns, const char *revision, const char *pod);
    void *arg;
};

/* Has told of the pods that are Ready when it returns. */
struct pods *pods_new(struct cluster *cluster, const struct pods_hooks *hooks, struct err *err);

/* Takes NULL. */
void pods_free(struct pods *pods);
