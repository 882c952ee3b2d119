#include "base/slice.h"

#include "base/alloc.h"

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

/* Eight bytes at once. A sum carries into a byte's top bit if the byte is at least that letter. */
static uint64_t lower_word(const char *bytes)
{
    const uint64_t ones = 0x0101010101010101, tops = ones * 0x80;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint64_t low = word & ~tops;
    uint64_t from_a = low + ones * (0x80 - 'A'), past_z = low + ones * (0x80 - 'Z' - 1);
    return word | (from_a & ~past_z & ~word & tops) >> 2;
}

static inline bool words_eq_nocase(const char *a, const char *b)
{
    return memcmp(a, b, sizeof(uint64_t)) == 0 || lower_word(a) == lower_word(b);
}

bool bytes_eq_nocase(const char *a, const char *b, size_t len)
{
    if (len < sizeof(uint64_t)) {
        for (size_t i = 0; i < len; i++)
            if (a[i] != b[i] && ascii_lower(a[i]) != ascii_lower(b[i]))
                return false;
        return true;
    }
    size_t last = len - sizeof(uint64_t);
    for (size_t i = 0; i < last; i += sizeof(uint64_t))
        if (!words_eq_nocase(a + i, b + i))
            return false;
    return words_eq_nocase(a + last, b + last);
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
