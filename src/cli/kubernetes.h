/* kubernetes.h: one replica of Kubernetes mode. For the control loop. */
#pragma once

#include "cli/standalone.h"

struct kubernetes;

struct kubernetes_options {
    struct listener public, internal, api, webhook, peers, health;
    struct listener tls, metrics; /* fd is -1 for one that is off */
    const char *data_dir;
    unsigned workers;
    bool serving, eventing; /* the halves that run */

    /* The replica could not start, and must now be freed. */
    void (*failed)(void *arg, const struct err *err);
    void *arg;
};

/* Answers health checks at once, and serves when it has read the cluster. `options` must outlive
 * the replica. */
struct kubernetes *kubernetes_new(uv_loop_t *loop, const struct kubernetes_options *options,
                                  struct err *err);

/* Gives up the lead, lets requests finish for up to `drain_ms` and calls `done`. */
void kubernetes_stop(struct kubernetes *k, int64_t drain_ms, void (*done)(void *), void *arg);

/* Takes NULL. May also cut a stop short. Run the loop afterwards to release its handles. */
void kubernetes_free(struct kubernetes *k);
