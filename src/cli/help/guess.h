/* guess.h: "did you mean". Set `typed`, zero the rest, and offer every word that would have done.
 */
#pragma once

#include "base/macro.h"

struct guess {
    const char *typed;
    const char *best; /* borrowed; NULL while no word is near */
    size_t distance;
};

/* `word` may be NULL. */
void guess_offer(struct guess *guess, const char *word);
