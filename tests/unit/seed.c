#include "seed.h"

#include <stdlib.h>
#include <time.h>

bool seed_long_run(void)
{
    return getenv("KNAP_LONG") != NULL;
}

uint32_t seed_first(void)
{
    static uint32_t first;
    const char *given = getenv("KNAP_SEED");
    if (!first)
        first = given ? strtoul(given, NULL, 10) : seed_long_run() ? (uint32_t)time(NULL) : 1;
    return first;
}

struct seed seed_new(uint32_t number)
{
    return (struct seed){number};
}

/* SplitMix64. */
size_t seed_below(struct seed *seed, size_t bound)
{
    uint64_t z = seed->state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (z ^ z >> 31) % bound;
}
