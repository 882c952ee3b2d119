/* roster.h: who the replicas are, and which shards this one holds. No I/O; time is an argument.
 *
 * Every replica has a Lease of its own, and exchanges reports with every other. No shard has two
 * holders, by three rules:
 *
 * 1. A replica first claims a shard, and holds it once every other one, asked after that, has
 *    answered that it does not claim it. Of two that claim at once, each sees the other.
 * 2. It may pass over one that is gone: which has deleted its Lease, or has neither been heard nor
 *    renewed it for LEASE_DURATION_MS.
 * 3. So it drops all claims when for the shorter LEASE_DEADLINE_MS it has neither renewed its own
 *    Lease nor reached every other replica.
 *
 * Rendezvous hashing says who should claim what. It matters only for progress that all agree. */
#pragma once

#include <jansson.h>

#include "base/map.h"
#include "cluster/shard.h"

enum {
    /* How long the leader must live on without answering for a follower to count as cut off. */
    ROSTER_CUT_OFF_MS = 5000
};

/* Shards go to the replicas of the highest rank that there is. */
enum roster_rank {
    ROSTER_ABSENT,
    ROSTER_LEAVING,
    ROSTER_SERVING,
};

struct roster_report {
    int64_t boot, sequence; /* which process made it, and in what order */
    enum roster_rank rank;
    bool leading;
    uint64_t claims, holds;
};

struct roster_member {
    const char *name;
    union address address;
    struct roster_report report;
    bool gone;
    bool failing; /* the last call to it did */

    int64_t known_ms, heard_ms;
    int64_t reached_ms; /* when the last call that it answered was sent; 0 if none */
    int64_t asked_ms;
    uint64_t asked, cleared; /* own claims: in the call under way, and that it does not contest */

    char *version; /* of its Lease; NULL if it has none */
    int64_t changed_ms;
};

/* Set `name`, which is borrowed, and `own.boot`, and zero the rest. Time must be positive. */
struct roster {
    const char *name;
    struct map members; /* the others, by name */

    /* The owner's to set. */
    enum roster_rank rank;
    const char *leader; /* the name of the Lease's holder, or NULL; borrowed */

    /* Set by roster_step, but for `own.leading`. */
    struct roster_report own;
    bool cut_off;

    int64_t renewed_ms; /* 0 until it has joined, and again once it has given its Lease up */
};

void roster_fini(struct roster *roster);

struct roster_lease {
    const char *name, *version;
    union address address;
};

/* All replicas' Leases, from a list that was asked for at `asked_ms`. `renewed_ms` is when this
 * replica sent a renewal that succeeded before that, or 0. May free members. */
void roster_list(struct roster *roster, const struct roster_lease *leases, size_t count,
                 int64_t renewed_ms, int64_t asked_ms, int64_t now_ms);

/* Whether this replica is to keep its Lease. If not, it must join anew. */
bool roster_keep_lease(struct roster *roster, bool has_leftovers);

/* A report from a request or an answer. NULL if a newer one is known. */
struct roster_member *roster_hear(struct roster *roster, const char *name,
                                  const union address *address, const struct roster_report *report,
                                  int64_t now_ms);

/* The next report to send, in a request or an answer. */
struct roster_report roster_tell(struct roster *roster);

/* A call, of which one member has one at a time. `answer` is NULL if it failed. */
void roster_ask(struct roster *roster, struct roster_member *member, int64_t now_ms);
void roster_answer(struct roster_member *member, const struct roster_report *answer);

/* Draws the conclusions: after each of the above, and as time passes. */
void roster_step(struct roster *roster, int64_t now_ms);

void roster_owners(const struct roster *roster, struct shard_owner owners[SHARD_COUNT]);
