/* passes.h: what a link to the console carries in place of its maker's token.
 *
 * A pass has two secrets. Its key is in the page's path, stays in the address bar, and opens only
 * the page's files. Its token opens the console's endpoints and pods' logs, with the maker's
 * rights, for as long as the maker's own token is good. Passes are kept in memory alone. */
#pragma once

#include "base/json.h"
#include "base/slice.h"

enum {
    PASSES_MAX = 64, /* then a new one replaces the oldest */
    PASS_LIFETIME_MS = 12 * 3600 * 1000,
};

struct console_pass {
    char *key, *token;
    char *maker_token;
    json_t *disguise;   /* user.h: the maker's, whose right to it is checked at each use */
    int64_t expires_ms; /* wall clock */
};

/* Start from {0}. */
struct passes {
    struct console_pass items[PASSES_MAX];
    size_t issued;
};

const struct console_pass *passes_issue(struct passes *passes, struct slice maker_token,
                                        json_t *disguise, int64_t wall_ms);

/* NULL unless it is in force. */
const struct console_pass *passes_find_key(const struct passes *passes, struct slice key,
                                           int64_t wall_ms);
const struct console_pass *passes_find_token(const struct passes *passes, struct slice token,
                                             int64_t wall_ms);

void passes_fini(struct passes *passes);
