/* ingress.h: the Ingress of a Route or a DomainMapping, which is the gateway's routing table, and
 * the conditions that both kinds derive from it. No I/O. */
#pragma once

#include "api/condition.h"
#include "api/config.h"

#define INGRESS_READY "IngressReady"
#define CERTIFICATE_PROVISIONED "CertificateProvisioned"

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

/* Removes the rules for the public listener. Returns whether there were any. */
bool ingress_drop_external(json_t *ingress);

/* Marks IngressReady. */
void ingress_follow(const struct conditions *set, const json_t *ingress);

/* Marks CertificateProvisioned. */
void ingress_mark_no_tls(const struct conditions *set, const struct config *config);
