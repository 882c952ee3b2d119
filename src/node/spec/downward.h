/* downward.h: what a pod may be told about itself, in variables and in files. No I/O. */
#pragma once

#include "node/spec/plan.h"

/* Appends the value of the fieldRef or resourceFieldRef that `source` holds. `container` is the
 * one meant where none is named, and may be NULL. ERR_UNAVAILABLE: the pod has no address yet. */
bool downward_value(const json_t *plan, const struct pod_identity *pod, const json_t *container,
                    const json_t *source, struct buf *out, struct err *err);
