/* watch.h: following changes. Subscriptions are for parts of knap and miss nothing. Watches are
 * for API clients, which read at their own pace and may fall behind. No callback runs inline. */
#pragma once

#include "cluster/cluster.h"

/* One write. Everything is borrowed for the call and shared with other subscribers: do not edit
 * it. The cluster may have moved on since. */
struct cluster_change {
    enum kind_id kind;
    const char *ns; /* empty if cluster-scoped */
    const char *name;
    const json_t *before; /* NULL: it was created */
    const json_t *after;  /* NULL: it is gone */
};

/* Tells of every write to `kind` from now on, in order. Objects that exist already are not
 * announced: list them. The callback may write, subscribe and unsubscribe. */
struct cluster_subscription *
cluster_subscribe(struct cluster *cluster, enum kind_id kind,
                  void (*on_change)(void *arg, const struct cluster_change *change), void *arg);

/* Tells when cluster_config has changed. */
struct cluster_subscription *cluster_subscribe_config(struct cluster *cluster,
                                                      void (*on_config)(void *arg), void *arg);

/* Takes NULL. */
void cluster_unsubscribe(struct cluster_subscription *subscription);

enum cluster_event_type {
    CLUSTER_ADDED, /* also for entering the query */
    CLUSTER_MODIFIED,
    CLUSTER_DELETED,  /* also for leaving it */
    CLUSTER_SYNCED,   /* the initial events are over; has no bytes */
    CLUSTER_CAUGHT_UP /* nothing more for now; has no bytes, and its version suits a bookmark */
};

struct cluster_event {
    enum cluster_event_type type;
    uint64_t version;
    struct slice bytes; /* the object as compact JSON, valid until the next call on the watch */
};

/* Replays every change after version `since` that concerns `query`, and then follows new ones. With
 * `since` 0 it starts with ADDED for each present match, then SYNCED. The query is copied, but its
 * selectors must outlive the watch. After CAUGHT_UP, `on_more` is called once there may be more. */
struct cluster_watch *cluster_watch_open(struct cluster *cluster, const struct cluster_query *query,
                                         uint64_t since, void (*on_more)(void *arg), void *arg);

/* Fails with ERR_EXPIRED if a change that the watch needs is no longer kept. */
bool cluster_watch_next(struct cluster_watch *watch, struct cluster_event *event, struct err *err);

/* Takes NULL. */
void cluster_watch_close(struct cluster_watch *watch);
