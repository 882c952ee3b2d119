/* fetch.h: HTTP requests to a registry and to wherever it points. Everything here blocks.
 *
 * Plain HTTP is for hosts that are listed as insecure, and for loopback if the registry is itself
 * on loopback or listed. That holds for every hop of a redirect, and for token servers. */
#pragma once

#include "base/buf.h"
#include "image/cutoff.h"

/* Keeps connections between requests. For one thread. */
struct fetcher;

/* Borrowed by the fetcher. */
struct fetch_policy {
    const char *registry;
    const char *insecure_registries, *registry_ca; /* may be NULL */
    const struct cutoff *cutoff;
};

struct fetcher *fetcher_new(const struct fetch_policy *policy, struct err *err);
void fetcher_free(struct fetcher *fetcher);

/* A `host` may have a port. */
bool fetch_is_loopback(const char *host);
/* Whether it may be spoken to without TLS. */
bool fetch_allows_plain(const struct fetch_policy *policy, const char *host);

struct fetch {
    const char *url;
    bool head;
    const char *form;          /* a body to POST, which no redirect gets; or NULL */
    const char *accept;        /* may be NULL */
    const char *authorization; /* goes only to the origin of `url`; may be NULL */
    int64_t from_byte;

    /* Gets the body of a 200 or 206. If NULL, that goes to `body`, up to `max_body`. */
    bool (*sink)(void *arg, long status, struct slice data, struct err *err);
    void *arg;
    size_t max_body;
};

/* Start from {0}. */
struct fetch_reply {
    long status;
    bool foreign;    /* it is from another origin, after a redirect */
    bool no_tls;     /* the request failed because nothing there speaks TLS */
    struct buf body; /* of an error, only the start */
};

void fetch_reply_fini(struct fetch_reply *reply);

/* Succeeds if a whole answer came, whatever its status. */
bool fetch_run(struct fetcher *fetcher, const struct fetch *fetch, struct fetch_reply *reply,
               struct err *err);

/* The values of a header of the last answer, joined by commas; empty if it has none. */
char *fetch_header(struct fetcher *fetcher, const char *name);
