/* routes.h: which Ingress serves which host. The control loop writes; any thread reads, without a
 * lock. No I/O.
 *
 * Hosts are spread over many small immutable snapshots, so a change copies a few of them and never
 * the whole. It is in force for every reader when routes_replace returns. What a reader has found
 * stays valid until its loop's current callback returns, or while it refers to the Ingress. */
#pragma once

#include "gateway/ingress.h"
#include "gateway/pods.h"

struct demand;

struct routes *routes_new(void);
/* Takes NULL. Remove every Ingress first. */
void routes_free(struct routes *routes);

/* Takes the hosts of `old` out and puts those of `next` in; either may be NULL. A host that both
 * have is served throughout. The table borrows `next`, and the result takes the caller's reference
 * to `old`. Free the result once every reader has returned from the callback that it is in. That
 * recalls the requests which still wait where `old` led and `next` does not. */
struct routes_litter *routes_replace(struct routes *routes, struct ingress *old,
                                     struct ingress *next);
void routes_litter_free(struct routes_litter *litter);

/* Walks the claims on one host. The oldest Ingress comes first, and serves it; among those of one
 * age, the first by namespace and name. Each scope is claimed apart. */
struct routes_claims {
    const struct routes_entry *at, *end;
    struct slice name;
    uint32_t hash;
    enum ingress_scope scope;
};

struct routes_claims routes_claims(const struct routes *routes, struct slice name,
                                   enum ingress_scope scope);
/* NULL after the last. */
const struct ingress_host *routes_claims_next(struct routes_claims *claims);

enum {
    ROUTE_STEPS = 2 /* a DomainMapping, and the route that it names */
};

/* The way of one request. It is all borrowed from `via`. */
struct route {
    struct queue *queue;
    struct slice authority; /* replaces the request's own, unless it is empty */
    struct http_fields added[ROUTE_STEPS];
    struct ingress *via[ROUTE_STEPS]; /* NULL where there is no such step */
    const struct ingress_host *host;  /* these two are of the last step */
    const struct ingress_path *path;
    struct pod_wish wish;
    struct demand *tally; /* if set, counts the request besides its queue */
    bool has_policy;      /* at any step */
    bool https_only;
    bool trusted; /* the client is a proxy whose forwarding headers are believed */
};

/* Of the last step; may be NULL. */
static inline const struct policy *route_policy_of(const struct route *route)
{
    return route->host->ingress->policy;
}

/* Has the last step take this split of its path. */
void route_take_split(struct route *route, const struct ingress_split *split);

/* Keep what a route borrows beyond the current callback, and let it go. */
static inline void route_ref(const struct route *route)
{
    for (size_t i = 0; i < ROUTE_STEPS && route->via[i]; i++)
        ingress_ref(route->via[i]);
}

static inline void route_unref(const struct route *route)
{
    for (size_t i = 0; i < ROUTE_STEPS && route->via[i]; i++)
        ingress_unref(route->via[i]);
}

enum routes_found {
    ROUTES_FOUND,
    ROUTES_ANSWER, /* of the route, only `path` is set */
    ROUTES_NO_HOST,
    ROUTES_NO_PATH,
};

/* Only an `internal` request reaches cluster-local hosts, and they come first for it. */
enum routes_found routes_find(const struct routes *routes, const struct http_head *request,
                              bool internal, struct route *route);

/* The route to an INGRESS_REVISION claim, for a request that another proxy has routed already. So
 * what that proxy says about the client is believed. It also borrows from the request. */
void route_to_revision(const struct ingress_host *claim, const struct http_head *request,
                       struct route *route);

/* The activator's rule: the revision that Knative's headers name, or else the request's host, as
 * "revision.namespace.svc.cluster.local". False if no other plugin's Ingress leads there. */
bool routes_find_revision(const struct routes *routes, const struct http_head *request,
                          struct route *route);

/* Takes the last step again by today's routes, if the same Ingress still has that path but no
 * longer leads to that queue. Returns whether it did. */
bool routes_renew(const struct routes *routes, struct route *route);

/* The oldest claim on a model in a namespace, or NULL. */
const struct ingress_host *routes_model(const struct routes *routes, const char *ns,
                                        struct slice model);

/* Makes a route end at the Service of its namespace that claims the model. False if none does. */
bool routes_turn_to_model(const struct routes *routes, const struct http_head *request,
                          struct slice model, struct route *route);

/* For a TLS handshake with this server name. NULL if there is none. */
struct tls_certificate *routes_certificate(const struct routes *routes, struct slice name);

/* An authority without its port and its final dot. */
struct slice routes_host_of(struct slice authority);
