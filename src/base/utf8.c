#include "base/utf8.h"

size_t utf8_sequence(struct slice s)
{
    const unsigned char *b = (const unsigned char *)s.data;
    if (b[0] < 0x80)
        return 1;
    size_t len = b[0] < 0xe0 ? 2 : b[0] < 0xf0 ? 3 : 4;
    if (b[0] < 0xc2 || b[0] > 0xf4 || s.len < len)
        return 0;
    unsigned char low = b[0] == 0xe0 ? 0xa0 : b[0] == 0xf0 ? 0x90 : 0x80;
    unsigned char high = b[0] == 0xed ? 0x9f : b[0] == 0xf4 ? 0x8f : 0xbf;
    if (b[1] < low || b[1] > high)
        return 0;
    for (size_t i = 2; i < len; i++)
        if ((b[i] & 0xc0) != 0x80)
            return 0;
    return len;
}

bool utf8_valid(struct slice s)
{
    for (size_t len; s.len; s = slice_skip(s, len))
        if (!(len = utf8_sequence(s)))
            return false;
    return true;
}

uint32_t utf8_next(struct slice *rest)
{
    const unsigned char *b = (const unsigned char *)rest->data;
    size_t len = utf8_sequence(*rest);
    *rest = slice_skip(*rest, len ?: 1);
    if (len <= 1)
        return len ? b[0] : UTF8_REPLACEMENT;
    uint32_t point = b[0] & (0x7fu >> len);
    for (size_t i = 1; i < len; i++)
        point = point << 6 | (b[i] & 0x3f);
    return point;
}

size_t utf8_put(char *out, uint32_t point)
{
    size_t len = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = len - 1; i > 0; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    out[0] = (char)(len == 1 ? point : 0xff00u >> len | point);
    return len;
}
