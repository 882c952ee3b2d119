/* write.h: the one write path, with the rules of a Kubernetes API server. */
#pragma once

#include "cluster/local/state.h"

#define FINALIZER_FOREGROUND "foregroundDeletion"
#define FINALIZER_ORPHAN "orphan"

/* The namespaces that always exist. NULL-terminated. */
extern const char *const write_fixed_namespaces[];

/* For struct cluster_ops. */
json_t *write_create(struct cluster *cluster, enum kind_id kind, const json_t *object,
                     const struct cluster_options *options, struct err *err);
json_t *write_update(struct cluster *cluster, enum kind_id kind, const json_t *object,
                     const struct cluster_options *options, struct err *err);
json_t *write_status(struct cluster *cluster, enum kind_id kind, const json_t *object,
                     const struct cluster_options *options, struct err *err);
json_t *write_delete(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name,
                     const struct cluster_options *options, struct err *err);

/* Stores `object`, a copy of what is stored with fewer finalizers or owners, or with none fewer to
 * see whether it can go now. It skips admission, so that no rule can keep a deletion from ending.
 */
bool write_release(struct local *local, enum kind_id kind, const json_t *object, struct err *err);
