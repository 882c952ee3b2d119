/* json_members.h: what reading, writing and copying JSON share. Private to the json_ files. */
#pragma once

#include "base/json.h"

struct member {
    struct slice key;
    json_t *value;
};

/* Those of one object, sorted by key. */
struct members {
    struct member *items;
    size_t count;
    struct member few[16]; /* holds `items` if they fit */
};

/* Borrows from `object`. */
void members_init(struct members *members, const json_t *object);
void members_fini(struct members *members);

/* How many of the first bytes stand for themselves in a JSON string. */
static inline size_t obj_plain_length(struct slice text)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    size_t len = 0;
    for (uint64_t word; len + sizeof word <= text.len; len += sizeof word) {
        memcpy(&word, text.data + len, sizeof word);
        /* A byte that is too small for its subtraction gains a top bit. */
        uint64_t borrows =
            (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
        if (borrows & ~word & ones * 0x80)
            break;
    }
    while (len < text.len && (unsigned char)text.data[len] >= ' ' && text.data[len] != '"' &&
           text.data[len] != '\\')
        len++;
    return len;
}
