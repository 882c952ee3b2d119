/* lease.h: leader election by a Lease object. No I/O; time is an argument.
 *
 * No clocks are compared. A candidate takes a Lease that it has seen unchanged for the whole
 * duration, by a write that fails if it has changed after all. The holder stops leading somewhat
 * sooner, counted from when it sent its last write that succeeded. */
#pragma once

#include <jansson.h>

#include "base/clock.h"

enum {
    LEASE_RENEW_MS = 2000,
    LEASE_DEADLINE_MS = 8000,
    LEASE_DURATION_MS = 10000,
};

/* Set the first three, which are borrowed, and zero the rest. */
struct election {
    const char *ns, *name;
    const char *identity;
    json_t *lease; /* as last seen, even if it has been deleted since */
    bool exists;
    int64_t changed_ms, leads_until_ms;
};

void election_fini(struct election *election);

/* `lease` is NULL if there is none. */
void election_observe(struct election *election, const json_t *lease, int64_t now_ms);

/* Who was last seen to hold it; NULL for nobody. */
const char *election_holder(const struct election *election);

/* The Lease to write, or NULL: to create if it has no resourceVersion, and else to update. */
json_t *election_bid(const struct election *election, int64_t now_ms, int64_t wall_ms);
/* A bid that was sent at that time has been stored as `lease`. */
void election_win(struct election *election, const json_t *lease, int64_t sent_ms);

/* Stops leading, and returns the update that lets another take over at once, or NULL. */
json_t *election_resign(struct election *election);

static inline bool election_leads(const struct election *election, int64_t now_ms)
{
    return now_ms < election->leads_until_ms;
}

/* A Lease that `holder` renews now. */
json_t *lease_new(const char *ns, const char *name, const char *holder, int64_t wall_ms);
