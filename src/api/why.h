/* why.h: a Service's state in plain words, from its objects alone. No I/O; time is an argument. */
#pragma once

#include "api/config.h"

struct why_input {
    const json_t *service;
    /* Its Configuration, Route, Ingress, Revisions, Deployments, PodAutoscalers and Pods, in any
     * order. What is missing shortens the explanation. */
    const json_t *objects;
    const struct config *config;
    int64_t now_ms; /* wall clock */
};

/* A new object:
 *
 *     name, url
 *     state       "ready", "waiting" or "failed"
 *     cause       unless it is ready: what the deepest object that is not ready says
 *     fix         what to do about that, if it is known
 *     chain       the way there from the Service: {kind, name, reason, message}
 *     revisions   those that are the latest, are routed to, or have pods: see why_scale
 */
json_t *why_service(const struct why_input *input);

/* For one Revision: {name, percent, pods, readyPods, count, stop, settings}. `count` says why it
 * has that many pods, and `stop`, if it has any, when the last one goes. `settings` are those that
 * decide this: {name, value, source}. If it scales to zero, `idleSeconds` is the time from the last
 * request to that. `wait` names who holds what a pod waits for, and `nap` a pod that naps. */
json_t *why_scale(const struct why_input *input, const json_t *revision);

/* The first of input->objects of that kind and name, or NULL. */
const json_t *why_find(const struct why_input *input, const char *kind, const char *name);

/* A new array of the Revision's pods, without those that are stopping. */
json_t *why_pods(const struct why_input *input, const json_t *revision);
