/* A private certificate authority, and the server certificates that it signs. */
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/address.h"
#include "base/alloc.h"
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

static X509 *cert_new(EVP_PKEY *key, const char *common_name, int days)
{
    uint64_t serial;
    random_bytes(&serial, sizeof serial);
    scoped(cert_drop) X509 *cert = X509_new();
    bool ok = key && cert && X509_set_version(cert, X509_VERSION_3) &&
              ASN1_INTEGER_set_uint64(X509_get_serialNumber(cert), serial | 1) &&
              X509_gmtime_adj(X509_getm_notBefore(cert), -CLOCK_SKEW_S) &&
              X509_time_adj_ex(X509_getm_notAfter(cert), days, 0, NULL) &&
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

static bool add_names(X509 *cert, const char *const *names)
{
    GENERAL_NAMES *list = GENERAL_NAMES_new();
    bool ok = list;
    for (; ok && *names; names++)
        ok = add_name(list, *names);
    ok = ok && X509_add1_ext_i2d(cert, NID_subject_alt_name, list, 0, X509V3_ADD_DEFAULT) == 1;
    GENERAL_NAMES_free(list);
    return ok;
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
           X509_sign(cert, issuer_key, EVP_sha256());
}

static char *text_of(BIO *bio)
{
    char *data;
    size_t len = (size_t)BIO_get_mem_data(bio, &data);
    return xmemdup(data, len);
}

static bool write_identity(X509 *cert, EVP_PKEY *key, struct tls_identity *identity)
{
    BIO *cert_pem = BIO_new(BIO_s_mem()), *key_pem = BIO_new(BIO_s_mem());
    bool ok = cert_pem && key_pem && PEM_write_bio_X509(cert_pem, cert) &&
              PEM_write_bio_PrivateKey(key_pem, key, NULL, NULL, 0, NULL, NULL);
    if (ok)
        *identity = (struct tls_identity){text_of(cert_pem), text_of(key_pem)};
    BIO_free(cert_pem);
    BIO_free(key_pem);
    return ok;
}

bool tls_make_authority(const char *common_name, int days, struct tls_identity *authority,
                        struct err *err)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    scoped(tls_key_drop) EVP_PKEY *key = EVP_EC_gen("P-256");
    scoped(cert_drop) X509 *cert = cert_new(key, common_name, days);
    if (cert && sign(cert, extensions, cert, key) && write_identity(cert, key, authority))
        return true;
    return err_set(err, ERR_SYSTEM, "cannot make a certificate authority: %s", tls_take_error());
}

bool tls_make_server(const struct tls_identity *authority, const char *const *names, int days,
                     struct tls_identity *server, struct err *err)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid"},
        {0},
    };
    scoped(tls_certs_drop) STACK_OF(X509) *issuers = tls_read_certs(slice_of(authority->cert));
    scoped(tls_key_drop) EVP_PKEY *issuer_key = tls_read_key(slice_of(authority->key));
    if (!issuers || !issuer_key)
        return err_set(err, ERR_MALFORMED, "the authority's certificate or key is not valid PEM");
    X509 *issuer = sk_X509_value(issuers, 0);
    if (!X509_check_private_key(issuer, issuer_key))
        return err_set(err, ERR_INVALID, "the authority's key is not that of its certificate: %s",
                       tls_take_error());
    if (!names[0])
        return err_set(err, ERR_INVALID, "a server certificate needs at least one name");

    scoped(tls_key_drop) EVP_PKEY *key = EVP_EC_gen("P-256");
    scoped(cert_drop) X509 *cert = cert_new(key, "knap server", days);
    if (cert && add_names(cert, names) && sign(cert, extensions, issuer, issuer_key) &&
        write_identity(cert, key, server))
        return true;
    return err_set(err, ERR_SYSTEM, "cannot make a server certificate: %s", tls_take_error());
}

void tls_identity_fini(struct tls_identity *identity)
{
    if (identity->key)
        explicit_bzero(identity->key, strlen(identity->key));
    free(identity->cert);
    free(identity->key);
    *identity = (struct tls_identity){0};
}
