#include "base/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/socket_feed.h"
#include "base/text.h"

enum {
    LISTEN_BACKLOG = 4096
};

bool address_from_ip(const char *ip, uint16_t port, union address *address)
{
    union address v4 = {.v6 = {0}}, v6 = v4;
    if (ip && inet_pton(AF_INET, ip, &v4.v4.sin_addr) == 1) {
        v4.v4.sin_family = AF_INET;
        v4.v4.sin_port = htons(port);
        *address = v4;
        return true;
    }
    if (ip && inet_pton(AF_INET6, ip, &v6.v6.sin6_addr) == 1) {
        v6.v6.sin6_family = AF_INET6;
        v6.v6.sin6_port = htons(port);
        *address = v6;
        return true;
    }
    return false;
}

bool address_parse(const char *text, union address *address, struct err *err)
{
    const char *colon = strrchr(text, ':');
    uint64_t port;
    if (colon && slice_to_u64(slice_of(colon + 1), UINT16_MAX, &port)) {
        size_t len = (size_t)(colon - text);
        bool brackets = len > 2 && text[0] == '[' && colon[-1] == ']';
        scoped(free_drop) char *host = brackets ? xmemdup(text + 1, len - 2) : xmemdup(text, len);
        const char *ip = len == 0 ? "0.0.0.0" : text_eq(host, "localhost") ? "127.0.0.1" : host;
        if (brackets == (strchr(ip, ':') != NULL) && address_from_ip(ip, (uint16_t)port, address))
            return true;
    }
    return err_set(err, ERR_INVALID,
                   "\"%s\" is not an address such as 127.0.0.1:8080, [::1]:8080 or :8080", text);
}

struct address_text address_format_ip(const union address *address)
{
    struct address_text out = {""};
    if (address->any.sa_family == AF_INET6)
        inet_ntop(AF_INET6, &address->v6.sin6_addr, out.text, sizeof out.text);
    else
        inet_ntop(AF_INET, &address->v4.sin_addr, out.text, sizeof out.text);
    return out;
}

struct address_text address_format(const union address *address)
{
    struct address_text out;
    snprintf(out.text, sizeof out.text,
             address->any.sa_family == AF_INET6 ? "[%.45s]:%u" : "%.45s:%u",
             address_format_ip(address).text, address_port(address));
    return out;
}

bool address_eq(const union address *a, const union address *b)
{
    if (a->any.sa_family != b->any.sa_family || address_port(a) != address_port(b))
        return false;
    return a->any.sa_family == AF_INET6 ? IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr)
                                        : a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
}

uint16_t address_port(const union address *address)
{
    return ntohs(address->any.sa_family == AF_INET6 ? address->v6.sin6_port : address->v4.sin_port);
}

socklen_t address_size(const union address *address)
{
    return address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
}

int address_listen(union address *address, struct err *err)
{
    scoped(fd_drop) int fd =
        socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    socklen_t size = address_size(address);
    int on = 1;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, &address->any, size) == 0 && listen(fd, LISTEN_BACKLOG) == 0 &&
        getsockname(fd, &address->any, &size) == 0)
        return take_fd(fd);
    if (errno == EADDRINUSE)
        err_set(err, ERR_EXISTS, "%s is in use", address_format(address).text);
    else
        err_errno(err, "cannot listen on %s", address_format(address).text);
    return -1;
}

int address_connect(const union address *address, int type)
{
    scoped(fd_drop) int fd = socket_feed_open(address, type);
    if (fd < 0 || (connect(fd, &address->any, address_size(address)) != 0 && errno != EINPROGRESS))
        return -1;
    return take_fd(fd);
}
