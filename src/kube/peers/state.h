/* state.h: what peers.c, exchange.c and rounds.c share.
 *
 * Three kinds of thread meet here: the control loop, the gateway's loops, which answer calls, and
 * the peers' own, which makes them. One lock covers the roster together with the gateway's hooks,
 * so a report never says more than the gateway has been told. */
#pragma once

#include <stdatomic.h>

#include "base/loop_thread.h"
#include "kube/peers/peers.h"
#include "kube/peers/roster.h"

#define PEERS_REPORT_PATH "/report"

struct peers {
    char *name;
    union address address;
    struct tls_context *tls;
    struct peers_hooks hooks;
    struct peer_route *routes;

    /* The control loop's. */
    struct peer_key *key;
    struct cluster_subscription *revisions;
    uv_async_t news;
    bool told_lead, told_ready;
    void (*on_left)(void *arg);
    void *left_arg;

    /* The thread's. */
    struct loop_thread thread;
    struct rounds *_Atomic rounds;
    _Atomic bool hurried;

    pthread_mutex_t lock;
    bool running;
    struct roster roster;
    struct ledger ledger;
    struct shard_owner owners[SHARD_COUNT]; /* as the gateway was told */
    json_t *leftovers;                      /* of each other replica, by its name */
    json_t *reserved;                       /* their sum, as the gateway was told */
    struct roster_report settled;           /* `roster.own` as of the last exchange_settle */
    uint64_t changes;                       /* how often that has changed */
    bool met_leader, ready, left;
};

static inline void peers_unlock(struct peers **peers)
{
    pthread_mutex_unlock(&(*peers)->lock);
}

/* Has the lock to the end of the scope. */
#define PEERS_LOCK(peers)                                                         \
    __attribute__((unused)) scoped(peers_unlock) struct peers *locked_ = (peers); \
    pthread_mutex_lock(&locked_->lock)
