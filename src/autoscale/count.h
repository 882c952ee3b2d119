/* count.h: pod counts from real numbers, which settings can make arbitrarily large. */
#pragma once

#include <math.h>
#include <stdint.h>

static inline int32_t count_floor(double value)
{
    return (int32_t)fmin(fmax(floor(value), 0), INT32_MAX);
}

static inline int32_t count_ceil(double value)
{
    return count_floor(ceil(value));
}
