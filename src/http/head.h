/* head.h: the head of a request or a response, in one form for every HTTP version. No I/O.
 *
 * A head holds nothing that belongs to one connection, so a proxy can send one as it received it.
 * These are never among the received `fields`, and are skipped among those to be sent: Host,
 * Content-Length and Upgrade, which are members; Connection, Keep-Alive, Proxy-Connection,
 * HTTP2-Settings, Transfer-Encoding, and TE unless it is "trailers". The fields that a received
 * Connection names are removed too. Names keep the case they came in: compare without case. */
#pragma once

#include "base/slice.h"

/* Bounds on what is received; a head to be sent may be larger. */
enum {
    HTTP_MAX_HEAD_BYTES = 64 * 1024,
    HTTP_MAX_FIELDS = 256,
};

enum http_version {
    HTTP_1_1,
    HTTP_1_0,
    HTTP_2,
};

struct http_field {
    struct slice name, value;
};

struct http_fields {
    const struct http_field *items;
    size_t count;
};

struct http_head {
    /* Of a request. `target` is the path with its query, still percent-encoded, or "*".
     * `authority` is Host or :authority, with its port; only HTTP/1.0 may leave it empty. */
    struct slice method, authority, target;

    int status;                /* of a response */
    enum http_version version; /* as received; ignored when sending */

    struct http_fields fields;

    /* Whether the body's length is known ahead. A body must then have exactly that length. In the
     * answer to HEAD, and in a 304, it is the length that the body would have. */
    bool sized;
    uint64_t length;

    /* The protocols that a request offers, or the one that a 101 picks. An offer is dropped if it
     * has a body, is made in HTTP/1.0, or includes h2c, which would tunnel past a proxy. */
    struct slice upgrade;
};

/* The value of the first field of that name. Its `data` is NULL if there is none. */
struct slice http_fields_get(struct http_fields fields, struct slice name);

/* Whether a comma-separated list has that item, ignoring case. */
bool http_list_has(struct slice list, struct slice item);

/* RFC 9110, section 5.6.2. The empty text is none. */
bool http_is_token(struct slice text);

/* Whether the name is a token and the value has no control character but tab. */
bool http_field_valid(struct http_field field);

/* Whether sending the request twice is as good as sending it once (RFC 9110, section 9.2.2). */
bool http_method_idempotent(struct slice method);

/* "Not Found"; empty for an unknown status. */
const char *http_status_text(int status);
