/* SplitMix64 (Steele, Lea and Flood, 2014), seeded by the kernel once per thread. */
#include "gateway/dice.h"

#include "base/random.h"

uint64_t dice_roll(void)
{
    static _Thread_local uint64_t state;
    if (!state)
        random_bytes(&state, sizeof state);
    uint64_t z = state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}
