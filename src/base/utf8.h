/* utf8.h: UTF-8 as RFC 3629 has it: no surrogates and no overlong forms. */
#pragma once

#include "base/slice.h"

enum {
    UTF8_MAX_BYTES = 4,
    UTF8_REPLACEMENT = 0xfffd,
};

/* The length of the well-formed sequence that starts `s`, which is not empty, or 0. */
size_t utf8_sequence(struct slice s);
bool utf8_valid(struct slice s);

/* Takes one character off *rest, which is not empty. A bad byte gives UTF8_REPLACEMENT. */
uint32_t utf8_next(struct slice *rest);

/* Writes at most UTF8_MAX_BYTES, and returns how many. */
size_t utf8_put(char *out, uint32_t point);
