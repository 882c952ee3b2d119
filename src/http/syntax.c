#include "http/syntax.h"

#include <endian.h>

enum {
    TOKEN = 1,
    HOST = 2,
};

static const uint8_t classes[256] = {
    ['0' ... '9'] = TOKEN | HOST,
    ['A' ... 'Z'] = TOKEN | HOST,
    ['a' ... 'z'] = TOKEN | HOST,
    ['!'] = TOKEN | HOST,
    ['$'] = TOKEN | HOST,
    ['%'] = TOKEN | HOST,
    ['&'] = TOKEN | HOST,
    ['\''] = TOKEN | HOST,
    ['*'] = TOKEN | HOST,
    ['+'] = TOKEN | HOST,
    ['-'] = TOKEN | HOST,
    ['.'] = TOKEN | HOST,
    ['_'] = TOKEN | HOST,
    ['~'] = TOKEN | HOST,
    ['#'] = TOKEN,
    ['^'] = TOKEN,
    ['`'] = TOKEN,
    ['|'] = TOKEN,
    ['('] = HOST,
    [')'] = HOST,
    [','] = HOST,
    [';'] = HOST,
    ['='] = HOST,
};

/* The compiler makes these SSE2 or NEON where there is any. */
typedef uint8_t byte_vector __attribute__((vector_size(16)));
typedef uint64_t word_vector __attribute__((vector_size(16)));

static uint64_t word_at(struct slice text, size_t offset)
{
    uint64_t word;
    memcpy(&word, text.data + offset, sizeof word);
    return le64toh(word);
}

/* How many bytes at the start need no closer look, since `is_odd` clears them. It takes sixteen at
 * a time; the last words overlap, so that nothing past the end is read. */
static inline size_t usual_span(struct slice text, byte_vector (*is_odd)(byte_vector))
{
    if (text.len < sizeof(uint64_t))
        return 0;
    for (size_t first = 0, last = text.len - sizeof(uint64_t);; first = MIN(first + 16, last)) {
        size_t second = MIN(first + 8, last);
        word_vector words = {word_at(text, first), word_at(text, second)};
        word_vector odd = (word_vector)is_odd((byte_vector)words);
        if (odd[0])
            return first + (size_t)__builtin_ctzll(odd[0]) / 8;
        if (odd[1])
            return second + (size_t)__builtin_ctzll(odd[1]) / 8;
        if (second == last)
            return text.len;
    }
}

/* Letters, digits, '-' and '.' are in every class. */
static inline byte_vector is_unusual_in_name(byte_vector c)
{
    return (byte_vector) ~(((c | 0x20) - 'a' < 26) | (c - '0' < 10) | (c - '-' < 2));
}

static inline size_t class_span(struct slice text, uint8_t mask)
{
    size_t i = usual_span(text, is_unusual_in_name);
    while (i < text.len && (classes[(uint8_t)text.data[i]] & mask))
        i++;
    return i;
}

size_t syntax_token_span(struct slice text)
{
    return class_span(text, TOKEN);
}

static inline byte_vector is_control(byte_vector c)
{
    return (byte_vector)((c < ' ') | (c == 0x7f));
}

size_t syntax_value_span(struct slice text)
{
    size_t i = usual_span(text, is_control);
    for (; i < text.len; i++) {
        uint8_t c = (uint8_t)text.data[i];
        if ((c < ' ' && c != '\t') || c == 0x7f)
            break;
    }
    return i;
}

/* Wider than RFC 3986, because real clients leave brackets, braces and UTF-8 unescaped. */
size_t syntax_target_span(struct slice text)
{
    size_t i = 0;
    while (i < text.len && (uint8_t)text.data[i] > ' ' && text.data[i] != 0x7f &&
           text.data[i] != '#')
        i++;
    return i;
}

/* The length of a bracketed IPv6 address, or 0. */
static size_t literal_span(struct slice text)
{
    size_t i = 1;
    while (i < text.len && (text.data[i] == ':' || (classes[(uint8_t)text.data[i]] & HOST)))
        i++;
    return i > 1 && i < text.len && text.data[i] == ']' ? i + 1 : 0;
}

bool syntax_authority_valid(struct slice authority)
{
    size_t host = slice_has_prefix(authority, SLICE("[")) ? literal_span(authority)
                                                          : class_span(authority, HOST);
    if (host == 0 || (host < authority.len && authority.data[host] != ':'))
        return false;
    for (size_t i = host + 1; i < authority.len; i++)
        if (authority.data[i] < '0' || authority.data[i] > '9')
            return false;
    return true;
}

bool syntax_request_valid(const struct http_head *head)
{
    if (head->method.len == 0 || syntax_token_span(head->method) != head->method.len)
        return false;
    if (slice_eq(head->target, SLICE("*")))
        return slice_eq(head->method, SLICE("OPTIONS"));
    return slice_has_prefix(head->target, SLICE("/")) &&
           syntax_target_span(head->target) == head->target.len;
}

bool syntax_fields_valid(struct http_fields fields)
{
    for (size_t i = 0; i < fields.count; i++)
        if (!http_field_valid(fields.items[i]))
            return false;
    return true;
}

bool syntax_expects_continue(const struct http_head *request)
{
    return http_list_has(http_fields_get(request->fields, SLICE("expect")), SLICE("100-continue"));
}

enum field_kind syntax_field_kind(const struct http_field *field)
{
    /* By the length of the name, which rules out most fields at once. */
    static const struct {
        const char *name;
        enum field_kind kind;
    } known[][2] = {
        [2] = {{"te", FIELD_TE}},
        [4] = {{"host", FIELD_HOST}, {"date", FIELD_DATE}},
        [7] = {{"upgrade", FIELD_UPGRADE}, {"trailer", FIELD_TRAILER}},
        [10] = {{"connection", FIELD_CONNECTION}, {"keep-alive", FIELD_HOP_BY_HOP}},
        [14] = {{"content-length", FIELD_CONTENT_LENGTH}, {"http2-settings", FIELD_HOP_BY_HOP}},
        [16] = {{"proxy-connection", FIELD_HOP_BY_HOP}},
        [17] = {{"transfer-encoding", FIELD_TRANSFER_ENCODING}},
    };
    size_t len = field->name.len;
    if (len >= countof(known))
        return FIELD_OTHER;
    for (size_t i = 0; i < countof(known[len]) && known[len][i].name; i++) {
        if (!slice_eq_nocase(field->name, (struct slice){known[len][i].name, len}))
            continue;
        enum field_kind kind = known[len][i].kind;
        return kind == FIELD_TE && slice_eq(field->value, SLICE("trailers")) ? FIELD_OTHER : kind;
    }
    return FIELD_OTHER;
}

struct slice syntax_number(char digits[20], uint64_t value, unsigned base)
{
    size_t start = 20;
    do {
        digits[--start] = "0123456789abcdef"[base == 16 ? value % 16 : value % 10];
        value = base == 16 ? value / 16 : value / 10;
    } while (value);
    return (struct slice){digits + start, 20 - start};
}
