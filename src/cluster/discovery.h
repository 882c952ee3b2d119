/* discovery.h: the kinds of a Kubernetes API server, whether or not the kind table has them. For
 * the control loop, and a cluster that is remote. */
#pragma once

#include "base/buf.h"
#include "base/map.h"
#include "cluster/cluster.h"

/* Remembers the kinds that it has found. Start from one that is zeroed but for `cluster`. */
struct discovery {
    struct cluster *cluster;
    struct map kinds;
};

void discovery_fini(struct discovery *discovery);

/* Blocks as remote_call does. The kind lasts as long as `discovery`, and has only its group,
 * api_version, name, plural and `namespaced`. ERR_NOT_FOUND if the server has none such. */
const struct kind *discovery_find(struct discovery *discovery, const char *api_version,
                                  const char *name, struct err *err);

/* Appends the path of a collection, or of the object if `name` is given. */
void discovery_add_path(struct buf *out, const struct kind *kind, const char *ns, const char *name);
