/* jws.h: the JSON Web Signatures of ACME (RFC 7515, RFC 8555 section 6.2). No I/O. */
#pragma once

#include "base/json.h"

struct jws_key;

/* From a private key in PEM: ECDSA P-256 or RSA. */
struct jws_key *jws_key_new(struct slice pem, struct err *err);
/* Takes NULL. */
void jws_key_free(struct jws_key *key);

/* Both are borrowed: the public key as a JWK, and its thumbprint in base64url (RFC 7638). */
json_t *jws_key_jwk(const struct jws_key *key);
const char *jws_key_thumbprint(const struct jws_key *key);

/* The flattened form. `header` gains "alg". A NULL payload is the empty one of POST-as-GET. */
json_t *jws_sign(const struct jws_key *key, json_t *header, const json_t *payload);
json_t *jws_sign_hmac(struct slice secret, json_t *header, const json_t *payload);

/* A new string. */
json_t *jws_base64(struct slice bytes);

/* SHA-256 in base64url. */
struct jws_digest {
    char text[44];
};
struct jws_digest jws_digest(struct slice bytes);
