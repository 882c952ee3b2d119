/* slice.h: a borrowed run of bytes, with no terminating NUL. */
#pragma once

#include <string.h>

#include "base/macro.h"

struct slice {
    const char *data;
    size_t len;
};

/* Of a string literal. SLICE_INIT is the form for static tables. */
#define SLICE_INIT(literal)             \
    {                                   \
        "" literal, sizeof(literal) - 1 \
    }
#define SLICE(literal) ((struct slice)SLICE_INIT(literal))

/* The arguments for "%.*s". */
#define SLICE_ARG(s) (int)(s).len, (s).data

/* NULL gives the empty slice. */
static inline struct slice slice_of(const char *text)
{
    return text ? (struct slice){text, strlen(text)} : SLICE("");
}

static inline bool slice_eq(struct slice a, struct slice b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool slice_has_prefix(struct slice s, struct slice prefix)
{
    return s.len >= prefix.len && slice_eq((struct slice){s.data, prefix.len}, prefix);
}

/* `s` without its first `count` bytes, which it must have. */
static inline struct slice slice_skip(struct slice s, size_t count)
{
    return (struct slice){s.data + count, s.len - count};
}

static inline char ascii_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? (char)(c | 0x20) : c;
}

/* For slice_eq_nocase. */
bool bytes_eq_nocase(const char *a, const char *b, size_t len);

/* Ignores ASCII case. */
static inline bool slice_eq_nocase(struct slice a, struct slice b)
{
    return a.len == b.len && bytes_eq_nocase(a.data, b.data, a.len);
}

/* Without spaces, tabs and line ends at either end. */
struct slice slice_trim(struct slice s);

/* Returns what precedes the first `separator` and leaves what follows it in *rest. With no
 * separator it returns all of *rest and leaves it empty. */
struct slice slice_cut(struct slice *rest, char separator);

/* Decimal digits only, up to `max`. */
bool slice_to_u64(struct slice s, uint64_t max, uint64_t *value);

/* A C string that the caller frees. */
char *slice_dup(struct slice s);
