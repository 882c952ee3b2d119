/* support.h: the fields of a pod spec that this node cannot honour. No I/O. */
#pragma once

#include "base/json.h"

/* Fails with ERR_UNSUPPORTED, naming each field, if the pod would not do what its spec says. A
 * field whose absence only leaves something unenforced adds a sentence to the array `warnings`.
 * `lacks` is that of keeper_info. */
bool support_check(const json_t *spec, uint32_t lacks, json_t *warnings, struct err *err);
