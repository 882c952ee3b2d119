#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/buf.h"
#include "base/utf8.h"

bool text_eq(const char *a, const char *b)
{
    return strcmp(a ?: "", b ?: "") == 0;
}

bool text_has_prefix(const char *text, const char *prefix)
{
    return slice_has_prefix(slice_of(text), slice_of(prefix));
}

bool text_has_suffix(const char *text, const char *suffix)
{
    struct slice all = slice_of(text), end = slice_of(suffix);
    return all.len >= end.len && slice_eq(slice_skip(all, all.len - end.len), end);
}

bool text_in(const char *text, const char *const *list)
{
    for (; *list; list++)
        if (text_eq(text, *list))
            return true;
    return false;
}

bool text_to_i64(const char *text, int64_t min, int64_t max, int64_t *value)
{
    if (text_empty(text) || text[strspn(text, "+-0123456789")])
        return false;
    char *end;
    errno = 0;
    long long parsed = strtoll(text, &end, 10);
    if (*end || errno || parsed < min || parsed > max)
        return false;
    *value = parsed;
    return true;
}

bool text_to_double(const char *text, double *value)
{
    if (text_empty(text) || text[strspn(text, "+-0123456789.eE")])
        return false;
    char *end;
    double parsed = strtod(text, &end);
    if (*end || !isfinite(parsed))
        return false;
    *value = parsed;
    return true;
}

char *text_from_bytes(struct slice bytes)
{
    struct buf out = {0};
    buf_reserve(&out, bytes.len);
    while (bytes.len) {
        size_t len = *bytes.data ? utf8_sequence(bytes) : 0;
        buf_add_slice(&out, len ? (struct slice){bytes.data, len} : SLICE("\xef\xbf\xbd"));
        bytes = slice_skip(bytes, len ?: 1);
    }
    return buf_take(&out);
}
