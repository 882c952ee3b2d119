#include "cluster/token.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/alloc.h"
#include "base/encode.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"

/* {"alg":"ES256","typ":"JWT"}. No other header is read, so a token cannot choose its algorithm. */
#define HEADER "eyJhbGciOiJFUzI1NiIsInR5cCI6IkpXVCJ9"

enum {
    COORDINATE_SIZE = 32,
    DER_SIGNATURE_MAX = 72,
    KEY_FILE_MAX = 16 * 1024,
    CLOCK_SLACK_S = 60, /* the clock may have been set back since a token was made */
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

struct token_key *token_key_open(const char *dir, struct err *err)
{
    scoped(free_drop) char *path = xasprintf("%s/service-account.key", dir);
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

static json_t *payload_of(const struct token_claims *claims, int64_t wall_ms)
{
    json_int_t now = wall_ms / 1000;
    char id[UUID_SIZE];
    random_uuid(id);
    json_t *bound = json_pack("{s:s, s:{s:s, s:s*}}", "namespace", claims->ns, "serviceaccount",
                              "name", claims->account, "uid", claims->account_uid);
    if (claims->bound_kind)
        obj_set(bound, claims->bound_kind,
                json_pack("{s:s, s:s}", "name", claims->bound_name, "uid", claims->bound_uid));
    json_t *audiences = json_array_size(claims->audiences) ? json_deep_copy(claims->audiences)
                                                           : json_pack("[s]", TOKEN_ISSUER);
    return json_pack("{s:s, s:o, s:o, s:I, s:I, s:I, s:s, s:o}", "iss", TOKEN_ISSUER, "sub",
                     json_sprintf(TOKEN_USER_PREFIX "%s:%s", claims->ns, claims->account), "aud",
                     audiences, "iat", now, "nbf", now, "exp", now + claims->lifetime_s, "jti", id,
                     "kubernetes.io", bound);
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

bool token_issue(const struct token_key *key, const struct token_claims *claims, int64_t wall_ms,
                 struct buf *out, struct err *err)
{
    json_auto_t *fields = payload_of(claims, wall_ms);
    scoped(free_drop) char *payload = obj_dump(fields);

    size_t start = out->len;
    buf_add_text(out, HEADER);
    buf_add_char(out, '.');
    base64url_encode(out, payload, strlen(payload));
    unsigned char signature[2 * COORDINATE_SIZE];
    if (!sign(key->pkey, slice_skip(buf_slice(out), start), signature))
        return err_set(err, ERR_SYSTEM, "cannot sign a service-account token");
    buf_add_char(out, '.');
    base64url_encode(out, signature, sizeof signature);
    return true;
}

static bool is_signature(EVP_PKEY *pkey, struct slice text, struct slice signature)
{
    if (signature.len != (size_t)2 * COORDINATE_SIZE)
        return false;
    const unsigned char *raw = (const unsigned char *)signature.data;
    unsigned char *der = NULL;
    ECDSA_SIG *pair = ECDSA_SIG_new();
    bool ok = pair && ECDSA_SIG_set0(pair, BN_bin2bn(raw, COORDINATE_SIZE, NULL),
                                     BN_bin2bn(raw + COORDINATE_SIZE, COORDINATE_SIZE, NULL));
    int size = ok ? i2d_ECDSA_SIG(pair, &der) : 0;
    ECDSA_SIG_free(pair);

    EVP_MD_CTX *context = EVP_MD_CTX_new();
    ok = size > 0 && context &&
         EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, pkey) == 1 &&
         EVP_DigestVerify(context, der, size, (const unsigned char *)text.data, text.len) == 1;
    EVP_MD_CTX_free(context);
    OPENSSL_free(der);
    ERR_clear_error(); /* TLS on this thread reads the same queue */
    return ok;
}

/* Nothing is parsed before the signature has passed. */
static json_t *signed_payload(const struct token_key *key, struct slice token)
{
    struct slice rest = token, header = slice_cut(&rest, '.'), encoded = slice_cut(&rest, '.');
    scoped(buf_fini) struct buf signature = {0};
    scoped(buf_fini) struct buf payload = {0};
    if (!slice_eq(header, SLICE(HEADER)) || !base64url_decode(&signature, rest) ||
        !is_signature(key->pkey, (struct slice){token.data, header.len + 1 + encoded.len},
                      buf_slice(&signature)) ||
        !base64url_decode(&payload, encoded))
        return NULL;
    return json_loadb(payload.data, payload.len, 0, NULL);
}

json_t *token_verify(const struct token_key *key, struct slice token, const char *audience,
                     int64_t wall_ms, struct err *err)
{
    json_auto_t *payload = signed_payload(key, token);
    if (!payload || !text_eq(obj_str(payload, "iss"), TOKEN_ISSUER))
        err_set(err, ERR_UNAUTHORIZED,
                "the bearer token is missing or wrong; use the kubeconfig in knap's data folder");
    else if (wall_ms / 1000 >= obj_int(payload, "exp", 0))
        err_set(err, ERR_UNAUTHORIZED, "the token has expired");
    else if (wall_ms / 1000 + CLOCK_SLACK_S < obj_int(payload, "nbf", 0))
        err_set(err, ERR_UNAUTHORIZED, "the token is not valid yet");
    else if (!obj_lists(payload, "aud", audience))
        err_set(err, ERR_UNAUTHORIZED, "the token's audience is not %s", audience);
    else
        return take(payload);
    return NULL;
}
