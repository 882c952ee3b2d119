/* front.h: the first look at a request. Probes, redirects and unknown hosts end here, uncounted and
 * without waking anything. */
#pragma once

#include "base/networks.h"
#include "gateway/routes.h"
#include "http/stream.h"

struct front {
    const struct routes *routes;
    struct networks proxies;         /* that are trusted */
    uint16_t tls_port;               /* 0 if there is no such listener */
    const struct ingress_host *sole; /* in a sidecar: the claim that takes every request */
};

/* Finds the route and returns true, or answers and closes the stream. */
bool front_admit(const struct front *front, struct http_stream *client, bool internal,
                 struct route *route);
