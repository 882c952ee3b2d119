/* freezer.h: freezing a pod, paging it out, and thawing it. */
#pragma once

#include "node/keeper/pod.h"

bool kept_pod_freeze(struct kept_pod *pod, struct keep_order *order, struct err *err);
bool kept_pod_reclaim(struct kept_pod *pod, struct keep_order *order, struct err *err);
bool kept_pod_thaw(struct kept_pod *pod, struct keep_order *order, struct err *err);

/* Lets its processes run, if only to die: on cgroup v1 not even SIGKILL reaches a frozen one. */
bool kept_pod_unfreeze(struct kept_pod *pod, struct err *err);
