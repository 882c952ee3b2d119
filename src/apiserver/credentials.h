/* credentials.h: how the API and its administrator know each other. The authority and the token
 * are kept, so a copy of the kubeconfig stays good; the server's certificate is new at each start,
 * and whenever its dates no longer suit the clock. */
#pragma once

#include "base/address.h"
#include "http/tls.h"

#define ADMIN_USER "knap-admin"

struct credentials {
    struct tls_identity authority;
    char *token; /* the administrator's */
    struct token_key *account_key;

    union address address;
    struct tls_certificate *certificate;
};

/* Reads them from `dir`, or makes and stores them on the first start. */
bool credentials_load(struct credentials *credentials, const char *dir, struct err *err);
void credentials_fini(struct credentials *credentials);

/* Refuses a newer knap's file, and changes nothing. */
bool credentials_check_format(const char *dir, struct err *err);

/* With a certificate for `address` and for this machine's own names and addresses. For one
 * loop; `credentials` must outlive it. */
struct tls_context *credentials_tls(struct credentials *credentials, const union address *address,
                                    struct err *err);

bool credentials_is_admin(const struct credentials *credentials, struct slice token);

/* A new random token, which the caller frees. */
char *credentials_make_token(void);
/* Stores `token` as the administrator's. Nothing changes on failure. */
bool credentials_set_token(struct credentials *credentials, const char *dir, const char *token,
                           struct err *err);

char *credentials_kubeconfig(const struct credentials *credentials, const union address *address);
