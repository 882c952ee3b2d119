/* peek.h: reading an object without a copy of it.
 *
 * The result is a reference, which the caller drops, to a tree that others share. Nobody may edit
 * it, nor put a part of it where it would be edited; a sanitized build checks that. It does not
 * follow later writes. */
#pragma once

#include "cluster/controller.h"

/* Otherwise as cluster_get, pass_get and pass_apply_child. */
json_t *cluster_peek(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name);
json_t *pass_peek(struct pass *pass, enum kind_id kind, const char *ns, const char *name);
json_t *pass_apply_and_peek(struct pass *pass, const json_t *owner, enum kind_id kind,
                            const json_t *want, const char *const *keep, struct err *err);
