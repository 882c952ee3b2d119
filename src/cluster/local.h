/* local.h: the cluster of standalone mode, whose objects live in a file of this machine. */
#pragma once

#include "cluster/cluster.h"

/* Opens or creates the database at `path`. Makes sure of the namespaces default, kube-system and
 * knative-serving, and on the first start writes the ConfigMaps. From then on it collects objects
 * whose owners are gone, empties deleted namespaces, keeps a ServiceAccount `default` in each of
 * the others, and expires Events. */
struct cluster *cluster_open_local(uv_loop_t *loop, const char *path, struct err *err);
