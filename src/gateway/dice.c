/* SplitMix64, seeded by the kernel once per thread. */
#include "gateway/dice.h"

#include "base/hash.h"
#include "base/random.h"

uint64_t dice_roll(void)
{
    static _Thread_local uint64_t state;
    if (!state)
        random_bytes(&state, sizeof state);
    return hash_mix(state += 0x9e3779b97f4a7c15);
}
