/* schedule.h: whether a pod may run on the one Node, by the scheduler's rules and in its words. No
 * I/O. A failure is ERR_UNAVAILABLE if it passes when other pods come or go, else ERR_INVALID. */
#pragma once

#include "node/spec/plan.h"

/* Judges node name, selector and affinity, taints, spread constraints and claims. */
bool schedule_suits_node(const json_t *plan, struct err *err);

/* An object of resource → thousandths: what the pod takes of the machine, one of "pods" too. */
json_t *schedule_requests(const json_t *spec);

/* `committed` is the sum of the requests of the pods that run. */
bool schedule_fits(const json_t *plan, const json_t *requests, const json_t *committed,
                   struct err *err);

/* Adds `requests` to the sum, or with `sign` -1 takes them out. */
void schedule_commit(json_t *committed, const json_t *requests, int sign);

/* Judges required pod affinity and anti-affinity. `running` is an array of the plans of the pods
 * that run. */
bool schedule_suits_neighbours(const json_t *plan, const json_t *running, struct err *err);
