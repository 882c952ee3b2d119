/* ingress.h: an Ingress in the form that requests are matched against. Immutable. No I/O. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "base/err.h"
#include "http/head.h"

struct policy;
struct queue;
struct tls_certificate;

struct ingress_split {
    uint32_t weight;
    bool names_revision; /* if not, the path's rewrite_host may name another route */
    struct queue *queue;
    struct http_fields added;   /* appendHeaders of the path and the split, less Knative's own */
    struct slice original_host; /* the Host that the app is to see; empty if not given */
};

struct ingress_path {
    struct slice prefix, rewrite_host;
    struct http_fields required; /* each must be there with just this value */
    struct slice answer;         /* to an ACME challenge; such a path has no splits */
    struct ingress_split *splits;
    uint32_t split_count, total_weight;
};

struct ingress_rule {
    struct ingress_path *paths;
    size_t path_count;
};

enum ingress_scope {
    INGRESS_PUBLIC,
    INGRESS_LOCAL,    /* for internal listeners only */
    INGRESS_MODELS,   /* no host, but the namespace of an Ingress that claims models */
    INGRESS_REVISION, /* no host, but "revision.namespace", to which another plugin sends requests
                       */
};

/* One host of one rule. */
struct ingress_host {
    struct slice name; /* in lower case, and followed by a NUL */
    enum ingress_scope scope;
    struct tls_certificate *certificate; /* may be NULL */
    const struct ingress_rule *rule;
    struct ingress *ingress;
};

struct ingress {
    _Atomic unsigned refs;
    bool https_only;
    char *ns, *name;
    int64_t created_ms;
    struct policy *policy; /* may be NULL */
    struct ingress_rule *rules;
    struct ingress_host *hosts; /* in the order of their rules */
    size_t rule_count, host_count;
};

/* Where a split sends requests: a revision, or with `port` a port of a core Service. */
struct ingress_backend {
    const char *ns, *name;
    const json_t *port; /* a number or a name */
};

/* Returns a reference to the backend's queue. */
typedef struct queue *ingress_open_fn(void *arg, const struct ingress_backend *backend);

struct ingress *ingress_compile(const json_t *object, ingress_open_fn *open, void *arg,
                                struct err *err);

/* For another plugin's Ingress: one INGRESS_REVISION claim for each revision that its splits name.
 * The claims of `before` (may be NULL) stay while their revisions exist, since the plugin takes its
 * time to follow a change. NULL if there is no claim. */
struct ingress *ingress_compile_revisions(const json_t *object, const struct ingress *before,
                                          ingress_open_fn *open, void *arg);

/* The same for one revision, without an object. */
struct ingress *ingress_of_revision(const char *ns, const char *revision, struct queue *queue);

/* Safe on any thread. ingress_unref takes NULL. */
struct ingress *ingress_ref(struct ingress *ingress);
void ingress_unref(struct ingress *ingress);

/* Calls queue_recall on each queue to which fewer splits of `next` lead than of `old`. */
void ingress_recall(const struct ingress *old, const struct ingress *next);

/* Whether a path can be fetched only over plain HTTP (RFC 8555, section 8.3). */
static inline bool ingress_is_acme_challenge(const struct ingress_path *path)
{
    return slice_has_prefix(path->prefix, SLICE("/.well-known/acme-challenge/"));
}

/* The rule's path that matches the same requests as `path` of another, or NULL. */
const struct ingress_path *ingress_find_path(const struct ingress_rule *rule,
                                             const struct ingress_path *path);

/* The rule's first path that the request matches, or NULL. */
const struct ingress_path *ingress_match(const struct ingress_rule *rule,
                                         const struct http_head *request);

/* The split that covers a point below the path's total weight. */
const struct ingress_split *ingress_split_at(const struct ingress_path *path, uint32_t point);

/* One of the path's splits, at random by weight. */
const struct ingress_split *ingress_pick(const struct ingress_path *path);
