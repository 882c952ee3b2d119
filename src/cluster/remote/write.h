/* write.h: the writes of the remote cluster, for struct cluster_ops. Of the options, `permit` does
 * not count, and of the author only the name. */
#pragma once

#include "cluster/remote/state.h"

json_t *remote_create(struct cluster *cluster, enum kind_id kind, const json_t *object,
                      const struct cluster_options *options, struct err *err);
json_t *remote_update(struct cluster *cluster, enum kind_id kind, const json_t *object,
                      const struct cluster_options *options, struct err *err);
json_t *remote_update_status(struct cluster *cluster, enum kind_id kind, const json_t *object,
                             const struct cluster_options *options, struct err *err);
json_t *remote_delete(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name,
                      const struct cluster_options *options, struct err *err);
