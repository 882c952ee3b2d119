#include <dirent.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/text.h"
#include "http/certificate.h"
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

static bool use_identity(SSL_CTX *ssl, struct slice chain, struct slice key, struct err *err)
{
    scoped(tls_certificate_drop) struct tls_certificate *own = tls_certificate_new(chain, key, err);
    return own && (SSL_CTX_use_cert_and_key(ssl, own->leaf, own->key, own->intermediates, 1) ||
                   err_set(err, ERR_INVALID, "cannot use the certificate: %s", tls_take_error()));
}

/* Parsing the system's bundle would stall a loop for a tenth of a second. Where there is a folder
 * of hashed links too, OpenSSL can read just the authority that it needs. */
static bool trust_system(SSL_CTX *ssl)
{
    bool hashed = false;
    if (!getenv(X509_get_default_cert_file_env()) && !getenv(X509_get_default_cert_dir_env())) {
        DIR *dir = opendir(X509_get_default_cert_dir());
        for (struct dirent *entry; dir && !hashed && (entry = readdir(dir));)
            hashed = text_has_suffix(entry->d_name, ".0");
        if (dir)
            closedir(dir);
    }
    return hashed ? SSL_CTX_set_default_verify_dir(ssl) : SSL_CTX_set_default_verify_paths(ssl);
}

static bool trust(SSL_CTX *ssl, const struct tls_client_options *options, struct err *err)
{
    SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    if ((options->ca.len == 0 || options->system_too) && !trust_system(ssl))
        return err_set(err, ERR_SYSTEM, "cannot load the system's certificate authorities: %s",
                       tls_take_error());
    if (options->ca.len == 0)
        return true;

    scoped(tls_certs_drop) STACK_OF(X509) *certs = tls_read_certs(options->ca);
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

static int choose_certificate(SSL *ssl, int *alert, void *arg)
{
    (void)arg;
    const struct tls_context *context = SSL_get_app_data(ssl);
    struct slice sent = slice_of(SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name));
    char name[TLSEXT_MAXLEN_host_name];
    size_t len = MIN(sent.len, sizeof name);
    for (size_t i = 0; i < len; i++)
        name[i] = ascii_lower(sent.data[i]);

    const struct tls_certificate *own = context->pick(context->arg, (struct slice){name, len});
    if (own && SSL_use_cert_and_key(ssl, own->leaf, own->key, own->intermediates, 1))
        return SSL_TLSEXT_ERR_OK;
    *alert = own ? SSL_AD_INTERNAL_ERROR : SSL_AD_UNRECOGNIZED_NAME;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static struct tls_context *shared_server;

static void make_shared_server(void)
{
    scoped(err_fini) struct err err = {0};
    shared_server = context_new(TLS_server_method(), &err);
    if (!shared_server)
        abort(); /* out of memory */
    SSL_CTX_set_alpn_select_cb(shared_server->ssl, choose_protocol, NULL);
    SSL_CTX_set_tlsext_servername_callback(shared_server->ssl, choose_certificate);
    /* A client needs one ticket to resume, and each costs about as much as a signature. */
    SSL_CTX_set_num_tickets(shared_server->ssl, 1);
}

/* One for the process, because it holds the key of the session tickets. */
SSL_CTX *tls_shared_server(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_shared_server);
    return shared_server->ssl;
}

struct tls_context *
tls_server_by_name(struct tls_certificate *(*pick)(void *arg, struct slice name), void *arg)
{
    struct tls_context *context = xmalloc(sizeof *context);
    *context = (struct tls_context){.pick = pick, .arg = arg};
    return context;
}

SSL *tls_context_new_ssl(struct tls_context *context)
{
    SSL *ssl = SSL_new(context->ssl ?: tls_shared_server());
    if (!ssl || !SSL_set_app_data(ssl, context))
        abort();
    return ssl;
}

struct tls_context *tls_client_new(const struct tls_client_options *options, struct err *err)
{
    scoped(context_drop) struct tls_context *context = context_new(TLS_client_method(), err);
    if (!context || (!options->insecure && !trust(context->ssl, options, err)))
        return NULL;
    if (options->chain.len && !use_identity(context->ssl, options->chain, options->key, err))
        return NULL;
    return take(context);
}

static pthread_mutex_t shared_key_lock = PTHREAD_MUTEX_INITIALIZER;

static unsigned give_key(SSL *ssl, uint8_t *key, unsigned room)
{
    const struct tls_context *context = SSL_get_app_data(ssl);
    pthread_mutex_lock(&shared_key_lock);
    unsigned size = context->has_key && room >= sizeof context->key ? sizeof context->key : 0;
    memcpy(key, context->key, size);
    pthread_mutex_unlock(&shared_key_lock);
    return size;
}

static unsigned offer_key(SSL *ssl, const char *hint, char *identity, unsigned identity_room,
                          uint8_t *key, unsigned room)
{
    (void)hint;
    snprintf(identity, identity_room, "knap");
    return give_key(ssl, key, room);
}

static unsigned expect_key(SSL *ssl, const char *identity, uint8_t *key, unsigned room)
{
    (void)identity;
    SSL_set_verify(ssl, SSL_VERIFY_NONE, NULL); /* or OpenSSL would want a certificate too */
    return give_key(ssl, key, room);
}

/* The server has no certificate and the client trusts none, which leaves only the key. */
struct tls_context *tls_shared_key_new(struct err *err)
{
    scoped(context_drop) struct tls_context *context = context_new(TLS_method(), err);
    if (!context)
        return NULL;
    SSL_CTX *ssl = context->ssl;
    if (!SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION) || !SSL_CTX_set_num_tickets(ssl, 0) ||
        !SSL_CTX_set_ciphersuites(ssl, "TLS_AES_128_GCM_SHA256")) {
        err_set(err, ERR_SYSTEM, "cannot set up TLS: %s", tls_take_error());
        return NULL;
    }
    SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_psk_server_callback(ssl, expect_key);
    SSL_CTX_set_psk_client_callback(ssl, offer_key);
    SSL_CTX_set_alpn_select_cb(ssl, choose_protocol, NULL);
    return take(context);
}

void tls_shared_key_set(struct tls_context *context, const uint8_t key[TLS_SHARED_KEY_BYTES])
{
    pthread_mutex_lock(&shared_key_lock);
    memcpy(context->key, key, sizeof context->key);
    context->has_key = true;
    pthread_mutex_unlock(&shared_key_lock);
}

void tls_context_free(struct tls_context *context)
{
    if (!context)
        return;
    SSL_CTX_free(context->ssl);
    free(context);
}
