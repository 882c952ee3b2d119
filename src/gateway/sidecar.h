/* sidecar.h: the gateway in queue-proxy's role: one loop, one revision, and one pod, which is the
 * app beside it. For the thread of `loop`. */
#pragma once

#include "gateway/queue.h"

struct sidecar;

struct sidecar_options {
    int fd; /* as in gateway_listener */
    const char *ns, *revision;
    union address app;
    struct queue_limits limits;
};

struct sidecar *sidecar_new(uv_loop_t *loop, const struct sidecar_options *options,
                            struct err *err);

/* What `K-Network-Probe: queue` is told. Requests go to the app either way. */
void sidecar_set_ready(struct sidecar *sidecar, bool ready);

/* Of the requests that did not come through a gateway. */
struct gateway_demand sidecar_direct_demand(const struct sidecar *sidecar);

/* A running total of every request but probes. */
uint64_t sidecar_requests(const struct sidecar *sidecar);

/* As gateway_drain and gateway_free. */
void sidecar_drain(struct sidecar *sidecar, int64_t deadline_ms, void (*done)(void *), void *arg);
void sidecar_free(struct sidecar *sidecar);
