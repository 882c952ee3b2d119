/* parts.h: what the files of this folder share. Each defines a part or two, and table.c gives their
 * order. For the control loop, unless said otherwise. */
#pragma once

#include <pthread.h>

#include "autoscale/autoscale.h"
#include "cli/kubernetes.h"
#include "cluster/remote.h"
#include "gateway/gateway.h"
#include "kube/pods/pods.h"
#include "serving/serving.h"

struct kubernetes {
    uv_loop_t *loop;
    const struct kubernetes_options *options;
    struct remote_access access; /* for a part that needs a connection of its own */
    struct cluster *cluster;

    /* Outside a pod the name is made up, and the address is that of the peers' listener. */
    bool in_pod;
    const char *pod_name, *pod_ip;

    bool leading, stopping;
    int64_t drain_ms;

    /* These start with what one replica on its own needs. A part may change them for one that
     * starts later, and call on the hooks that it replaces. */
    struct gateway_options gateway_options;
    struct pods_hooks pods_hooks;
    struct autoscale_hooks autoscale_hooks;
    struct serving_options serving_options;

    /* Each is set by its part, and is NULL while that does not run. */
    struct binder *binder;
    struct plane *plane;
    struct exchange *exchange;
    struct topics *topics;
    struct eventing_control *eventing;
    struct peers *peers;
    struct gateway *gateway;
    struct pods *pods;
    struct plugins *plugins;
    struct autoscale *autoscale;

    pthread_mutex_t autoscale_lock; /* to change `autoscale`, or read it on another thread */
};

enum part_stage {
    PART_AT_ONCE, /* runs before the cluster has been read, so its mirror may be empty */
    PART_REPLICA, /* runs on every replica once it has been */
    PART_LEADER,  /* starts and stops with the lead, any number of times */
};

enum part_half {
    PART_BOTH,
    PART_SERVING,
    PART_EVENTING,
};

struct part {
    enum part_stage stage;
    enum part_half half;

    /* Returns the part's state, for the two below. NULL is a failure, which ends the process. */
    void *(*start)(struct kubernetes *k, struct err *err);

    /* Optional, and not for the leader's parts. The replica is going: finish what is open, and then
     * call kubernetes_drained, inline or later. Parts take turns, the last one first. */
    void (*drain)(struct kubernetes *k, void *state);

    /* Optional. Comes with or without a drain, and also in the middle of one. */
    void (*stop)(struct kubernetes *k, void *state);
};

/* Starts or stops the leader's parts. Not from within a pass of a controller. */
void kubernetes_lead(struct kubernetes *k, bool lead);

void kubernetes_drained(struct kubernetes *k);

/* Keeps /readyz failing until the matching release, for a part that needs time after its start. */
void kubernetes_hold_ready(struct kubernetes *k);
void kubernetes_release_ready(struct kubernetes *k);

/* autoscale_poke, if this replica leads. Safe on any thread. */
void kubernetes_poke(struct kubernetes *k, const char *ns, const char *revision);

/* Fill in the options and hooks above. */
void kubernetes_preset_gateway(struct kubernetes *k);
void kubernetes_preset_serving(struct kubernetes *k);
