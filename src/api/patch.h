/* patch.h: the three patch formats. Each returns a new value that shares nothing with its
 * arguments, or NULL. A patch that is not well formed is ERR_MALFORMED; one that does not fit the
 * target is ERR_INVALID. */
#pragma once

#include "api/kind.h"
#include "base/err.h"

/* RFC 7386. Cannot fail. `target` may be NULL. */
json_t *patch_merge(const json_t *target, const json_t *patch);

/* RFC 6902. As in Kubernetes, `replace` may name an absent member of an object. */
json_t *patch_json(const json_t *target, const json_t *patch, struct err *err);

/* Kubernetes' strategic merge patch: lists merge by the keys in the kind's schema. */
json_t *patch_strategic(const struct kind *kind, const json_t *target, const json_t *patch,
                        struct err *err);
