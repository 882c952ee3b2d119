/* orders.h: the ACME orders of Certificates, and their challenges' way to the gateway.
 *
 * A challenge goes into the Certificate's status. From there its owner, a Route or a DomainMapping,
 * puts it into its Ingress. The server is told to look once the gateway serves that. */
#pragma once

#include "serving/certs/issuer.h"

struct orders;

/* `certificates` is told when there is news of one. */
struct orders *orders_new(struct cluster *cluster, struct controller *certificates);
void orders_free(struct orders *orders);

/* Starts the order for the pass's Certificate, or follows it, and keeps the challenges in its
 * status. An order that was made for another `attempt` is dropped. May take the issuer's account.
 *
 * The result lasts until orders_forget. It is NULL, with the cause, while there can be no order. */
const struct acme_progress *orders_follow(struct orders *orders, struct pass *pass,
                                          json_t *certificate, struct issuer *issuer,
                                          const char *attempt, struct err *err);

/* Drops the order of the pass's Certificate, if there is one. `certificate` may be NULL. */
void orders_forget(struct orders *orders, const struct pass *pass, json_t *certificate);
