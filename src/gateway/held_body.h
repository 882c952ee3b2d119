/* held_body.h: a request's body that is kept whole, since it had to be read to route the request.
 * All such bodies of the process share one budget. Safe on any thread. */
#pragma once

#include "base/macro.h"

enum {
    HELD_BODY_MAX_MIB = 32,
    HELD_BODIES_MAX_MIB = 512,
};

/* Takes from the budget, unless too little is left; and gives back. */
bool held_body_reserve(size_t size);
void held_body_release(size_t size);
