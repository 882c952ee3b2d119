/* url.h: absolute http and https URLs (RFC 9110, section 4.2). No I/O and no allocation. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

/* The slices point into the text, and are still percent-encoded. */
struct http_url {
    bool secure;
    struct slice userinfo;  /* "name:password", or empty */
    struct slice authority; /* the host and port as written: the value of Host */
    struct slice host;      /* an IPv6 address has no brackets here */
    uint16_t port;          /* the scheme's, if none is written */
    struct slice target;    /* path and query. May be empty, or start with '?' */
};

/* A fragment is dropped. The error does not repeat the URL, which may hold a password. */
bool http_url_parse(struct slice text, struct http_url *url, struct err *err);
