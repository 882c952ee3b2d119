/* schedule.h: whether a pod may run on the one Node, by the scheduler's rules and in its words. No
 * I/O. A failure is ERR_UNAVAILABLE if it passes when other pods come or go, else ERR_INVALID. */
#pragma once

#include "node/spec/plan.h"

#define SCHEDULE_NO_NODE "0/1 nodes are available: "

/* Judges node name, selector and affinity, taints, spread constraints and claims. */
bool schedule_suits_node(const json_t *plan, struct err *err);

/* An object of resource → thousandths: what the pod takes of the machine, one of "pods" too. */
json_t *schedule_requests(const json_t *spec);

/* One of such amounts; 0 if it is absent. */
int64_t schedule_amount(const json_t *amounts, const char *resource);

/* Whether the machine would have room if nothing else ran. */
bool schedule_fits(const json_t *plan, const json_t *requests, struct err *err);

/* Of the pod's `devices`, an array of qualified names, a new array of those that the container at
 * `index` gets. Containers that run side by side share none. */
json_t *schedule_container_devices(const json_t *spec, size_t index, const json_t *devices);

/* Adds `requests` to the sum, or with `sign` -1 takes them out. */
void schedule_commit(json_t *committed, const json_t *requests, int sign);

/* Judges required pod affinity and anti-affinity. `running` is an array of the plans of the pods
 * that run. */
bool schedule_suits_neighbours(const json_t *plan, const json_t *running, struct err *err);
