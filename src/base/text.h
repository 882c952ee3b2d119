/* text.h: C strings. Where a function takes NULL, it reads as the empty string. */
#pragma once

#include "base/slice.h"

/* These three take NULL. */
bool text_eq(const char *a, const char *b);
bool text_has_prefix(const char *text, const char *prefix);
bool text_has_suffix(const char *text, const char *suffix);

static inline bool text_empty(const char *text)
{
    return !text || !*text;
}

/* Whether `text` (may be NULL) is in the NULL-terminated list. */
bool text_in(const char *text, const char *const *list);

/* An optional sign and decimal digits, within min..max. */
bool text_to_i64(const char *text, int64_t min, int64_t max, int64_t *value);

/* A finite decimal number. */
bool text_to_double(const char *text, double *value);

/* A copy of `bytes` that is valid UTF-8 without NULs: each bad byte becomes U+FFFD. */
char *text_from_bytes(struct slice bytes);
