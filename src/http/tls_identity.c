/* A private certificate authority, the server certificates that it signs, and requests to others.
 */
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/address.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"
#include "http/tls_private.h"

enum {
    CLOCK_SKEW_S = 3600
};

struct extension {
    int nid;
    const char *value;
};

static void cert_drop(X509 **cert)
{
    X509_free(*cert);
}

static X509 *cert_new(EVP_PKEY *key, const char *common_name, int64_t now_ms, int days)
{
    time_t now = now_ms / 1000;
    uint64_t serial;
    random_bytes(&serial, sizeof serial);
    scoped(cert_drop) X509 *cert = X509_new();
    bool ok = key && cert && X509_set_version(cert, X509_VERSION_3) &&
              ASN1_INTEGER_set_uint64(X509_get_serialNumber(cert), serial | 1) &&
              X509_time_adj_ex(X509_getm_notBefore(cert), 0, -CLOCK_SKEW_S, &now) &&
              X509_time_adj_ex(X509_getm_notAfter(cert), days, 0, &now) &&
              X509_NAME_add_entry_by_NID(X509_get_subject_name(cert), NID_commonName, MBSTRING_UTF8,
                                         (const uint8_t *)common_name, -1, -1, 0) &&
              X509_set_pubkey(cert, key);
    return ok ? take(cert) : NULL;
}

/* Names are added as values, since in OpenSSL's text form a comma would start another. */
static bool add_name(GENERAL_NAMES *list, const char *name)
{
    union address address;
    int type = address_from_ip(name, 0, &address) ? GEN_IPADD : GEN_DNS;
    GENERAL_NAME *entry = a2i_GENERAL_NAME(NULL, NULL, NULL, type, name, 0);
    return entry && sk_GENERAL_NAME_push(list, entry);
}

static GENERAL_NAMES *name_list(const char *const *names)
{
    GENERAL_NAMES *list = GENERAL_NAMES_new();
    for (; list && *names; names++)
        if (!add_name(list, *names))
            GENERAL_NAMES_free(take(list));
    return list;
}

static bool add_names(X509 *cert, const char *const *names)
{
    GENERAL_NAMES *list = name_list(names);
    bool ok =
        list && X509_add1_ext_i2d(cert, NID_subject_alt_name, list, 0, X509V3_ADD_DEFAULT) == 1;
    GENERAL_NAMES_free(list);
    return ok;
}

/* EdDSA takes none. */
static const EVP_MD *digest_for(const EVP_PKEY *key)
{
    return EVP_PKEY_is_a(key, "ED25519") || EVP_PKEY_is_a(key, "ED448") ? NULL : EVP_sha256();
}

static bool sign(X509 *cert, const struct extension *extensions, X509 *issuer, EVP_PKEY *issuer_key)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, cert, NULL, NULL, 0);
    for (const struct extension *row = extensions; row->value; row++) {
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, row->nid, row->value);
        bool ok = extension && X509_add_ext(cert, extension, -1);
        X509_EXTENSION_free(extension);
        if (!ok)
            return false;
    }
    return X509_set_issuer_name(cert, X509_get_subject_name(issuer)) &&
           X509_sign(cert, issuer_key, digest_for(issuer_key));
}

static char *text_of(BIO *bio)
{
    char *data;
    size_t len = (size_t)BIO_get_mem_data(bio, &data);
    return xmemdup(data, len);
}

static char *key_text(EVP_PKEY *key)
{
    BIO *pem = BIO_new(BIO_s_mem());
    bool ok = pem && PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL);
    char *text = ok ? text_of(pem) : NULL;
    BIO_free(pem);
    return text;
}

/* `issuers` may be NULL. Clients have the root already. */
static bool write_identity(X509 *cert, STACK_OF(X509) * issuers, EVP_PKEY *key,
                           struct tls_identity *identity)
{
    BIO *chain = BIO_new(BIO_s_mem());
    bool ok = chain && PEM_write_bio_X509(chain, cert);
    for (int i = 0; ok && i < sk_X509_num(issuers); i++)
        if (X509_self_signed(sk_X509_value(issuers, i), 0) != 1)
            ok = PEM_write_bio_X509(chain, sk_X509_value(issuers, i));
    char *key_pem = ok ? key_text(key) : NULL;
    if (key_pem)
        *identity = (struct tls_identity){text_of(chain), key_pem};
    BIO_free(chain);
    return key_pem;
}

bool tls_make_authority_at(const char *common_name, int64_t now_ms, int days,
                           struct tls_identity *authority, struct err *err)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    scoped(tls_key_drop) EVP_PKEY *key = EVP_EC_gen("P-256");
    scoped(cert_drop) X509 *cert = cert_new(key, common_name, now_ms, days);
    if (cert && sign(cert, extensions, cert, key) && write_identity(cert, NULL, key, authority))
        return true;
    return err_set(err, ERR_SYSTEM, "cannot make a certificate authority: %s", tls_take_error());
}

