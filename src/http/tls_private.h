/* tls_private.h: what the TLS files of this folder share. */
#pragma once

#include <openssl/ssl.h>

#include "http/tls.h"

struct tls_context {
    SSL_CTX *ssl;
};

/* Empties OpenSSL's queue of errors, and returns the static text of the first. */
const char *tls_take_error(void);

/* NULL if `pem` holds none. The caller frees the result. */
EVP_PKEY *tls_read_key(struct slice pem);
STACK_OF(X509) * tls_read_certs(struct slice pem);

static inline void tls_key_drop(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static inline void tls_certs_drop(STACK_OF(X509) * *certs)
{
    sk_X509_pop_free(*certs, X509_free);
}
