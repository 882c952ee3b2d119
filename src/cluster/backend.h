/* backend.h: what a source of objects provides, and what every source shares: subscriptions, the
 * configuration and the clock. A backend embeds struct cluster. Private to this folder. */
#pragma once

#include "base/list.h"
#include "cluster/watch.h"

/* A backend embeds these two in its handles as well. */
struct cluster_sync {
    const struct cluster_ops *ops;
};

struct cluster_watch {
    const struct cluster_ops *ops;
};

/* Each has the contract of the cluster_ function of its name. Options are never NULL. */
struct cluster_ops {
    void (*free)(struct cluster *cluster); /* calls cluster_fini */
    uint64_t (*version)(const struct cluster *cluster);

    json_t *(*get)(struct cluster *cluster, enum kind_id kind, const char *key);
    /* Optional. */
    json_t *(*peek)(struct cluster *cluster, enum kind_id kind, const char *key);
    bool (*has)(struct cluster *cluster, enum kind_id kind, const char *key);
    void (*scan)(struct cluster *cluster, const struct cluster_query *query, bool with_bytes,
                 cluster_visit_fn *visit, void *arg);

    /* What these three return may be shared, as that of `peek` is. */
    json_t *(*create)(struct cluster *cluster, enum kind_id kind, const json_t *object,
                      const struct cluster_options *options, struct err *err);
    json_t *(*update)(struct cluster *cluster, enum kind_id kind, const json_t *object,
                      const struct cluster_options *options, struct err *err);
    json_t *(*update_status)(struct cluster *cluster, enum kind_id kind, const json_t *object,
                             const struct cluster_options *options, struct err *err);
    json_t *(*delete)(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name,
                      const struct cluster_options *options, struct err *err);
    /* Optional: stores a new Event, or counts its repeat, in its own time. */
    void (*record)(struct cluster *cluster, json_t *event);

    struct cluster_sync *(*sync)(struct cluster *cluster,
                                 void (*done)(void *arg, const struct err *err), void *arg);
    void (*sync_cancel)(struct cluster_sync *sync);

    struct cluster_watch *(*watch_open)(struct cluster *cluster, const struct cluster_query *query,
                                        uint64_t since, void (*on_more)(void *arg), void *arg);
    bool (*watch_next)(struct cluster_watch *watch, struct cluster_event *event, struct err *err);
    void (*watch_close)(struct cluster_watch *watch);
};

struct cluster {
    const struct cluster_ops *ops;
    uv_loop_t *loop;
    struct config *config;
    struct feed *feed;
    struct scheduler *scheduler;
    struct list controllers;
    struct list alarms;   /* those that are armed */
    int64_t set_clock_ms; /* 0: real time */
    struct clock_watch *clock_watch;
    int64_t stepped_ms;
    cluster_mutate_fn *mutate;
    void *mutate_arg;
};

extern const struct cluster_options cluster_no_options;

/* Reads the configuration, so the backend must answer `scan` already. */
void cluster_init(struct cluster *cluster, const struct cluster_ops *ops, uv_loop_t *loop);
void cluster_fini(struct cluster *cluster);

/* The backend's reads show this change now. References both trees, which nobody edits later. */
void cluster_publish(struct cluster *cluster, enum kind_id kind, json_t *before, json_t *after);

/* Every armed alarm goes off in the loop's next turn. */
void alarms_set_off(struct cluster *cluster);

void cluster_mutate(struct cluster *cluster, enum kind_id kind, json_t *object);

/* "ns/name", or "/name" for a cluster-scoped kind. The caller frees it. */
char *cluster_key(enum kind_id kind, const char *ns, const char *name);

/* The namespace of a key, which the caller frees, and its name, which is borrowed. */
char *cluster_key_namespace(const char *key);
const char *cluster_key_name(const char *key);

/* Parses bytes that knap itself wrote. */
json_t *cluster_parse(struct slice bytes);