bool tls_make_authority(const char *common_name, int days, struct tls_identity *authority,
                        struct err *err)
{
    return tls_make_authority_at(common_name, clock_wall_ms(), days, authority, err);
}

static bool can_sign(STACK_OF(X509) * chain, const EVP_PKEY *key, int64_t now_ms, struct err *err)
{
    if (!chain || !key)
        return err_set(err, ERR_MALFORMED, "the authority's certificate or key is not valid PEM");
    X509 *cert = sk_X509_value(chain, 0);
    if (!X509_check_private_key(cert, key))
        return err_set(err, ERR_INVALID, "the authority's key is not that of its certificate: %s",
                       tls_take_error());
    if (!X509_check_ca(cert))
        return err_set(err, ERR_INVALID, "the authority's certificate is not that of a CA");
    return X509_cmp_time(X509_get0_notAfter(cert), &(time_t){now_ms / 1000}) > 0 ||
           err_set(err, ERR_INVALID, "the authority's certificate has expired");
}

bool tls_check_authority(const struct tls_identity *authority, int64_t now_ms, struct err *err)
{
    scoped(tls_certs_drop) STACK_OF(X509) *chain = tls_read_certs(slice_of(authority->cert));
    scoped(tls_key_drop) EVP_PKEY *key = tls_read_key(slice_of(authority->key));
    return can_sign(chain, key, now_ms, err);
}

static bool end_with(X509 *cert, const X509 *issuer)
{
    const ASN1_TIME *limit = X509_get0_notAfter(issuer);
    return ASN1_TIME_compare(X509_get0_notAfter(cert), limit) <= 0 ||
           X509_set1_notAfter(cert, limit);
}

bool tls_make_server_at(const struct tls_identity *authority, const char *const *names,
                        int64_t now_ms, int days, struct tls_identity *server, struct err *err)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid,issuer"},
        {0},
    };
    scoped(tls_certs_drop) STACK_OF(X509) *issuers = tls_read_certs(slice_of(authority->cert));
    scoped(tls_key_drop) EVP_PKEY *issuer_key = tls_read_key(slice_of(authority->key));
    if (!can_sign(issuers, issuer_key, now_ms, err))
        return false;
    X509 *issuer = sk_X509_value(issuers, 0);
    if (!names[0])
        return err_set(err, ERR_INVALID, "a server certificate needs at least one name");

    scoped(tls_key_drop) EVP_PKEY *key = EVP_EC_gen("P-256");
    scoped(cert_drop) X509 *cert = cert_new(key, "knap server", now_ms, days);
    if (cert && end_with(cert, issuer) && add_names(cert, names) &&
        sign(cert, extensions, issuer, issuer_key) && write_identity(cert, issuers, key, server))
        return true;
    return err_set(err, ERR_SYSTEM, "cannot make a server certificate: %s", tls_take_error());
}

bool tls_make_server(const struct tls_identity *authority, const char *const *names, int days,
                     struct tls_identity *server, struct err *err)
{
    return tls_make_server_at(authority, names, clock_wall_ms(), days, server, err);
}

char *tls_make_key(struct err *err)
{
    scoped(tls_key_drop) EVP_PKEY *key = EVP_EC_gen("P-256");
    char *pem = key ? key_text(key) : NULL;
    if (!pem)
        err_set(err, ERR_SYSTEM, "cannot make a key: %s", tls_take_error());
    return pem;
}

/* With an empty subject, the names have to be critical (RFC 5280, section 4.2.1.6). */
static bool request_names(X509_REQ *request, const char *const *names)
{
    GENERAL_NAMES *list = name_list(names);
    STACK_OF(X509_EXTENSION) *extensions = NULL;
    bool ok =
        list &&
        X509V3_add1_i2d(&extensions, NID_subject_alt_name, list, 1, X509V3_ADD_DEFAULT) == 1 &&
        X509_REQ_add_extensions(request, extensions);
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    GENERAL_NAMES_free(list);
    return ok;
}

bool tls_make_request(const char *key_pem, const char *const *names, struct buf *out,
                      struct err *err)
{
    scoped(tls_key_drop) EVP_PKEY *key = tls_read_key(slice_of(key_pem));
    X509_REQ *request = X509_REQ_new();
    uint8_t *der = NULL;
    bool ok = key && request && X509_REQ_set_pubkey(request, key) &&
              request_names(request, names) && X509_REQ_sign(request, key, EVP_sha256());
    int size = ok ? i2d_X509_REQ(request, &der) : 0;
    if (size > 0)
        buf_add(out, der, (size_t)size);
    OPENSSL_free(der);
    X509_REQ_free(request);
    return size > 0 ||
           err_set(err, ERR_SYSTEM, "cannot make a certificate request: %s", tls_take_error());
}

void tls_identity_fini(struct tls_identity *identity)
{
    if (identity->key)
        explicit_bzero(identity->key, strlen(identity->key));
    free(identity->cert);
    free(identity->key);
    *identity = (struct tls_identity){0};
}
