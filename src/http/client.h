/* client.h: requests by URL, with whole bodies, on one loop.
 *
 * A client resolves names (resolver.h) and keeps a pool of connections for each origin that it has
 * used lately. One that is not used holds no socket and no timer. It speaks HTTP/1.1 in plain text,
 * and what the server picks with TLS. It follows no redirect and uses no proxy. It tries a host's
 * other addresses if one cannot be reached, and sends a request again only if that is harmless.
 *
 * Every call starts at once: the owner bounds how many are under way. */
#pragma once

#include "http/loop.h"
#include "http/stream.h"

struct http_client;
struct http_call;

struct http_client *http_client_new(struct http_loop *loop);

/* Takes NULL. Cancels the calls that are under way. Free it before its loop. */
void http_client_free(struct http_client *client);

/* All of it is copied. */
struct http_request {
    const char *method; /* NULL for GET */
    const char *url;    /* http or https. "name:password@" becomes Basic authorization */
    struct http_fields fields;
    struct slice body;

    /* PEM: authorities to trust besides the system's. May be empty. */
    struct slice ca;
    /* Whether the server may get it twice, whatever the method. It is then sent again if a kept
     * connection turns out to be closed. */
    bool repeatable;

    /* Zero picks the default. */
    int64_t timeout_ms; /* from now to the response's last byte: 30 s. Negative for no limit */
    size_t max_body;    /* of the response: 1 MiB */
};

enum http_outcome {
    HTTP_ANSWERED,    /* with any status */
    HTTP_TOO_LARGE,   /* answered, but the body is over max_body */
    HTTP_BAD_REQUEST, /* the URL, a field or `ca` is malformed, so trying again is of no use */
    HTTP_UNRESOLVED,
    HTTP_TIMED_OUT,
    HTTP_FAILED, /* connecting, TLS or the exchange */
};

/* Lasts for the callback. */
struct http_response {
    enum http_outcome outcome;
    const struct http_head *head; /* with HTTP_ANSWERED and HTTP_TOO_LARGE, else NULL */
    struct slice body;            /* with HTTP_ANSWERED; followed by a NUL */
    /* Unless HTTP_ANSWERED, in lower case: "cannot connect to example.com:80: connection refused".
     * It holds neither the URL's password nor its path. */
    const char *error;
};

/* Never returns NULL. `done` runs once and never inline, and ends the call. It may start calls and
 * free the client. */
struct http_call *http_client_call(struct http_client *client, const struct http_request *request,
                                   void (*done)(void *arg, const struct http_response *response),
                                   void *arg);

/* Takes NULL. `done` does not run. */
void http_call_cancel(struct http_call *call);
