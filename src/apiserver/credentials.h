/* credentials.h: how the API and its administrator know each other. The authority and the token
 * are kept, so a copy of the kubeconfig stays good; the server's certificate is new at each start.
 */
#pragma once

#include "base/address.h"
#include "http/tls.h"

#define ADMIN_USER "knap-admin"

struct credentials {
    struct tls_identity authority;
    char *token;
};

/* Reads them from `dir`, or makes and stores them on the first start. */
bool credentials_load(struct credentials *credentials, const char *dir, struct err *err);
void credentials_fini(struct credentials *credentials);

/* With a certificate for `address` and for this machine's own names and addresses. */
struct tls_context *credentials_tls(const struct credentials *credentials,
                                    const union address *address, struct err *err);

/* The user whom the value of an Authorization field proves, or NULL. */
const char *credentials_user(const struct credentials *credentials, struct slice authorization);

char *credentials_kubeconfig(const struct credentials *credentials, const union address *address);
