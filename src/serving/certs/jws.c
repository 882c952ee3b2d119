#include "serving/certs/jws.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>

#include "base/alloc.h"
#include "base/encode.h"
#include "base/text.h"

enum {
    P256_BYTES = 32,
    MIN_RSA_BITS = 2048,
    MAX_NUMBER_BYTES = 1024, /* of a modulus or a signature */
};

struct jws_key {
    EVP_PKEY *pair;
    bool rsa;
    json_t *jwk;
    struct jws_digest thumbprint;
};

/* With a key that was checked, OpenSSL fails only for lack of memory. */
static void must(bool ok)
{
    if (!ok)
        abort();
}

json_t *jws_base64(struct slice bytes)
{
    scoped(buf_fini) struct buf text = {0};
    base64url_encode(&text, bytes.data, bytes.len);
    return json_stringn(buf_slice(&text).data, text.len);
}

struct jws_digest jws_digest(struct slice bytes)
{
    uint8_t sum[SHA256_DIGEST_LENGTH];
    must(SHA256((const uint8_t *)bytes.data, bytes.len, sum));
    json_auto_t *text = jws_base64((struct slice){(const char *)sum, sizeof sum});
    struct jws_digest digest;
    memcpy(digest.text, json_string_value(text), sizeof digest.text);
    return digest;
}

/* `size` 0 is as short as it can be. */
static json_t *public_number(const EVP_PKEY *pair, const char *name, int size)
{
    BIGNUM *number = NULL;
    uint8_t bytes[MAX_NUMBER_BYTES];
    must(EVP_PKEY_get_bn_param(pair, name, &number));
    size = BN_bn2binpad(number, bytes, size ?: MIN(BN_num_bytes(number), MAX_NUMBER_BYTES));
    BN_free(number);
    return size < 0 ? NULL : jws_base64((struct slice){(const char *)bytes, (size_t)size});
}

static json_t *public_jwk(const EVP_PKEY *pair)
{
    char curve[32] = "";
    if (EVP_PKEY_is_a(pair, "RSA") && EVP_PKEY_get_bits(pair) >= MIN_RSA_BITS)
        return json_pack("{s:s, s:o, s:o}", "kty", "RSA", "n",
                         public_number(pair, OSSL_PKEY_PARAM_RSA_N, 0), "e",
                         public_number(pair, OSSL_PKEY_PARAM_RSA_E, 0));
    if (EVP_PKEY_get_group_name(pair, curve, sizeof curve, NULL) &&
        text_eq(curve, SN_X9_62_prime256v1))
        return json_pack("{s:s, s:s, s:o, s:o}", "kty", "EC", "crv", "P-256", "x",
                         public_number(pair, OSSL_PKEY_PARAM_EC_PUB_X, P256_BYTES), "y",
                         public_number(pair, OSSL_PKEY_PARAM_EC_PUB_Y, P256_BYTES));
    return NULL;
}

static json_t *sign_with(const struct jws_key *key, struct slice input)
{
    uint8_t bytes[MAX_NUMBER_BYTES];
    size_t size = sizeof bytes;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = context && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key->pair) == 1 &&
              EVP_DigestSign(context, bytes, &size, (const uint8_t *)input.data, input.len) == 1;
    EVP_MD_CTX_free(context);
    if (!ok)
        return NULL;
    if (!key->rsa) {
        /* OpenSSL gives DER, and JWS wants the two numbers side by side (RFC 7518, section 3.4). */
        ECDSA_SIG *numbers = d2i_ECDSA_SIG(NULL, &(const uint8_t *){bytes}, (long)size);
        must(numbers);
        size = (size_t)BN_bn2binpad(ECDSA_SIG_get0_r(numbers), bytes, P256_BYTES);
        size += (size_t)BN_bn2binpad(ECDSA_SIG_get0_s(numbers), bytes + size, P256_BYTES);
        ECDSA_SIG_free(numbers);
    }
    return jws_base64((struct slice){(const char *)bytes, size});
}

struct jws_key *jws_key_new(struct slice pem, struct err *err)
{
    struct jws_key *key = xcalloc(1, sizeof *key);
    BIO *bio = BIO_new_mem_buf(pem.data, (int)MIN(pem.len, INT_MAX));
    key->pair = bio ? PEM_read_bio_PrivateKey(bio, NULL, NULL, "") : NULL;
    BIO_free(bio);
    key->rsa = key->pair && EVP_PKEY_is_a(key->pair, "RSA");
    json_auto_t *trial = key->pair ? sign_with(key, SLICE("")) : NULL;
    key->jwk = trial ? public_jwk(key->pair) : NULL;
    ERR_clear_error();
    if (!key->jwk) {
        jws_key_free(key);
        err_set(err, ERR_INVALID,
                "the key is not an unencrypted P-256 key, or RSA key of 2048 to 8192 bits, in PEM");
        return NULL;
    }
    /* Sorted keys and no spaces are just what a thumbprint asks for. */
    scoped(free_drop) char *canonical = obj_dump(key->jwk);
    key->thumbprint = jws_digest(slice_of(canonical));
    return key;
}

void jws_key_free(struct jws_key *key)
{
    if (!key)
        return;
    EVP_PKEY_free(key->pair);
    json_decref(key->jwk);
    free(key);
}

json_t *jws_key_jwk(const struct jws_key *key)
{
    return key->jwk;
}

const char *jws_key_thumbprint(const struct jws_key *key)
{
    return key->thumbprint.text;
}

static json_t *encode_part(const json_t *value)
{
    scoped(free_drop) char *text = value ? obj_dump(value) : NULL;
    return jws_base64(slice_of(text));
}

/* The JWS without its signature, and in `input` what that is to cover. */
static json_t *unsigned_jws(const char *algorithm, json_t *header, const json_t *payload,
                            struct buf *input)
{
    obj_set_str(header, "alg", algorithm);
    json_t *jws =
        json_pack("{s:o, s:o}", "protected", encode_part(header), "payload", encode_part(payload));
    buf_printf(input, "%s.%s", obj_str(jws, "protected"), obj_str(jws, "payload"));
    return jws;
}

json_t *jws_sign(const struct jws_key *key, json_t *header, const json_t *payload)
{
    scoped(buf_fini) struct buf input = {0};
    json_t *jws = unsigned_jws(key->rsa ? "RS256" : "ES256", header, payload, &input);
    obj_set(jws, "signature", sign_with(key, buf_slice(&input)));
    return jws;
}

json_t *jws_sign_hmac(struct slice secret, json_t *header, const json_t *payload)
{
    scoped(buf_fini) struct buf input = {0};
    json_t *jws = unsigned_jws("HS256", header, payload, &input);
    uint8_t sum[SHA256_DIGEST_LENGTH];
    must(HMAC(EVP_sha256(), secret.data, (int)secret.len, (const uint8_t *)input.data, input.len,
              sum, NULL));
    obj_set(jws, "signature", jws_base64((struct slice){(const char *)sum, sizeof sum}));
    return jws;
}
