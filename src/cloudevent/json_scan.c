#include "cloudevent/json_scan.h"

#include "base/encode.h"
#include "base/utf8.h"

enum {
    MAX_DEPTH = 10000 /* as in Go, so that a payload which Knative takes is taken */
};

/* What may follow a backslash, but for 'u', and what each stands for. */
static const char escapes[] = "\"\\/bfnrt", escaped[] = "\"\\/\b\f\n\r\t";

static bool take_char(struct slice *rest, char c)
{
    if (!rest->len || *rest->data != c)
        return false;
    *rest = slice_skip(*rest, 1);
    return true;
}

bool scan_end(struct slice *rest)
{
    while (rest->len && (*rest->data == ' ' || *rest->data == '\n' || *rest->data == '\r' ||
                         *rest->data == '\t'))
        *rest = slice_skip(*rest, 1);
    return !rest->len;
}

bool scan_char(struct slice *rest, char c)
{
    return !scan_end(rest) && take_char(rest, c);
}

/* The value of the \uXXXX that starts `text`, or -1. */
static int32_t code_unit(struct slice text)
{
    if (text.len < 6 || !slice_has_prefix(text, SLICE("\\u")))
        return -1;
    int32_t unit = 0;
    for (size_t i = 2; i < 6; i++) {
        int digit = hex_digit(text.data[i]);
        if (digit < 0)
            return -1;
        unit = unit << 4 | digit;
    }
    return unit;
}

/* How many bytes at the start are ASCII that stands for itself in a string. */
static size_t plain_span(struct slice text)
{
    const uint64_t ones = 0x0101010101010101;
    size_t i = 0;
    /* Eight at a time: a byte that is not plain sets a top bit, by itself or by a borrow. */
    for (uint64_t word; text.len - i >= sizeof word; i += sizeof word) {
        memcpy(&word, text.data + i, sizeof word);
        if ((word | (word - ones * ' ') | ((word ^ ones * '"') - ones) |
             ((word ^ ones * '\\') - ones)) &
            ones * 0x80)
            break;
    }
    for (; i < text.len; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c < ' ' || c >= 0x80 || c == '"' || c == '\\')
            break;
    }
    return i;
}

static bool take_string(struct slice *rest)
{
    if (!take_char(rest, '"'))
        return false;
    for (;;) {
        *rest = slice_skip(*rest, plain_span(*rest));
        if (take_char(rest, '"'))
            return true;
        size_t len = 0;
        if (rest->len && (unsigned char)*rest->data >= 0x80)
            len = utf8_sequence(*rest);
        else if (rest->len > 1 && *rest->data == '\\')
            len = memchr(escapes, rest->data[1], sizeof escapes - 1) ? 2
                  : code_unit(*rest) >= 0                            ? 6
                                                                     : 0;
        if (!len)
            return false;
        *rest = slice_skip(*rest, len);
    }
}

static bool take_digits(struct slice *rest)
{
    size_t len = 0;
    while (len < rest->len && rest->data[len] >= '0' && rest->data[len] <= '9')
        len++;
    *rest = slice_skip(*rest, len);
    return len;
}

static bool take_number(struct slice *rest)
{
    take_char(rest, '-');
    if (!take_char(rest, '0') && !take_digits(rest))
        return false;
    if (take_char(rest, '.') && !take_digits(rest))
        return false;
    if (!take_char(rest, 'e') && !take_char(rest, 'E'))
        return true;
    if (!take_char(rest, '+'))
        take_char(rest, '-');
    return take_digits(rest);
}

static bool take_word(struct slice *rest, struct slice word)
{
    if (!slice_has_prefix(*rest, word))
        return false;
    *rest = slice_skip(*rest, word.len);
    return true;
}

static bool take_scalar(struct slice *rest)
{
    switch (*rest->data) {
    case '"':
        return take_string(rest);
    case 't':
        return take_word(rest, SLICE("true"));
    case 'f':
        return take_word(rest, SLICE("false"));
    case 'n':
        return take_word(rest, SLICE("null"));
    default:
        return take_number(rest);
    }
}

bool scan_key(struct slice *rest, struct slice *key)
{
    scan_end(rest);
    key->data = rest->data;
    if (!take_string(rest))
        return false;
    key->len = (size_t)(rest->data - key->data);
    return scan_char(rest, ':');
}

bool scan_value(struct slice *rest, struct slice *value)
{
    char closers[MAX_DEPTH];
    size_t depth = 0;
    struct slice key;
    scan_end(rest);
    value->data = rest->data;
    do {
        if ((depth && closers[depth - 1] == '}' && !scan_key(rest, &key)) || scan_end(rest))
            return false;
        if (*rest->data == '{' || *rest->data == '[') {
            if (depth == MAX_DEPTH)
                return false;
            char closer = *rest->data == '{' ? '}' : ']';
            *rest = slice_skip(*rest, 1);
            if (!scan_char(rest, closer)) {
                closers[depth++] = closer;
                continue;
            }
        } else if (!take_scalar(rest)) {
            return false;
        }
        while (depth && !scan_char(rest, ','))
            if (!scan_char(rest, closers[--depth]))
                return false;
    } while (depth);
    value->len = (size_t)(rest->data - value->data);
    return true;
}

static uint32_t take_code_point(struct slice *rest)
{
    int32_t high = code_unit(*rest);
    *rest = slice_skip(*rest, 6);
    if (high < 0xd800 || high > 0xdfff)
        return (uint32_t)high;
    int32_t low = code_unit(*rest);
    if (high > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return UTF8_REPLACEMENT;
    *rest = slice_skip(*rest, 6);
    return (uint32_t)(0x10000 + ((high - 0xd800) << 10 | (low - 0xdc00)));
}

struct slice scan_unescape(struct slice string, char *out)
{
    struct slice rest = {string.data + 1, string.len - 2};
    size_t len = 0;
    while (rest.len) {
        if (*rest.data != '\\') {
            out[len++] = *rest.data;
            rest = slice_skip(rest, 1);
        } else if (rest.data[1] == 'u') {
            len += utf8_put(out + len, take_code_point(&rest));
        } else {
            out[len++] = escaped[strchr(escapes, rest.data[1]) - escapes];
            rest = slice_skip(rest, 2);
        }
    }
    return (struct slice){out, len};
}

void scan_escape(struct buf *out, struct slice text)
{
    buf_add_char(out, '"');
    for (size_t len; text.len; text = slice_skip(text, len ?: 1)) {
        const char *known = NULL;
        if ((len = plain_span(text)) || (unsigned char)*text.data >= 0x80)
            buf_add(out, text.data, len ?: 1);
        else if ((known = memchr(escaped, *text.data, sizeof escaped - 1)))
            buf_add(out, (char[]){'\\', escapes[known - escaped]}, 2);
        else
            buf_printf(out, "\\u%04x", (unsigned)*text.data);
    }
    buf_add_char(out, '"');
}
