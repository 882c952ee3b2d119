/* leases.h: the replicas' Leases in the API server. In each round it renews or deletes this
 * replica's own, lists all, and then bids for the lead or resigns. For one loop's thread. */
#pragma once

#include "cluster/remote.h"
#include "kube/peers/roster.h"

struct leases;

struct leases_wish {
    bool member, candidate;
    bool eager; /* nobody seems to lead, so rounds come sooner */
};

struct leases_hooks {
    /* Asked as a round begins. */
    struct leases_wish (*wish)(void *arg);
    /* As roster_list. Returns a Lease among them that the leader is to delete, or NULL. */
    const struct roster_lease *(*listed)(void *arg, const struct roster_lease *leases, size_t count,
                                         int64_t renewed_ms, int64_t asked_ms);
    /* A round is over, well or not, or the lead has run out. `wish` is that of the round. */
    void (*changed)(void *arg, struct leases_wish wish);
    void *arg;
};

/* `name` is borrowed. No hook runs inline. */
struct leases *leases_new(uv_loop_t *loop, const struct remote_access *access, const char *name,
                          const union address *address, const struct leases_hooks *hooks,
                          struct err *err);
/* Takes NULL. */
void leases_free(struct leases *leases);

/* Has the next round begin as soon as it can. */
void leases_hurry(struct leases *leases);

bool leases_leads(const struct leases *leases);
/* The name of the replica that holds the Lease, which the caller frees; or NULL. */
char *leases_leader(const struct leases *leases);
