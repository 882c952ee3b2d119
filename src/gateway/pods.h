/* pods.h: a revision's pods, their slots, and the choice among them.
 *
 * A pod's load and whether it takes requests share one word, so taking a slot is one
 * compare-and-swap that can neither pass the limit nor slip in after a retirement. */
#pragma once

#include <stdatomic.h>

#include "base/address.h"
#include "base/list.h"

enum {
    POD_RETIRED = 1 << 30,
    POD_RESTING = 1 << 29, /* it has just refused a connection */
    POD_LOAD = POD_RESTING - 1,
};

struct pod {
    _Atomic uint32_t state;
    _Atomic int64_t last_end_us; /* of a request */
    union address address;
    char *name;
    uint32_t id; /* the hash of the name */

    /* Guarded by the queue's lock. */
    unsigned refs;
    uint32_t reserved; /* of its load, for requests that other replicas have in flight */
    bool superseded;   /* by a pod of the same name at another address */
    bool watched;      /* someone waits to hear that it is idle */
    struct list drain_watchers;
    int64_t first_refusal_ms, last_refusal_ms; /* of the latest run of refused connections */

    void *pools[]; /* each loop's connections to it; a loop uses its own while it holds a slot */
};

/* Oldest first. Immutable but for `refs`, which the queue's lock guards. NULL is the empty set. */
struct pod_set {
    unsigned refs;
    size_t count;
    struct pod *pods[];
};

/* Which pod a request of a session wants. Start from {0}. */
struct pod_wish {
    enum {
        POD_WISH_NONE,
        POD_WISH_PINNED, /* the one whose id is `value`; any, once that takes no requests */
        POD_WISH_HASHED, /* the one that ranks highest for `value` */
    } kind;
    uint32_t value;
};

struct pod *pod_new(const char *name, const union address *address, unsigned loops);
void pod_unref(struct pod *pod);

static inline uint32_t pod_own_load(const struct pod *pod)
{
    return (pod->state & POD_LOAD) - pod->reserved;
}

static inline size_t pod_set_count(const struct pod_set *set)
{
    return set ? set->count : 0;
}

/* Takes `set`, and returns one with `add` and without `remove`. Either may be NULL. */
struct pod_set *pod_set_change(struct pod_set *set, struct pod *add, const struct pod *remove);
struct pod_set *pod_set_ref(struct pod_set *set);
void pod_set_unref(struct pod_set *set);

struct pod *pod_set_find(const struct pod_set *set, const char *name);

/* Takes a slot of the least loaded pod, or returns NULL if none is free. Among equals the oldest
 * wins, so pods that are not needed stay idle. `limit` 0 is no limit. Needs no lock. */
struct pod *pod_set_take_slot(const struct pod_set *set, uint32_t limit);

bool pod_set_has_slot(const struct pod_set *set, uint32_t limit);

/* The pod that alone will do, or NULL if any will. Needs no lock. */
struct pod *pod_set_wished(const struct pod_set *set, struct pod_wish wish);

/* Takes a slot of that pod, if it has one free. */
bool pod_take_slot(struct pod *pod, uint32_t limit);
