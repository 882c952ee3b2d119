/* dice.h: fast random numbers for the request path. Not for secrets. Safe on any thread. */
#pragma once

#include <stdint.h>

uint64_t dice_roll(void);

/* Less than `bound`. */
static inline uint32_t dice_below(uint32_t bound)
{
    return (uint32_t)((dice_roll() >> 32) * bound >> 32);
}
