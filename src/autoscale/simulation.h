/* simulation.h: requests replayed through the real scaler, with models of the gateway's queue and
 * of a node that always has room. No I/O, and no clock but its own. */
#pragma once

#include "api/scaling.h"

enum {
    SIMULATION_PODS_MAX = 10000
};

struct simulated_request {
    int64_t at_us;
    int64_t work_us; /* at a pod, however busy that is */
};

struct simulation_setting {
    struct scaling scaling; /* of the KPA class */
    int64_t container_concurrency, progress_deadline_ms;
    int64_t timeout_us; /* after which a request that waits gives up; 0 is never */
    int64_t start_us;   /* that a pod needs to become ready */
};

struct simulation_result {
    uint64_t cold_starts; /* times that a request came while there was no pod at all */
    uint64_t pod_starts;
    int32_t peak_pods;
    /* From start to end, but only within the span of the requests, so that settings compare. */
    double pod_seconds;

    uint64_t waited, timed_out;                         /* requests */
    int64_t mean_wait_us, p99_wait_us, longest_wait_us; /* over all requests */
};

/* From the first arrival to the last end, had none waited. */
int64_t simulation_span_us(const struct simulated_request *requests, size_t count);

/* `requests` are in order of arrival, and at least one. The revision starts with the pods that it
 * would have after a long quiet. */
struct simulation_result simulation_run(const struct simulation_setting *setting,
                                        const struct simulated_request *requests, size_t count);
