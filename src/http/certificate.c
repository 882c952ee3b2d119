#include "http/certificate.h"

#include <openssl/x509v3.h>
#include <time.h>

#include "base/alloc.h"
#include "http/tls_private.h"

/* OpenSSL decides what it can serve: a key that matches, of a type and size that it accepts. */
static bool usable(const struct tls_certificate *own, struct err *err)
{
    SSL *ssl = SSL_new(tls_shared_server());
    bool ok = ssl && SSL_use_cert_and_key(ssl, own->leaf, own->key, own->intermediates, 1);
    SSL_free(ssl);
    return ok || err_set(err, ERR_INVALID, "cannot use the certificate with this key: %s",
                         tls_take_error());
}

struct tls_certificate *tls_certificate_new(struct slice chain, struct slice key, struct err *err)
{
    scoped(tls_certificate_drop) struct tls_certificate *own = xcalloc(1, sizeof *own);
    own->refs = 1;
    own->intermediates = tls_read_certs(chain);
    if (!own->intermediates) {
        err_set(err, ERR_MALFORMED, "the certificate is not valid PEM");
        return NULL;
    }
    own->leaf = sk_X509_shift(own->intermediates);
    own->key = tls_read_key(key);
    if (!own->key) {
        err_set(err, ERR_MALFORMED, "the private key is not valid, unencrypted PEM");
        return NULL;
    }
    return usable(own, err) ? take(own) : NULL;
}

struct tls_certificate *tls_certificate_ref(struct tls_certificate *certificate)
{
    certificate->refs++;
    return certificate;
}

void tls_certificate_unref(struct tls_certificate *certificate)
{
    if (!certificate || --certificate->refs)
        return;
    X509_free(certificate->leaf);
    tls_certs_drop(&certificate->intermediates);
    EVP_PKEY_free(certificate->key);
    free(certificate);
}

/* A date that cannot be read counts as long past. */
static int64_t wall_ms(const ASN1_TIME *time)
{
    struct tm parts;
    return ASN1_TIME_to_tm(time, &parts) ? (int64_t)timegm(&parts) * 1000 : 0;
}

int64_t tls_certificate_not_before_ms(const struct tls_certificate *certificate)
{
    return wall_ms(X509_get0_notBefore(certificate->leaf));
}

int64_t tls_certificate_not_after_ms(const struct tls_certificate *certificate)
{
    return wall_ms(X509_get0_notAfter(certificate->leaf));
}

bool tls_certificate_covers(const struct tls_certificate *certificate, const char *name)
{
    return X509_check_host(certificate->leaf, name, 0, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS,
                           NULL) == 1;
}
