#include "base/uri.h"

#include <ctype.h>

#include "base/buf.h"
#include "base/encode.h"
#include "base/text.h"

/* Takes from *rest all that precedes the first of the `stops`. */
static struct slice take_until(struct slice *rest, const char *stops)
{
    struct slice part = {rest->data, 0};
    while (part.len < rest->len && !(part.data[part.len] && strchr(stops, part.data[part.len])))
        part.len++;
    *rest = slice_skip(*rest, part.len);
    return part;
}

static bool take_prefix(struct slice *rest, struct slice prefix)
{
    bool found = slice_has_prefix(*rest, prefix);
    if (found)
        *rest = slice_skip(*rest, prefix.len);
    return found;
}

struct uri uri_split(struct slice text)
{
    struct uri uri = {0};
    struct slice rest = text, scheme = take_until(&rest, ":/?#");
    if (scheme.len && take_prefix(&rest, SLICE(":")))
        uri.scheme = scheme;
    else
        rest = text;
    if (take_prefix(&rest, SLICE("//")))
        uri.authority = take_until(&rest, "/?#");
    uri.path = take_until(&rest, "?#");
    if (take_prefix(&rest, SLICE("?")))
        uri.query = take_until(&rest, "#");
    if (take_prefix(&rest, SLICE("#")))
        uri.fragment = rest;
    return uri;
}

const char *uri_fault(const char *text)
{
    for (const char *c = text; *c; c++) {
        if ((unsigned char)*c <= ' ' || (unsigned char)*c >= 0x7f)
            return "must be percent-encoded where it has spaces, control characters or non-ASCII";
        if (*c == '%' && (hex_digit(c[1]) < 0 || hex_digit(c[2]) < 0))
            return "must have two hexadecimal digits after each %";
    }
    return NULL;
}

static const char *authority_fault(struct slice rest)
{
    if (memchr(rest.data, '@', rest.len))
        return "must not hold a user name or a password";
    bool bracketed = take_prefix(&rest, SLICE("["));
    struct slice host = take_until(&rest, bracketed ? "]" : ":");
    if (!host.len || (bracketed && !take_prefix(&rest, SLICE("]"))))
        return "must have a host";
    for (size_t i = 0; i < host.len; i++)
        if (!isalnum((unsigned char)host.data[i]) &&
            !strchr(bracketed ? ":." : "-._", host.data[i]))
            return "must have a host name or an IP address as its host";
    uint64_t port = 0;
    if (rest.len &&
        !(take_prefix(&rest, SLICE(":")) && slice_to_u64(rest, UINT16_MAX, &port) && port))
        return "must have a port from 1 to 65535, or none";
    return NULL;
}

const char *uri_fault_http(const char *text)
{
    struct uri uri = uri_split(slice_of(text));
    if (!uri.authority.data || !(slice_eq_nocase(uri.scheme, SLICE("http")) ||
                                 slice_eq_nocase(uri.scheme, SLICE("https"))))
        return "must be an absolute URL that starts with http:// or https://";
    return uri_fault(text) ?: authority_fault(uri.authority);
}

/* Section 5.2.4, for a path below an authority. */
static void add_without_dots(struct buf *out, struct slice path)
{
    size_t root = out->len;
    while (path.len) {
        take_prefix(&path, SLICE("/"));
        struct slice segment = take_until(&path, "/");
        bool up = slice_eq(segment, SLICE("..")), dots = up || slice_eq(segment, SLICE("."));
        const char *slash = up ? memrchr(out->data + root, '/', out->len - root) : NULL;
        if (slash)
            buf_truncate(out, (size_t)(slash - out->data));
        if (!dots || !path.len)
            buf_printf(out, "/%.*s", dots ? 0 : (int)segment.len, segment.data);
    }
}

char *uri_resolve(const char *base_text, const char *reference)
{
    struct uri base = uri_split(slice_of(base_text)), uri = uri_split(slice_of(reference));
    scoped(buf_fini) struct buf path = {0};
    if (!uri.scheme.data && !uri.authority.data) {
        uri.authority = base.authority;
        const char *slash = memrchr(base.path.data, '/', base.path.len);
        if (!uri.path.len) {
            uri.path = base.path;
            uri.query = uri.query.data ? uri.query : base.query;
        } else if (uri.path.data[0] != '/' && slash) {
            buf_add(&path, base.path.data, (size_t)(slash + 1 - base.path.data));
        }
    }
    buf_add_slice(&path, uri.path);

    struct buf out = {0};
    buf_add_slice(&out, uri.scheme.data ? uri.scheme : base.scheme);
    buf_printf(&out, "://%.*s", (int)uri.authority.len, uri.authority.data ?: "");
    add_without_dots(&out, buf_slice(&path));
    if (uri.query.data)
        buf_printf(&out, "?%.*s", SLICE_ARG(uri.query));
    if (uri.fragment.data)
        buf_printf(&out, "#%.*s", SLICE_ARG(uri.fragment));
    return buf_take(&out);
}

void uri_add_query(struct buf *path, const char *name, const char *value)
{
    if (text_empty(value))
        return;
    buf_printf(path, "%c%s=", strchr(path->data, '?') ? '&' : '?', name);
    percent_encode(path, slice_of(value));
}
