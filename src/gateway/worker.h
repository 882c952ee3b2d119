/* worker.h: one thread with a loop that accepts and serves requests. The functions are for the
 * control loop unless they say otherwise; callbacks run on the worker's thread. */
#pragma once

#include "gateway/gateway.h"

struct http_group;
struct queues;
struct routes;

/* `groups` has one for each listener. They, `routes` and `queues` must outlive the worker. Nothing
 * is accepted before worker_start. */
struct worker *worker_new(unsigned number, const struct gateway_options *options,
                          struct http_group *const *groups, const struct routes *routes,
                          struct queues *queues, struct err *err);
bool worker_start(struct worker *worker, struct err *err);

/* Safe on any thread. Runs `run` between two of the loop's callbacks. */
void worker_post(struct worker *worker, void (*run)(void *arg), void *arg);

/* The proxies whose forwarding headers are believed, as networks_parse reads them. */
void worker_trust(struct worker *worker, const char *proxies);

/* Safe on any thread. As gateway_lose_owner. */
void worker_lose_owner(struct worker *worker, const union address *owner);

enum worker_stage {
    WORKER_DRAIN_PUBLIC,   /* done when the public listeners have no connection left */
    WORKER_DRAIN_INTERNAL, /* the same for the internal ones */
    WORKER_DRAIN_PEERS,    /* and for the replicas' own, which stays open while they relay to it */
    WORKER_CUT,            /* ends the requests that are still open */
    WORKER_STAGES,
};

/* Once for each stage. `done` does not run after worker_halt. */
void worker_wind_down(struct worker *worker, enum worker_stage stage, void (*done)(void *arg),
                      void *arg);

/* Returns once every connection is cut and the worker has let go of queues and routes. Requests
 * pass between workers, so halt all of them before freeing any. */
void worker_halt(struct worker *worker);
void worker_free(struct worker *worker);

/* Each has the contract of its namesake in succession.h. After worker_suspend, and for a worker
 * that is not to be freed, worker_start carries on. */
void worker_drain_guest(struct worker *worker);
void worker_name_successor(struct worker *worker, struct tls_context *tls);
bool worker_guest_is_idle(struct worker *worker);
void worker_suspend(struct worker *worker);
void worker_hurry(struct worker *worker);
bool worker_is_empty(const struct worker *worker);
