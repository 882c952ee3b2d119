/* router.h: from a request's method and path to its handler. */
#pragma once

#include "apiserver/request.h"

/* Takes an authenticated request. No handler sees one that its user may not make. */
void router_dispatch(struct api_request *request);

/* The same for one that came with a pass, which opens only what the console needs. */
void router_dispatch_pass(struct api_request *request);
