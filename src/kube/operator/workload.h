/* workload.h: applies what KnativeServing says about knap's own StatefulSet and Service. Its
 * spec.config and its status are cluster/operator.h's. */
#pragma once

#include "cluster/controller.h"

extern const struct controller_type workload_controller;

/* Each edits the object in place, and leaves alone what `resource` does not set. No I/O. */
bool workload_size(json_t *workload, const json_t *resource, struct err *err);
bool workload_expose(json_t *service, const json_t *resource, struct err *err);
