#include "apiserver/passes.h"

#include <openssl/crypto.h>

#include "apiserver/credentials.h"
#include "base/alloc.h"

static void pass_fini(struct console_pass *pass)
{
    free(pass->key);
    free(pass->token);
    free(pass->maker_token);
    json_decref(pass->disguise);
}

const struct console_pass *passes_issue(struct passes *passes, struct slice maker_token,
                                        json_t *disguise, int64_t wall_ms)
{
    struct console_pass *pass = &passes->items[passes->issued++ % PASSES_MAX];
    pass_fini(pass);
    *pass = (struct console_pass){
        .key = credentials_make_token(),
        .token = credentials_make_token(),
        .maker_token = slice_dup(maker_token),
        .disguise = json_incref(disguise),
        .expires_ms = wall_ms + PASS_LIFETIME_MS,
    };
    return pass;
}

static const struct console_pass *find(const struct passes *passes, bool by_key, struct slice given,
                                       int64_t wall_ms)
{
    for (size_t i = 0; i < MIN(passes->issued, PASSES_MAX); i++) {
        const struct console_pass *pass = &passes->items[i];
        const char *secret = by_key ? pass->key : pass->token;
        if (wall_ms < pass->expires_ms && given.len == strlen(secret) &&
            CRYPTO_memcmp(given.data, secret, given.len) == 0)
            return pass;
    }
    return NULL;
}

const struct console_pass *passes_find_key(const struct passes *passes, struct slice key,
                                           int64_t wall_ms)
{
    return find(passes, true, key, wall_ms);
}

const struct console_pass *passes_find_token(const struct passes *passes, struct slice token,
                                             int64_t wall_ms)
{
    return find(passes, false, token, wall_ms);
}

void passes_fini(struct passes *passes)
{
    for (size_t i = 0; i < PASSES_MAX; i++)
        pass_fini(&passes->items[i]);
}
