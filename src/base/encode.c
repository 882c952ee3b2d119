#include "base/encode.h"

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static const char base64_digits[] = LETTERS_AND_DIGITS "+/";
static const char base64url_digits[] = LETTERS_AND_DIGITS "-_";

void hex_encode(struct buf *out, const void *data, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    const unsigned char *bytes = data;
    char *text = buf_reserve(out, size * 2);
    for (size_t i = 0; i < size; i++) {
        *text++ = digits[bytes[i] >> 4];
        *text++ = digits[bytes[i] & 15];
    }
    buf_commit(out, size * 2);
}

int hex_digit(char c)
{
    c = ascii_lower(c);
    return c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static void encode_sextets(struct buf *out, const unsigned char *bytes, size_t size,
                           const char *digits)
{
    char *start = buf_reserve(out, size / 3 * 4 + 4), *text = start;
    unsigned held = 0, bits = 0;
    for (size_t i = 0; i < size; i++) {
        held = (held & 0xff) << 8 | bytes[i];
        for (bits += 8; bits >= 6; bits -= 6)
            *text++ = digits[held >> (bits - 6) & 63];
    }
    if (bits)
        *text++ = digits[held << (6 - bits) & 63];
    buf_commit(out, (size_t)(text - start));
}

void base64_encode(struct buf *out, const void *data, size_t size)
{
    encode_sextets(out, data, size, base64_digits);
    buf_add(out, "==", (3 - size % 3) % 3);
}

void base64url_encode(struct buf *out, const void *data, size_t size)
{
    encode_sextets(out, data, size, base64url_digits);
}

static bool decode_sextets(struct buf *out, struct slice text, const char *digits)
{
    unsigned held = 0, bits = 0, padding = 0;
    buf_reserve(out, text.len / 4 * 3 + 3);
    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];
        if (c == '\r' || c == '\n')
            continue;
        if (c == '=') {
            padding++;
            continue;
        }
        const char *digit = memchr(digits, c, 64);
        if (!digit || padding)
            return false;
        held = (held & 0xff) << 6 | (unsigned)(digit - digits);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            buf_add_char(out, (char)(held >> bits));
        }
    }
    return bits < 6 && (padding == 0 || padding == bits / 2);
}

bool base64_decode(struct buf *out, struct slice text)
{
    return decode_sextets(out, text, base64_digits);
}

bool base64url_decode(struct buf *out, struct slice text)
{
    return decode_sextets(out, text, base64url_digits);
}

void percent_encode(struct buf *out, struct slice text)
{
    buf_reserve(out, text.len);
    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];
        if (c && strchr(LETTERS_AND_DIGITS "-._~", c))
            buf_add_char(out, c);
        else
            buf_printf(out, "%%%02X", (unsigned char)c);
    }
}

bool percent_decode(struct buf *out, struct slice text, bool query)
{
    buf_reserve(out, text.len);
    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];
        if (c == '%') {
            int high = i + 2 < text.len ? hex_digit(text.data[i + 1]) : -1;
            int low = high < 0 ? -1 : hex_digit(text.data[i + 2]);
            if (low < 0)
                return false;
            c = (char)(high << 4 | low);
            i += 2;
        } else if (c == '+' && query) {
            c = ' ';
        }
        if (!c)
            return false;
        buf_add_char(out, c);
    }
    return true;
}
