/* digest.h: content digests. Only SHA-256, the one algorithm that the OCI image spec requires. */
#pragma once

#include <openssl/types.h>

#include "base/slice.h"
#include "image/image.h"

struct digest {
    char text[IMAGE_DIGEST_SIZE];
};

/* Whether `text` (may be NULL) is "sha256:" and 64 lower-case hex digits, and so safe in a path. */
bool digest_valid(const char *text);

/* What follows "sha256:". */
static inline const char *digest_hex(const char *digest)
{
    return digest + strlen("sha256:");
}

struct digest digest_of(struct slice data);

/* Start from {0}. */
struct hasher {
    EVP_MD_CTX *context;
    int64_t size;
};

void hasher_add(struct hasher *hasher, struct slice data);
/* Ends the hashing; only hasher_fini may follow. */
struct digest hasher_finish(struct hasher *hasher);
/* Leaves {0}. */
void hasher_fini(struct hasher *hasher);
