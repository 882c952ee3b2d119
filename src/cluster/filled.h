/* filled.h: sees past what a Kubernetes API server fills into an object of a built-in kind, so that
 * applying a child that has not changed costs no request. No I/O. */
#pragma once

#include <jansson.h>

#include "base/macro.h"

/* Whether writing `next` would give `stored` again. A default that it does not know makes it answer
 * false, which costs one write without an effect. */
bool filled_equal(const json_t *next, const json_t *stored);
