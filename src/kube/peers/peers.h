/* peers.h: this replica among the others. It finds them, elects the leader, settles who owns which
 * revisions and brings demand to the leader, on a thread of its own: the control loop may block.
 *
 * Replicas speak TLS with a key that they share, so a connection proves both of its ends. For the
 * control loop, unless said otherwise. */
#pragma once

#include "cluster/remote.h"
#include "cluster/shard.h"
#include "http/stream.h"
#include "kube/peers/ledger.h"

struct peers;

struct peers_hooks {
    /* These two run on the control loop. A replica starts as neither. */
    void (*lead)(void *arg, bool lead);
    void (*ready)(void *arg, bool ready);

    /* The rest run on any thread, one at a time. The first five are as in gateway/replicas.h. */
    void (*set_owners)(void *arg, const struct shard_owner owners[SHARD_COUNT]);
    void (*lose_owner)(void *arg, const union address *owner);
    json_t *(*read_leftovers)(void *arg);
    void (*set_leftovers)(void *arg, const json_t *leftovers);
    json_t *(*take_demand)(void *arg);
    /* Requests wait for this revision at another replica. */
    void (*waiting)(void *arg, const char *ns, const char *revision);

    void *arg;
};

/* Others reach this replica at `address`. Makes the key if there is none, but calls no hook yet. */
struct peers *peers_new(struct cluster *cluster, const char *name, const union address *address,
                        struct err *err);
/* Takes NULL. After peers_stop, and once nothing uses peers_tls or can call peers_accept. */
void peers_free(struct peers *peers);

bool peers_start(struct peers *peers, const struct remote_access *access,
                 const struct peers_hooks *hooks, struct err *err);
/* Gives up the lead, whose work must have stopped, and its revisions if another replica stays. */
void peers_yield(struct peers *peers);
/* Once nothing is in flight: tells the others that it is gone, and calls `done` within seconds. */
void peers_leave(struct peers *peers, void (*done)(void *arg), void *arg);
/* No hook runs afterwards. */
void peers_stop(struct peers *peers);

/* Before the gateway starts. `serve` takes each request of another replica whose target starts with
 * `prefix` (kept, not copied), on one of the gateway's loops. With `end` there is no body. */
void peers_serve(struct peers *peers, const char *prefix,
                 void (*serve)(void *arg, struct http_stream *stream, bool end), void *arg);

/* Everything below is safe on any thread. */

/* For the listener, for peer_client_new, and for an http_pool to another replica. */
struct tls_context *peers_tls(const struct peers *peers);

/* Takes a request that came to the listener. */
void peers_accept(struct peers *peers, struct http_stream *stream, bool end);

/* The other replicas, as [{"name", "address", "leading", "reachable", "staying"}]. */
json_t *peers_list(struct peers *peers);

/* Requests wait here: tell the leader now. Does not block. */
void peers_hurry(struct peers *peers);

/* On the leader: what the other replicas have seen of a revision, and have in flight at a pod. One
 * that has not reported lately counts as a request at every pod. */
struct ledger_demand peers_demand(struct peers *peers, const char *ns, const char *revision);
uint32_t peers_pod_load(struct peers *peers, const char *ns, const char *revision, const char *pod);
