/* ingress.h: the Ingress of a Route or a DomainMapping, which is the gateway's routing table, and
 * the condition that both kinds derive from it. No I/O. */
#pragma once

#include "api/condition.h"
#include "api/config.h"

#define INGRESS_READY "IngressReady"

struct ingress_plan {
    const json_t *hosts;   /* see hosts.h */
    const json_t *targets; /* see traffic.h */
    const json_t *rollout; /* see rollout.h */
    const json_t *ports;   /* Revision name → the port of its public Service */
};

json_t *ingress_for_route(const json_t *route, const struct config *config,
                          const struct ingress_plan *plan);

/* Sends the mapping's host to `backend`, a Service in its namespace. */
json_t *ingress_for_mapping(const json_t *mapping, const struct config *config,
                            const char *backend);

/* Brings spec.tls and the ACME paths in line with the entries of `hosts` that have `tls` (https.h).
 * Leaves other hosts alone, and withdraws no Secret. Returns whether it changed anything. */
bool ingress_secure(json_t *ingress, const json_t *hosts);

/* The path for an item of a Certificate's http01Challenges, or NULL if it is not an ACME path. With
 * the account's `thumbprint` the gateway answers it; with NULL the item's Service does. */
json_t *ingress_challenge_path(const char *path, const json_t *challenge, const char *thumbprint);

/* The paths of the host on the public listener, borrowed; or NULL. Takes a NULL Ingress. */
json_t *ingress_public_paths(const json_t *ingress, const char *host);

/* Removes the rules for the public listener. Returns whether there were any. */
bool ingress_drop_external(json_t *ingress);

/* Marks IngressReady. */
void ingress_follow(const struct conditions *set, const json_t *ingress);
