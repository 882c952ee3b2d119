/* token.h: service-account tokens: JWTs with Kubernetes' claims, signed with ES256 (RFC 7518).
 * Safe on any thread. */
#pragma once

#include "api/keys.h"
#include "base/json.h"

/* Also the audience of a token for the API. */
#define TOKEN_ISSUER "https://kubernetes.default." CLUSTER_SERVICE_DOMAIN
#define TOKEN_USER_PREFIX "system:serviceaccount:"

#define TOKEN_LIFETIME_MIN_S 600
#define TOKEN_LIFETIME_DEFAULT_S 3600
#define TOKEN_LIFETIME_MAX_S ((int64_t)UINT32_MAX)

struct token_key;

/* Reads the private key that is kept in `dir`, or makes one there. Blocks. */
struct token_key *token_key_open(const char *dir, struct err *err);
/* Takes NULL. */
void token_key_free(struct token_key *key);

struct token_claims {
    const char *ns, *account, *account_uid;
    /* The object that the token ends with: "pod", "secret" or NULL. */
    const char *bound_kind, *bound_name, *bound_uid;
    const json_t *audiences; /* strings; none means the API */
    int64_t lifetime_s;
};

/* Appends the token. */
bool token_issue(const struct token_key *key, const struct token_claims *claims, int64_t wall_ms,
                 struct buf *out, struct err *err);

/* The payload of a token that `key` signed, that is in force, and that is meant for `audience`; or
 * NULL and ERR_UNAUTHORIZED. Whether what it names still exists is for the caller to see. */
json_t *token_verify(const struct token_key *key, struct slice token, const char *audience,
                     int64_t wall_ms, struct err *err);
