#include "base/slice.h"

#include "base/alloc.h"

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct slice slice_trim(struct slice s)
{
    while (s.len && is_space(s.data[0]))
        s = slice_skip(s, 1);
    while (s.len && is_space(s.data[s.len - 1]))
        s.len--;
    return s;
}

struct slice slice_cut(struct slice *rest, char separator)
{
    if (rest->len == 0)
        return *rest;
    const char *at = memchr(rest->data, separator, rest->len);
    struct slice head = {rest->data, at ? (size_t)(at - rest->data) : rest->len};
    *rest = slice_skip(*rest, at ? head.len + 1 : head.len);
    return head;
}

bool slice_to_u64(struct slice s, uint64_t max, uint64_t *value)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < s.len; i++) {
        unsigned digit = (unsigned char)s.data[i] - (unsigned)'0';
        if (digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, digit, &sum))
            return false;
    }
    if (s.len == 0 || sum > max)
        return false;
    *value = sum;
    return true;
}

char *slice_dup(struct slice s)
{
    return xmemdup(s.data, s.len);
}
