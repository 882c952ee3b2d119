/* node.h: the one machine. Turns Deployments into Pods, and Pods into containers.
 *
 * Pods are run by an engine with a thread of its own, from plans that the control loop prepares,
 * so a wake-up waits for neither the API nor the disk. The objects record what happened
 * afterwards. Functions are for the control loop unless they say otherwise. Strings are borrowed
 * for the call. */
#pragma once

#include <jansson.h>

#include "base/address.h"
#include "base/command.h"
#include "base/err.h"
#include "base/slice.h"

struct cluster;
struct image_store;
struct keeper;
struct network;
struct node;

struct node_pod_use {
    uint32_t load;
    int64_t last_end_ms;
};

/* How the pods of Knative revisions reach the gateway. Called on the engine's thread; they must not
 * block. Each has the contract of the gateway_pod_ function of the same name. */
struct node_hooks {
    void (*ready)(void *arg, const char *ns, const char *revision, const char *pod,
                  const union address *address);
    void (*retire)(void *arg, const char *ns, const char *revision, const char *pod,
                   void (*drained)(void *), void *drained_arg);
    uint32_t (*load)(void *arg, const char *ns, const char *revision, const char *pod);
    void (*failed)(void *arg, const char *ns, const char *revision, const char *reason,
                   const char *message);
    struct node_pod_use (*watch)(void *arg, const char *ns, const char *revision, const char *pod);
    /* The arrival of the oldest request that waits, in monotonic milliseconds; 0 if none does. */
    int64_t (*waiting_since)(void *arg, const char *ns, const char *revision);
    void *arg;
};

struct node_options {
    struct keeper *keeper;
    struct image_store *images;
    struct node_hooks hooks;
    /* On the control loop: a pod of the revision gave way to another's, and `pods` are left. */
    void (*on_yield)(void *arg, const char *ns, const char *revision, int32_t pods);
    /* On the control loop: the revision is at zero, but an adopted pod serves it. */
    void (*on_found_awake)(void *arg, const char *ns, const char *revision);
    void *arg;
};

struct node *node_new(struct cluster *cluster, const struct node_options *options, struct err *err);

/* Stops every pod and calls `done`. No hook runs afterwards. */
void node_stop(struct node *node, void (*done)(void *), void *arg);
void node_free(struct node *node);
/* In place of these two: frees the node, whose pods run on, and returns its network, suspended. */
struct network *node_leave(struct node *node);

/* Safe on any thread until node_free. Runs at least one pod of the Deployment, at once, while its
 * spec.replicas is still zero. That lapses when spec.replicas catches up or, failing that, after
 * some seconds. A Deployment that the node does not know yet is woken as soon as it does. */
void node_wake(struct node *node, const char *ns, const char *deployment);

/* Safe on any thread until node_free. A pod has become idle, or requests wait at a revision that
 * has pods. Costs one atomic load unless some pod waits for room. */
void node_reconsider(struct node *node);

/* Frees the unpacked layers of images that have been removed. This also happens at each start. */
void node_prune_layers(struct node *node);

/* A new array that says who has each device and who waits for it, some 40 ms behind:
 *
 *     resource, name, product   "nvidia.com/gpu", "nvidia.com/gpu=0"; the last only if it is known
 *     holder                    absent if it is free
 *     sleepers                  pods that have lent it out for a nap, and will want it back
 *     waiting                   pods that wait for it, or for any of its resource
 *
 * Each pod is {namespace, pod, revision, since}, without `revision` if it has none. The holder also
 * has a `state`: starting, serving, leaving or napping. */
json_t *node_report_devices(struct node *node);

struct node_usage {
    int64_t cpu_us;       /* a running total */
    int64_t memory_bytes; /* the working set */
};

/* Reads a running pod's cgroup. */
bool node_pod_usage(struct node *node, const char *ns, const char *pod, struct node_usage *usage);

struct node_log_query {
    const char *container; /* NULL: the only one, or the default one */
    bool follow, previous, timestamps;
    bool gone; /* if the pod has gone, what is kept of its log will do */
    int64_t tail_lines, since_wall_ms, limit_bytes; /* negative: not set */
};

/* A reader of a container's log. It holds a bounded amount, however large the log is. `on_more` is
 * called, never inline, when node_log_read has come up empty and now has more, or the end. */
struct node_log *node_log_open(struct node *node, const char *ns, const char *pod,
                               const struct node_log_query *query, void (*on_more)(void *),
                               void *arg, struct err *err);
/* The next piece, valid until the next call; empty if there is none now. False at the end. */
bool node_log_read(struct node_log *log, struct slice *piece);
void node_log_close(struct node_log *log);

/* A new array of the containers of pods that have gone whose logs are kept, oldest first:
 * {pod, uid, container, default, labels}. */
json_t *node_log_list_gone(struct node *node, const char *ns);

/* Starts a command in a container of the Pod. The call to `started`, which is never inline, or a
 * cancel ends the handle. */
struct node_exec *node_exec_start(struct node *node, const json_t *pod,
                                  const struct command_spec *spec, command_started_fn *started,
                                  void *arg, struct err *err);
void node_exec_cancel(struct node_exec *exec);
