#include "http/url.h"

#include "base/address.h"
#include "http/syntax.h"

enum {
    MAX_HOST = 254 /* with a final dot */
};

static bool take_scheme(struct slice *text, struct slice scheme)
{
    if (text->len < scheme.len || !slice_eq_nocase((struct slice){text->data, scheme.len}, scheme))
        return false;
    *text = slice_skip(*text, scheme.len);
    return true;
}

static bool is_ipv6(struct slice host)
{
    char text[INET6_ADDRSTRLEN] = "";
    union address address;
    if (host.len >= sizeof text)
        return false;
    memcpy(text, host.data, host.len);
    return address_from_ip(text, 0, &address) && address.any.sa_family == AF_INET6;
}

static bool split_authority(struct http_url *url, struct err *err)
{
    struct slice port = url->authority;
    if (port.len == 0)
        return err_set(err, ERR_MALFORMED, "the URL has no host");
    bool valid = syntax_authority_valid(port);
    if (port.data[0] == '[') {
        port = slice_skip(port, 1);
        url->host = slice_cut(&port, ']');
        valid = slice_cut(&port, ':').len == 0 && valid && is_ipv6(url->host);
    } else {
        url->host = slice_cut(&port, ':');
    }
    uint64_t number = url->secure ? 443 : 80;
    if (port.len && (!slice_to_u64(port, UINT16_MAX, &number) || number == 0))
        return err_set(err, ERR_MALFORMED, "the URL's port is not a number from 1 to 65535");
    url->port = (uint16_t)number;
    return (valid && url->host.len && url->host.len <= MAX_HOST) ||
           err_set(err, ERR_MALFORMED, "the URL's host is neither a name nor an IP address");
}

bool http_url_parse(struct slice text, struct http_url *url, struct err *err)
{
    struct http_url parsed = {.secure = take_scheme(&text, SLICE("https://"))};
    if (!parsed.secure && !take_scheme(&text, SLICE("http://")))
        return err_set(err, ERR_MALFORMED, "the URL starts with neither http:// nor https://");
    struct slice rest = slice_cut(&text, '#');
    if (syntax_target_span(rest) != rest.len)
        return err_set(err, ERR_MALFORMED, "the URL has a space or a control character");

    size_t end = 0;
    while (end < rest.len && rest.data[end] != '/' && rest.data[end] != '?')
        end++;
    parsed.target = slice_skip(rest, end);
    const char *at = memrchr(rest.data, '@', end);
    parsed.userinfo = (struct slice){rest.data, at ? (size_t)(at - rest.data) : 0};
    parsed.authority = slice_skip((struct slice){rest.data, end}, at ? parsed.userinfo.len + 1 : 0);
    if (!split_authority(&parsed, err))
        return false;
    *url = parsed;
    return true;
}
