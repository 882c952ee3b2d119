/* gateway.h: ingress, activator and queue-proxy in one hop.
 *
 * The gateway learns its routes from Ingress and Revision objects, on the control loop, and serves
 * requests on loops of its own. Pods are told to it directly, so that no object lies between a pod
 * that became ready and the request that waits for it. A revision is named by its namespace and
 * name. Strings are borrowed for the call. */
#pragma once

#include <uv.h>

#include "base/address.h"
#include "base/err.h"

struct cluster;
struct gateway;
struct gateway_guest;
struct http_stream;
struct tls_context;

struct gateway_hooks {
    /* Requests wait and no pod has a free slot. Called on any thread: at once for the first
     * request that waits, again when the last pod goes, and at a bounded rate while the queue
     * grows. `pods` is how many take requests. Must not block. */
    void (*on_waiting)(void *arg, const char *ns, const char *revision, uint32_t pods);
    /* May be NULL. A pod that gateway_pod_watch found busy has become idle. Any thread. */
    void (*on_idle)(void *arg, const char *ns, const char *revision);
    void *arg;
};

struct gateway_listener {
    int fd;        /* listening and non-blocking; the gateway uses its own duplicates */
    bool internal; /* also serves cluster-local hosts */
    bool tls;
    bool peers; /* for other replicas alone */
};

/* For a gateway that is one of several; see replicas.h. */
struct gateway_peers {
    struct tls_context *tls; /* of the listener and towards owners; NULL for a gateway on its own */
    /* Takes each request on that listener that is not a relayed one. On the gateway's loops. */
    void (*accept)(void *arg, struct http_stream *stream, bool end);
    void *arg;
};

/* Whose Ingresses it serves. */
enum gateway_classes {
    GATEWAY_EVERY_CLASS,
    /* Those of cluster/classes.h. For the others it is the activator behind their plugin. */
    GATEWAY_OWN_CLASSES,
    GATEWAY_NO_CLASS,
};

struct gateway_options {
    const struct gateway_listener *listeners;
    size_t listener_count;
    unsigned workers;
    const char *internal_ip; /* where pods reach the gateway, for the status of Ingresses */
    enum gateway_classes classes;
    struct gateway_hooks hooks;
    const struct gateway_guest *guest; /* may be NULL; copied */
    struct gateway_peers peers;
};

/* These three are for the control loop. Hooks may run before gateway_new returns. gateway_drain,
 * called at most once, stops accepting and calls `done` once nothing is in flight, or when
 * `deadline_ms` from now have passed. gateway_free takes NULL, and joins the threads. */
struct gateway *gateway_new(struct cluster *cluster, const struct gateway_options *options,
                            struct err *err);
void gateway_drain(struct gateway *gateway, int64_t deadline_ms, void (*done)(void *), void *arg);
void gateway_free(struct gateway *gateway);

/* Everything below is safe on any thread. */

/* The pod takes requests from now on. Also takes back a gateway_pod_retire. */
void gateway_pod_ready(struct gateway *gateway, const char *ns, const char *revision,
                       const char *pod, const union address *address);

/* The pod gets no new request. `drained` (may be NULL) is called once, on any thread and perhaps
 * inline, when its last request has ended or the retirement was taken back. */
void gateway_pod_retire(struct gateway *gateway, const char *ns, const char *revision,
                        const char *pod, void (*drained)(void *), void *arg);

/* Requests in flight at the pod. */
uint32_t gateway_pod_load(struct gateway *gateway, const char *ns, const char *revision,
                          const char *pod);

struct gateway_pod_use {
    uint32_t load;
    int64_t last_end_ms; /* of a request, on the monotonic clock; 0 if it has had none */
};

/* If the pod has a load, on_idle is called once when it next has none. */
struct gateway_pod_use gateway_pod_watch(struct gateway *gateway, const char *ns,
                                         const char *revision, const char *pod);

/* A pod could not start. If the revision has no ready pod, the requests that wait for one are
 * answered with this cause: `reason` is CamelCase, `message` one sentence. */
void gateway_pod_failed(struct gateway *gateway, const char *ns, const char *revision,
                        const char *reason, const char *message);

struct gateway_demand {
    /* Running totals; take the difference of two readings. They never go back while the revision
     * exists. */
    uint64_t requests;   /* that have arrived */
    uint64_t request_us; /* the integral of `open` over time */

    uint32_t open;            /* waiting or in flight, now */
    uint32_t waiting;         /* for a slot, now */
    int64_t waiting_since_ms; /* when the first of those arrived, on the monotonic clock; or 0 */
};

/* All zero for a revision that has had no request. */
struct gateway_demand gateway_read_demand(struct gateway *gateway, const char *ns,
                                          const char *revision);
