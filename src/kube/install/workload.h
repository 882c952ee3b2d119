/* workload.h: knap's replicas, and the Services that lead to them. */
#pragma once

#include "kube/install/install.h"

void workload_add(json_t *objects, const struct install *install);

/* A new pod spec of one container, which meets the restricted Pod Security Standard under any UID.
 * Takes `args`. */
json_t *workload_pod_spec(const char *image, const char *account, json_t *args);
