/* address.h: numeric socket addresses, and listening on them. */
#pragma once

#include <netinet/in.h>

#include "base/err.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

/* "10.0.0.1:80", "[::1]:80", "localhost:80", or ":80" for every IPv4 address. */
bool address_parse(const char *text, union address *address, struct err *err);

/* From an IPv4 or IPv6 address without brackets. */
bool address_from_ip(const char *ip, uint16_t port, union address *address);

/* With the port, as address_parse reads it; and the IP address alone. */
struct address_text address_format(const union address *address);
struct address_text address_format_ip(const union address *address);

/* Whether the IP addresses and the ports are the same. */
bool address_eq(const union address *a, const union address *b);

uint16_t address_port(const union address *address);
socklen_t address_size(const union address *address);

/* A non-blocking listening TCP socket, or -1. Port 0 is replaced by the one that the kernel chose.
 * An address that is in use gives ERR_EXISTS. */
int address_listen(union address *address, struct err *err);

/* A non-blocking socket of this type that is connecting to `address`, or -1 with errno set. */
int address_connect(const union address *address, int type);
