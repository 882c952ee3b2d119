/* own_log.h: the logs of the Pods that stand for knap itself. */
#pragma once

#include "apiserver/apiserver.h"

/* Its `open` takes the cluster as `arg`, and only a pod that own_pod_find knows. */
extern const struct apiserver_logs own_logs;
