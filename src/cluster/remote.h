/* remote.h: the cluster of Kubernetes mode, whose objects live in a Kubernetes API server.
 *
 * Reads come from a mirror in memory, which lists and watches keep up to date, so they go on while
 * the API server is down. A write blocks the control loop until it is answered, and then shows in
 * the mirror at once. So nothing that the API server calls during a write, an admission webhook
 * above all, may need that loop. After a write has found the API server away, the next ones fail
 * without waiting for a while. */
#pragma once

#include "cluster/cluster.h"

/* All of it is copied. */
struct remote_access {
    const char *server;                /* a URL */
    const char *server_name;           /* that its certificate must have, if not the URL's host */
    struct slice ca, certificate, key; /* PEM; each may be empty */
    bool insecure;
    const char *authorization; /* the header's value, or NULL */
    const char *token_file;    /* or a file with a token, which is read again as it rotates */
};

/* A kind to mirror. One that the API server does not have is empty until it does. Reads of a kind
 * that is not mirrored ask the API server, and its changes are not announced. */
struct remote_kind {
    enum kind_id kind;
    const char *ns;     /* only this namespace; NULL for all */
    const char *labels; /* only those that this selector matches; NULL for all */

    /* For Secrets and ConfigMaps, of which a cluster has many that are not knap's business. Only
     * names, labels and owners are watched, and changes show no more than that, until an object is
     * first read. From then on it is kept whole, as all are in knap's own namespaces. */
    bool on_demand;

    bool required; /* its absence is a failure, since to take it for empty would delete events */
};

/* `kinds` must outlive the cluster. `synced` is called once, when every kind has been listed: make
 * controllers only then. Failures until then are logged, and tried again. */
struct cluster *cluster_open_remote(uv_loop_t *loop, const struct remote_access *access,
                                    const struct remote_kind *kinds, size_t kind_count,
                                    void (*synced)(void *arg), void *arg, struct err *err);

bool cluster_is_remote(const struct cluster *cluster);

/* Why some kind is not being watched now; NULL if all are. Valid until control returns to the
 * loop. */
const char *remote_problem(const struct cluster *cluster);

/* For what the kind table lacks, such as reviews and others' resources. `path` is escaped, and
 * `body` may be NULL; a PATCH is a merge patch. Blocks as a write does. */
json_t *remote_call(struct cluster *cluster, const char *method, const char *path,
                    const json_t *body, struct err *err);
