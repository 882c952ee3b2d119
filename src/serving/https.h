/* https.h: the certificates of the public hosts of a Route or a DomainMapping.
 *
 * These functions mark CertificateProvisioned, and add to each entry of `hosts` (see hosts.h) that
 * has or awaits a certificate:
 *
 *     tls.secure      whether its URL is https
 *     tls.secret      the Secret that the gateway is to serve; absent while there is none
 *     tls.challenges  Ingress paths that answer its ACME challenges */
#pragma once

#include "api/condition.h"
#include "cluster/controller.h"

#define CERTIFICATE_PROVISIONED "CertificateProvisioned"

/* Whether an object with these annotations (may be NULL) is to get certificates. */
bool https_enabled(const struct pass *pass, const json_t *annotations);

/* Gives each host a Certificate, unless a wildcard or the owner's spec.tls covers it. The caller
 * prunes the others, once its Ingress no longer uses them. */
bool https_apply(struct pass *pass, const struct conditions *set, json_t *hosts, struct err *err);

/* For an owner whose Ingress must stay as it is: goes by the Certificates that exist, and lets only
 * their news into the Ingress, so that they are still renewed. Switching TLS off takes effect too.
 */
bool https_maintain(struct pass *pass, const struct conditions *set, json_t *hosts,
                    struct err *err);

/* Fills in the spec, class and type of a Certificate that has its name. */
void https_describe(json_t *certificate, const char *class_name, const char *host,
                    const char *domain);
