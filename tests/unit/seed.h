/* seed.h: random choices that a number repeats. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct seed {
    uint64_t state;
};

/* Whether KNAP_LONG is set. */
bool seed_long_run(void);
/* KNAP_SEED. Without it 1, so that a short run is always the same, or in a long run the time. */
uint32_t seed_first(void);

struct seed seed_new(uint32_t number);
/* From 0 to `bound` - 1. */
size_t seed_below(struct seed *seed, size_t bound);
