#include "node/spec/token.h"

#include <openssl/ec.h>
#include <openssl/pem.h>

#include "api/keys.h"
#include "base/alloc.h"
#include "base/encode.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"

#define ISSUER "https://kubernetes.default." CLUSTER_SERVICE_DOMAIN

enum {
    COORDINATE_SIZE = 32,
    DER_SIGNATURE_MAX = 72,
    KEY_FILE_MAX = 16 * 1024,
};

struct token_key {
    EVP_PKEY *pkey;
};

static void bio_drop(BIO **bio)
{
    BIO_free(*bio);
}

static bool make_key_file(const char *path, struct buf *pem, struct err *err)
{
    scoped(bio_drop) BIO *bio = BIO_new(BIO_s_mem());
    EVP_PKEY *pkey = EVP_EC_gen("P-256");
    bool made = bio && pkey && PEM_write_bio_PrivateKey(bio, pkey, NULL, NULL, 0, NULL, NULL);
    EVP_PKEY_free(pkey);
    if (!made)
        return err_set(err, ERR_SYSTEM, "cannot make a key for service-account tokens");
    char *data = NULL;
    long size = BIO_get_mem_data(bio, &data);
    buf_add(pem, data, size);
    return file_replace(AT_FDCWD, path, buf_slice(pem), 0600, err);
}

struct token_key *token_key_open(const char *path, struct err *err)
{
    scoped(buf_fini) struct buf pem = {0};
    if (!file_read(AT_FDCWD, path, KEY_FILE_MAX, &pem, err)) {
        if (err->code != ERR_NOT_FOUND)
            return NULL;
        err_fini(err);
        if (!make_key_file(path, &pem, err))
            return NULL;
    }
    scoped(bio_drop) BIO *bio = BIO_new_mem_buf(buf_slice(&pem).data, (int)pem.len);
    EVP_PKEY *pkey = bio ? PEM_read_bio_PrivateKey(bio, NULL, NULL, "") : NULL;
    if (!pkey || !EVP_PKEY_is_a(pkey, "EC") || EVP_PKEY_get_bits(pkey) != 8 * COORDINATE_SIZE) {
        EVP_PKEY_free(pkey);
        err_set(err, ERR_MALFORMED, "%s is not a P-256 private key; remove it to get a new one",
                path);
        return NULL;
    }
    struct token_key *key = xmalloc(sizeof *key);
    key->pkey = pkey;
    return key;
}

void token_key_free(struct token_key *key)
{
    if (key)
        EVP_PKEY_free(key->pkey);
    free(key);
}

int64_t token_lifetime_ms(const json_t *projection)
{
    int64_t seconds = obj_int(projection, "expirationSeconds", 0) ?: 3600;
    return 1000 * MIN(MAX(seconds, 600), (int64_t)UINT32_MAX);
}

static json_t *claims_of(const json_t *plan, const struct pod_identity *pod,
                         const json_t *projection, int64_t wall_ms)
{
    const char *ns = obj_str(plan, "namespace"), *account = spec_service_account(plan_spec(plan));
    const char *audience = obj_str(projection, "audience");
    json_int_t now = wall_ms / 1000, expiry = now + token_lifetime_ms(projection) / 1000;
    char id[UUID_SIZE];
    random_uuid(id);
    json_t *bound = json_pack("{s:s, s:{s:s, s:s}, s:{s:s, s:s*}}", "namespace", ns, "pod", "name",
                              pod->name, "uid", pod->uid, "serviceaccount", "name", account, "uid",
                              obj_str(plan, "serviceAccountUID"));
    return json_pack("{s:s, s:o, s:[s], s:I, s:I, s:I, s:s, s:o}", "iss", ISSUER, "sub",
                     json_sprintf("system:serviceaccount:%s:%s", ns, account), "aud",
                     text_empty(audience) ? ISSUER : audience, "iat", now, "nbf", now, "exp",
                     expiry, "jti", id, "kubernetes.io", bound);
}

/* JWS wants R and S side by side, where OpenSSL gives DER. */
static bool sign(EVP_PKEY *pkey, struct slice text, unsigned char out[2 * COORDINATE_SIZE])
{
    unsigned char der[DER_SIGNATURE_MAX];
    size_t size = sizeof der;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = context && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, pkey) == 1 &&
              EVP_DigestSign(context, der, &size, (const unsigned char *)text.data, text.len) == 1;
    EVP_MD_CTX_free(context);

    const unsigned char *cursor = der;
    ECDSA_SIG *pair = ok ? d2i_ECDSA_SIG(NULL, &cursor, (long)size) : NULL;
    ok = pair && BN_bn2binpad(ECDSA_SIG_get0_r(pair), out, COORDINATE_SIZE) > 0 &&
         BN_bn2binpad(ECDSA_SIG_get0_s(pair), out + COORDINATE_SIZE, COORDINATE_SIZE) > 0;
    ECDSA_SIG_free(pair);
    return ok;
}

bool token_issue(const struct token_key *key, const json_t *plan, const struct pod_identity *pod,
                 const json_t *projection, int64_t wall_ms, struct buf *out, struct err *err)
{
    static const char header[] = "{\"alg\":\"ES256\",\"typ\":\"JWT\"}";
    json_auto_t *claims = claims_of(plan, pod, projection, wall_ms);
    scoped(free_drop) char *payload = obj_dump(claims);

    size_t start = out->len;
    base64url_encode(out, header, strlen(header));
    buf_add_char(out, '.');
    base64url_encode(out, payload, strlen(payload));
    unsigned char signature[2 * COORDINATE_SIZE];
    if (!sign(key->pkey, slice_skip(buf_slice(out), start), signature))
        return err_set(err, ERR_SYSTEM, "cannot sign a service-account token");
    buf_add_char(out, '.');
    base64url_encode(out, signature, sizeof signature);
    return true;
}
