#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/alloc.h"
#include "http/tls_private.h"
#include "http/tls_session.h"

/* For TLS 1.2: forward secrecy and AEAD, as HTTP/2 demands (RFC 9113, section 9.2.2). */
#define CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"

const char *tls_take_error(void)
{
    const char *text = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return text ? text : "TLS failed";
}

static BIO *open_pem(struct slice pem)
{
    return pem.len && pem.len <= INT_MAX ? BIO_new_mem_buf(pem.data, (int)pem.len) : NULL;
}

/* Both pass an empty password, or OpenSSL would ask the terminal for one. */
EVP_PKEY *tls_read_key(struct slice pem)
{
    BIO *bio = open_pem(pem);
    EVP_PKEY *key = bio ? PEM_read_bio_PrivateKey(bio, NULL, NULL, "") : NULL;
    BIO_free(bio);
    ERR_clear_error();
    return key;
}

STACK_OF(X509) * tls_read_certs(struct slice pem)
{
    scoped(tls_certs_drop) STACK_OF(X509) *certs = sk_X509_new_null();
    BIO *bio = open_pem(pem);
    for (X509 *cert; bio && (cert = PEM_read_bio_X509(bio, NULL, NULL, ""));)
        sk_X509_push(certs, cert);
    bool whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    BIO_free(bio);
    ERR_clear_error();
    return whole && sk_X509_num(certs) > 0 ? take(certs) : NULL;
}

static bool use_identity(SSL_CTX *ssl, struct slice chain, struct slice key_pem, struct err *err)
{
    scoped(tls_certs_drop) STACK_OF(X509) *certs = tls_read_certs(chain);
    scoped(tls_key_drop) EVP_PKEY *key = tls_read_key(key_pem);
    if (!certs)
        return err_set(err, ERR_MALFORMED, "the certificate is not valid PEM");
    if (!key)
        return err_set(err, ERR_MALFORMED, "the private key is not valid, unencrypted PEM");
    X509 *leaf = sk_X509_shift(certs);
    bool ok = SSL_CTX_use_cert_and_key(ssl, leaf, key, certs, 1);
    X509_free(leaf);
    return ok || err_set(err, ERR_INVALID, "cannot use the certificate with this key: %s",
                         tls_take_error());
}

static bool trust(SSL_CTX *ssl, struct slice ca, struct err *err)
{
    SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    if (ca.len == 0)
        return SSL_CTX_set_default_verify_paths(ssl) ||
               err_set(err, ERR_SYSTEM, "cannot load the system's certificate authorities: %s",
                       tls_take_error());

    scoped(tls_certs_drop) STACK_OF(X509) *certs = tls_read_certs(ca);
    if (!certs)
        return err_set(err, ERR_MALFORMED, "the certificate authority is not valid PEM");
    X509_STORE *store = SSL_CTX_get_cert_store(ssl);
    /* As in Go, what is listed is trusted even if it is not a root. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    for (int i = 0; i < sk_X509_num(certs); i++)
        if (!X509_STORE_add_cert(store, sk_X509_value(certs, i)))
            return err_set(err, ERR_INVALID, "cannot trust the authority: %s", tls_take_error());
    return true;
}

static void context_drop(struct tls_context **context)
{
    tls_context_free(*context);
}

static struct tls_context *context_new(const SSL_METHOD *method, struct err *err)
{
    scoped(context_drop) struct tls_context *context = xcalloc(1, sizeof *context);
    context->ssl = SSL_CTX_new(method);
    if (!context->ssl || !SSL_CTX_set_min_proto_version(context->ssl, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context->ssl, CIPHERS)) {
        err_set(err, ERR_SYSTEM, "cannot set up TLS: %s", tls_take_error());
        return NULL;
    }
    SSL_CTX_set_options(context->ssl, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context->ssl, SSL_MODE_RELEASE_BUFFERS);
    /* Tickets resume sessions without a cache that clients could fill. */
    SSL_CTX_set_session_cache_mode(context->ssl, SSL_SESS_CACHE_OFF);
    return take(context);
}

static int choose_protocol(SSL *ssl, const uint8_t **choice, uint8_t *choice_len,
                           const uint8_t *offer, unsigned offer_len, void *arg)
{
    (void)ssl, (void)arg;
    static const uint8_t ours[] = ALPN_H2 ALPN_H1;
    int result = SSL_select_next_proto((uint8_t **)choice, choice_len, ours, sizeof ours - 1, offer,
                                       offer_len);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

struct tls_context *tls_server_new(struct slice chain, struct slice key, struct err *err)
{
    scoped(context_drop) struct tls_context *context = context_new(TLS_server_method(), err);
    if (!context || !use_identity(context->ssl, chain, key, err))
        return NULL;
    SSL_CTX_set_alpn_select_cb(context->ssl, choose_protocol, NULL);
    return take(context);
}

struct tls_context *tls_client_new(const struct tls_client_options *options, struct err *err)
{
    scoped(context_drop) struct tls_context *context = context_new(TLS_client_method(), err);
    if (!context || (!options->insecure && !trust(context->ssl, options->ca, err)))
        return NULL;
    if (options->chain.len && !use_identity(context->ssl, options->chain, options->key, err))
        return NULL;
    return take(context);
}

void tls_context_free(struct tls_context *context)
{
    if (!context)
        return;
    SSL_CTX_free(context->ssl);
    free(context);
}
