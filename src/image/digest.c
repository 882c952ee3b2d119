#include "image/digest.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/encode.h"
#include "base/text.h"

bool digest_valid(const char *text)
{
    if (!text_has_prefix(text, "sha256:"))
        return false;
    const char *hex = digest_hex(text);
    return strspn(hex, "0123456789abcdef") == 64 && !hex[64];
}

/* Hashing fails only when memory runs out. */
static void check(int result)
{
    if (result != 1)
        abort();
}

void hasher_add(struct hasher *hasher, struct slice data)
{
    if (!hasher->context) {
        hasher->context = EVP_MD_CTX_new();
        check(hasher->context && EVP_DigestInit_ex(hasher->context, EVP_sha256(), NULL));
    }
    check(EVP_DigestUpdate(hasher->context, data.data, data.len));
    hasher->size += (int64_t)data.len;
}

struct digest hasher_finish(struct hasher *hasher)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    hasher_add(hasher, SLICE(""));
    check(EVP_DigestFinal_ex(hasher->context, sum, NULL));

    scoped(buf_fini) struct buf hex = {0};
    hex_encode(&hex, sum, sizeof sum);
    struct digest digest;
    snprintf(digest.text, sizeof digest.text, "sha256:%s", hex.data);
    return digest;
}

void hasher_fini(struct hasher *hasher)
{
    EVP_MD_CTX_free(hasher->context);
    *hasher = (struct hasher){0};
}

struct digest digest_of(struct slice data)
{
    scoped(hasher_fini) struct hasher hasher = {0};
    hasher_add(&hasher, data);
    return hasher_finish(&hasher);
}
