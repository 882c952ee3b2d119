/* front.h: the first look at a request. Probes, redirects and unknown hosts end here, uncounted and
 * without waking anything. */
#pragma once

#include "gateway/routes.h"
#include "http/stream.h"

/* Finds the route and returns true, or answers and closes the stream. */
bool front_admit(const struct routes *routes, struct http_stream *client, bool internal,
                 struct route *route);
