/* autoscale.h: the reconcilers of PodAutoscalers and their children. For the control loop. */
#pragma once

#include <jansson.h>

#include "base/err.h"

struct autoscale;
struct cluster;

/* What the gateway has seen of a revision. */
struct autoscale_demand {
    uint64_t requests;   /* a running total of arrivals */
    uint64_t request_us; /* the integral of `open` over time */
    uint32_t open;       /* waiting or in flight, now */
    uint32_t waiting;    /* for a slot, now */
};

struct autoscale_usage {
    int64_t cpu_us; /* a running total */
    int64_t memory_bytes;
};

/* Where samples come from. */
struct autoscale_hooks {
    struct autoscale_demand (*demand)(void *arg, const char *ns, const char *revision);
    /* NULL where Kubernetes itself acts on HorizontalPodAutoscalers. */
    bool (*usage)(void *arg, const char *ns, const char *pod, struct autoscale_usage *usage);
    void *arg;

    /* May be NULL. Sees every plan for a Deployment, and may raise *replicas while pods that are to
     * go still have requests. It is then asked again shortly. */
    bool (*drain)(void *arg, const json_t *deployment, int32_t *replicas, struct err *err);
};

/* Samples only revisions that have pods or requests: a sleeping one costs no timer. */
struct autoscale *autoscale_new(struct cluster *cluster, const struct autoscale_hooks *hooks);

/* Requests wait for this revision: decide now, not at the next tick. Safe on any thread. */
void autoscale_poke(struct autoscale *autoscale, const char *ns, const char *revision);

/* A pod gave its device or memory to another service, and `pods` are left. The load so far asks for
 * no more than those, or for one if requests are open; min-scale still holds. With none, the
 * revision is asleep at once. Does nothing for the HPA class. */
void autoscale_yield(struct autoscale *autoscale, const char *ns, const char *revision,
                     int32_t pods);

void autoscale_free(struct autoscale *autoscale);
