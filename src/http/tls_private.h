/* tls_private.h: what the TLS files of this folder share. */
#pragma once

#include <openssl/ssl.h>

#include "http/tls.h"

struct tls_context {
    SSL_CTX *ssl; /* NULL with `pick` */
    struct tls_certificate *(*pick)(void *arg, struct slice name);
    void *arg;
    bool has_key;
    uint8_t key[TLS_SHARED_KEY_BYTES];
};

struct tls_certificate {
    _Atomic size_t refs;
    X509 *leaf;
    STACK_OF(X509) * intermediates;
    EVP_PKEY *key;
};

/* Aborts if memory is short. */
SSL *tls_context_new_ssl(struct tls_context *context);
/* What every server that picks its certificate by name shares. */
SSL_CTX *tls_shared_server(void);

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
