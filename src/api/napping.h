/* napping.h: what a revision's annotations say about keeping its last pod through idle times. */
#pragma once

#include <jansson.h>

#include "base/err.h"
#include "base/slice.h"

/* The reason of a Pod, and of its Ready condition, while it naps and counts as no replica. */
#define REASON_NAPPING "Napping"

struct napping {
    bool freeze;
    const char *sleep_hook, *wake_hook; /* both or neither; borrowed from the annotations */
    int64_t limit_ms, hook_timeout_ms, reclaim_after_ms;
};

/* `annotations` and `err` may be NULL. *napping is always usable: a bad annotation is a cause in
 * `err`, with its key as the path, and has no effect. */
bool napping_parse(const json_t *annotations, struct napping *napping, struct err *err);

static inline bool napping_enabled(const struct napping *napping)
{
    return napping->freeze || napping->sleep_hook;
}

/* For a key that is a near miss of one of these annotations, that one. Otherwise NULL. */
const char *napping_suggest(const char *key);

/* One line of a hook: "METHOD /path?query [JSON body]". */
struct napping_call {
    struct slice method, target, body;
};

/* Takes the next call off *hook. False if there is none left. */
bool napping_next_call(struct slice *hook, struct napping_call *call);
