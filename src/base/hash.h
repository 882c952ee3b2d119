/* hash.h: hashes that are the same in every process, so that what they place stays in place across
 * a restart. Clients choose what is looked up but not what is stored, so they need no secret key.
 */
#pragma once

#include "base/slice.h"

/* The finaliser of SplitMix64 (Steele, Lea and Flood, 2014). */
static inline uint64_t hash_mix(uint64_t z)
{
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

/* Eight bytes at a time. It ignores the bit of each byte that tells a letter's case. */
static inline uint32_t hash_name(struct slice name)
{
    const uint64_t fold = 0x2020202020202020;
    uint64_t hash = name.len, word = 0;
    for (; name.len >= sizeof word; name = slice_skip(name, sizeof word)) {
        memcpy(&word, name.data, sizeof word);
        hash = (hash ^ (word | fold)) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    word = 0;
    for (size_t i = 0; i < name.len; i++)
        word = word << 8 | (unsigned char)name.data[i];
    return (uint32_t)hash_mix(hash ^ (word | fold));
}
