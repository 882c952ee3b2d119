/* rollout.h: the arithmetic of a Deployment: which pods to start and stop, and its status. No I/O.
 */
#pragma once

#include "base/json.h"

#define LABEL_TEMPLATE_HASH "pod-template-hash"

/* Pods that are stopping count only in `old_stopping`. */
struct rollout_counts {
    int current, current_available; /* of today's template */
    int old, old_available, old_stopping;
};

/* Those to stop are taken from the least useful on. */
struct rollout_step {
    int start, stop_current, stop_old;
};

/* `strategy` is the Deployment's spec.strategy, and may be NULL. */
struct rollout_step rollout_step(const json_t *strategy, int replicas,
                                 struct rollout_counts counts);

/* The wall clock was set at `stepped_ms`. A progress deadline that was running counts from then. */
void rollout_restart_deadline(json_t *deployment, int64_t stepped_ms, int64_t now_ms);

/* A new Pod with only the fields that rollout_update_status reads. */
json_t *rollout_pod_summary(const json_t *pod);

/* Rewrites the Deployment's status from its Pod objects. `hash` is that of its template, and
 * `refusal` ({reason, message}, or NULL) why no pod can be made. Returns in how many milliseconds
 * the status would change by itself, or -1. */
int64_t rollout_update_status(json_t *deployment, const json_t *pods, const char *hash,
                              const json_t *refusal, int64_t now_ms);

/* A new object: the counts in the status of a ReplicaSet, for the pods that have this hash. */
json_t *rollout_template_status(const json_t *deployment, const json_t *pods, const char *hash,
                                int64_t now_ms);
