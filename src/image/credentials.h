/* credentials.h: finds the logins for a registry in pull secrets, and reads its challenges. No I/O.
 */
#pragma once

#include <jansson.h>

#include "api/image_ref.h"

/* A new array of the logins in `secrets` (Secret objects; may be NULL) that are meant for `ref`,
 * the most specific first. Each has `secret`, the Secret's name, and some of `basic` (base64 of
 * "user:password"), `identitytoken` and `registrytoken`. A Secret that cannot be read gives an item
 * with `secret` and `fault` at the end. It shares nothing with `secrets`. */
json_t *credentials_for(const json_t *secrets, const struct image_ref *ref);

/* A new object of the challenge to answer in a WWW-Authenticate value (RFC 9110, 11.6.1): `scheme`
 * is "bearer" or else "basic", with any `realm`, `service` and `scope`. NULL if it has neither. */
json_t *credentials_parse_challenge(const char *header);
