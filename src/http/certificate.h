/* certificate.h: a server's certificate chain with its key, parsed and checked once. It is
 * immutable and counts its references, so any thread may use it. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

struct tls_certificate;

/* Both are PEM; `chain` is the server's certificate, then any intermediates. Fails unless TLS can
 * be served with them, but does not look at the dates. */
struct tls_certificate *tls_certificate_new(struct slice chain, struct slice key, struct err *err);

struct tls_certificate *tls_certificate_ref(struct tls_certificate *certificate);
/* Takes NULL. */
void tls_certificate_unref(struct tls_certificate *certificate);

static inline void tls_certificate_drop(struct tls_certificate **certificate)
{
    tls_certificate_unref(*certificate);
}

/* Since the Unix epoch. */
int64_t tls_certificate_not_before_ms(const struct tls_certificate *certificate);
int64_t tls_certificate_not_after_ms(const struct tls_certificate *certificate);

/* Whether a client would accept it for this DNS name. "*.example.com" asks for that wildcard. */
bool tls_certificate_covers(const struct tls_certificate *certificate, const char *name);
