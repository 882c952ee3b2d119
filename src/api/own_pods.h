/* own_pods.h: the Pods that stand for parts of knap's own process, under the labels and container
 * names by which people look for Knative's. They have no container. */
#pragma once

#include "base/log_history.h"

struct own_pod {
    const char *ns, *name;
    const char *app; /* its label, and the name of its container */
    enum log_channel channel;
};

/* Ends with a row without a name. */
extern const struct own_pod own_pods[];

/* NULL for any other pod. */
const struct own_pod *own_pod_find(const char *ns, const char *name);
