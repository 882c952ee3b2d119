/* issuer.h: where certificates come from. issuerRef in config-certmanager names a ClusterIssuer, as
 * it does with cert-manager. While the default one does not exist, it stands for the local CA. */
#pragma once

#include "cluster/controller.h"
#include "serving/certs/acme.h"
#include "serving/certs/jws.h"

/* Start from {0}. */
struct issuer {
    struct jws_digest origin;   /* changes if certificates should be issued anew */
    struct jws_digest settings; /* changes with anything that could mend a failure */

    /* One of the two is set. */
    struct tls_identity authority;
    struct acme_account acme;
};

/* Reads the configured issuer and its Secrets, and tracks them. Creates the local CA or the ACME
 * account's key if it is absent. */
bool issuer_load(struct pass *pass, struct issuer *issuer, struct err *err);
void issuer_fini(struct issuer *issuer);
