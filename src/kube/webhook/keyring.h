/* keyring.h: the webhooks' certificates, as the data of a Secret. No I/O.
 *
 * It holds three generations, and the API server trusts them all. The next one is trusted for a
 * whole period before it is served, and the previous one for a period after. So no order in which
 * the replicas and the API server learn of a rotation can fail a call. Each generation has an
 * authority of its own, whose key is not kept. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/err.h"

enum {
    KEYRING_PERIOD_DAYS = 90
};

/* Fills in, mends or rotates what `secret` holds, as is due at `now_ms`. */
bool keyring_renew(json_t *secret, int64_t now_ms, struct err *err);

/* The one to serve: a new reference, or NULL. */
struct tls_certificate *keyring_certificate(const json_t *secret);

/* Appends the caBundle, in base64. */
void keyring_bundle(const json_t *secret, struct buf *out);
