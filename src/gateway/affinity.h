/* affinity.h: keeps a session at one revision and one pod, with no state in the gateway. No I/O.
 *
 * A session that the app or the gateway begins is pinned: the client is given a tag that names the
 * revision and the pod, in a cookie or at the end of the app's own header, and sends it back.
 * Hashing could not do that, since the first request has no id yet. An id that the client chose is
 * hashed. */
#pragma once

#include "gateway/forward.h"
#include "gateway/policy.h"

/* Whether the route's last step has affinity. The rest is only for a route that does. */
static inline bool affinity_applies(const struct route *route)
{
    const struct policy *policy = route->has_policy ? route_policy_of(route) : NULL;
    return policy && (policy->affinity_header || policy->affinity_cookie);
}

/* Takes the last step by the request's session, if it has one, and sets the route's wish. */
void affinity_choose(struct route *route, const struct http_head *request);

/* Gives the app its id back without the tag, in the head that `forward` has just made. */
void affinity_untag(struct forward *forward, const struct route *route);

/* The fields of a response from that pod, with the tag. They last until `forward` is next used. */
struct http_fields affinity_tag(struct forward *forward, const struct route *route, uint32_t pod_id,
                                const struct http_head *request, struct http_fields response,
                                bool secure);
