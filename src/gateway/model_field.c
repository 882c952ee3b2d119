#include "gateway/model_field.h"

#include <jansson.h>

#include "api/route_policy.h"
#include "base/alloc.h"

enum {
    ESCAPE_MAX = sizeof "\\u0000" - 1,
    BOUNDARY_MAX = 70, /* RFC 2046, section 5.1.1 */
};

/* Takes a string, with its quotes, off the front of *rest. It is empty if there is none. */
static struct slice take_string(struct slice *rest)
{
    if (!slice_has_prefix(*rest, SLICE("\"")))
        return SLICE("");
    const char *end = rest->data + rest->len;
    for (const char *quote = rest->data; (quote = memchr(quote + 1, '"', end - quote - 1));) {
        const char *escapes = quote;
        while (escapes[-1] == '\\')
            escapes--;
        if ((quote - escapes) % 2 == 0) {
            struct slice string = {rest->data, quote + 1 - rest->data};
            *rest = slice_skip(*rest, string.len);
            return string;
        }
    }
    return SLICE("");
}

static bool take_char(struct slice *rest, char c)
{
    *rest = slice_trim(*rest);
    if (!rest->len || rest->data[0] != c)
        return false;
    *rest = slice_trim(slice_skip(*rest, 1));
    return true;
}

/* Stops at the comma or brace that follows the value. */
static bool skip_value(struct slice *rest)
{
    for (size_t depth = 0; rest->len;) {
        char c = rest->data[0];
        if (c == '"') {
            if (!take_string(rest).len)
                return false;
            continue;
        }
        bool closes = c == '}' || c == ']';
        if (depth == 0 && (closes || c == ','))
            return true;
        depth += c == '{' || c == '[';
        depth -= closes;
        *rest = slice_skip(*rest, 1);
    }
    return false;
}

static bool decode(struct slice string, struct buf *out)
{
    if (!string.len || string.len > MODEL_NAME_MAX * ESCAPE_MAX + 2)
        return false;
    json_auto_t *value = json_loadb(string.data, string.len, JSON_DECODE_ANY, NULL);
    if (value)
        buf_add(out, json_string_value(value), json_string_length(value));
    return value != NULL;
}

static bool is_model_key(struct slice key)
{
    if (key.len > strlen("model") * ESCAPE_MAX + 2 || !memchr(key.data, '\\', key.len))
        return slice_eq(key, SLICE("\"model\""));
    scoped(buf_fini) struct buf text = {0};
    return decode(key, &text) && slice_eq(buf_slice(&text), SLICE("model"));
}

static bool find_in_json(struct slice rest, struct buf *name)
{
    if (!take_char(&rest, '{'))
        return false;
    do {
        struct slice key = take_string(&rest);
        if (!key.len || !take_char(&rest, ':'))
            return false;
        if (is_model_key(key))
            return decode(take_string(&rest), name);
    } while (skip_value(&rest) && take_char(&rest, ','));
    return false;
}

/* The value of `name` in a field such as `form-data; name="a"`, without its quotes. */
static struct slice parameter(struct slice field, struct slice name)
{
    while (field.len) {
        struct slice value = slice_trim(slice_cut(&field, ';'));
        if (!slice_eq_nocase(slice_cut(&value, '='), name))
            continue;
        bool quoted = value.len >= 2 && value.data[0] == '"' && value.data[value.len - 1] == '"';
        return quoted ? (struct slice){value.data + 1, value.len - 2} : value;
    }
    return SLICE("");
}

/* Like slice_cut, but false if there is no separator. */
static bool cut_at(struct slice *rest, struct slice separator, struct slice *before)
{
    const char *at = memmem(rest->data, rest->len, separator.data, separator.len);
    if (!at)
        return false;
    *before = (struct slice){rest->data, at - rest->data};
    *rest = slice_skip(*rest, before->len + separator.len);
    return true;
}

static bool is_model_part(struct slice head)
{
    while (head.len) {
        struct slice line = slice_cut(&head, '\n');
        if (slice_eq_nocase(slice_cut(&line, ':'), SLICE("Content-Disposition")))
            return slice_eq(parameter(line, SLICE("name")), SLICE("model"));
    }
    return false;
}

/* RFC 7578. Audio and image requests come this way. */
static bool find_in_form(struct slice boundary, struct slice rest, struct buf *name)
{
    if (!boundary.len || boundary.len > BOUNDARY_MAX)
        return false;
    scoped(free_drop) char *text = xasprintf("\r\n--%.*s", SLICE_ARG(boundary));
    struct slice delimiter = slice_of(text), part, head;
    if (!cut_at(&rest, slice_skip(delimiter, 2), &part)) /* no line need end before the first */
        return false;
    while (cut_at(&rest, delimiter, &part)) {
        if (cut_at(&part, SLICE("\r\n\r\n"), &head) && is_model_part(head)) {
            buf_add(name, part.data, MIN(part.len, MODEL_NAME_MAX + 1));
            return true;
        }
    }
    return false;
}

bool model_field_find(struct slice content_type, struct slice body, struct buf *name)
{
    /* Any other type may be JSON: `curl -d` calls it a URL-encoded form. */
    if (content_type.len &&
        slice_eq_nocase(slice_trim(slice_cut(&content_type, ';')), SLICE("multipart/form-data")))
        return find_in_form(parameter(content_type, SLICE("boundary")), body, name);
    return find_in_json(body, name);
}
