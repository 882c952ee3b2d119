/* endpoints.h: what follows from a core Service. No I/O. */
#pragma once

#include "base/json.h"

/* The subsets of its Endpoints: those of `pods` that its selector matches. NULL if there are none.
 */
json_t *endpoints_subsets(const json_t *service, const json_t *pods);

/* Adds the variables that enableServiceLinks gives a pod for it, to an object of name → value. */
void endpoints_add_links(json_t *links, const json_t *service);
