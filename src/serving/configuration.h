/* configuration.h: how a Configuration and its Revisions relate. No I/O. */
#pragma once

#include <jansson.h>

#include "base/macro.h"

/* Whether `revision` is what the Configuration's template asks for. */
bool configuration_matches(const json_t *configuration, const json_t *revision);

/* The generation of the Configuration that the Revision was made from; 0 if it does not say. */
int64_t configuration_generation_of(const json_t *revision);
