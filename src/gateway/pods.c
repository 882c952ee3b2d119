#include "gateway/pods.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/text.h"
#include "gateway/dice.h"

enum {
    /* With more pods than this, comparing two at random is nearly as good as comparing all. */
    SCAN_MAX = 16,
    /* Up to this limit a random pod is too often full for that to pay. */
    SMALL_LIMIT = 3,
};

struct pod *pod_new(const char *name, const union address *address, unsigned loops)
{
    struct pod *pod = xcalloc(1, sizeof *pod + loops * sizeof *pod->pools);
    pod->name = xstrdup(name);
    pod->id = hash_name(slice_of(name));
    pod->address = *address;
    list_init(&pod->drain_watchers);
    return pod;
}

void pod_unref(struct pod *pod)
{
    if (--pod->refs)
        return;
    free(pod->name);
    free(pod);
}

static void append(struct pod_set *set, struct pod *pod)
{
    pod->refs++;
    set->pods[set->count++] = pod;
}

struct pod_set *pod_set_change(struct pod_set *set, struct pod *add, const struct pod *remove)
{
    size_t count = pod_set_count(set);
    struct pod_set *next = xcalloc(1, sizeof *next + (count + 1) * sizeof *next->pods);
    next->refs = 1;
    for (size_t i = 0; i < count; i++)
        if (set->pods[i] != remove)
            append(next, set->pods[i]);
    if (add)
        append(next, add);
    pod_set_unref(set);
    if (next->count)
        return next;
    free(next);
    return NULL;
}

struct pod_set *pod_set_ref(struct pod_set *set)
{
    if (set)
        set->refs++;
    return set;
}

void pod_set_unref(struct pod_set *set)
{
    if (!set || --set->refs)
        return;
    for (size_t i = 0; i < set->count; i++)
        pod_unref(set->pods[i]);
    free(set);
}

struct pod *pod_set_find(const struct pod_set *set, const char *name)
{
    for (size_t i = 0; i < pod_set_count(set); i++)
        if (!set->pods[i]->superseded && text_eq(set->pods[i]->name, name))
            return set->pods[i];
    return NULL;
}

/* The flags lie above any load, so a pod that takes no requests compares as full. */
static struct pod *take_least_loaded(struct pod *const *pods, size_t count, uint32_t full)
{
    for (;;) {
        struct pod *best = NULL;
        uint32_t least = full;
        for (size_t i = 0; i < count && least > 0; i++) {
            uint32_t state = atomic_load(&pods[i]->state);
            if (state < least) {
                best = pods[i];
                least = state;
            }
        }
        if (!best || atomic_compare_exchange_weak(&best->state, &least, least + 1))
            return best;
    }
}

static uint32_t full_at(uint32_t limit)
{
    return limit ? MIN(limit, POD_LOAD) : POD_LOAD;
}

bool pod_set_has_slot(const struct pod_set *set, uint32_t limit)
{
    for (size_t i = 0; i < pod_set_count(set); i++)
        if (set->pods[i]->state < full_at(limit))
            return true;
    return false;
}

bool pod_take_slot(struct pod *pod, uint32_t limit)
{
    return take_least_loaded(&pod, 1, full_at(limit)) != NULL;
}

/* Rendezvous hashing: a pod that comes or goes moves only its own share of the sessions. */
struct pod *pod_set_wished(const struct pod_set *set, struct pod_wish wish)
{
    struct pod *best = NULL;
    uint64_t best_rank = 0;
    for (size_t i = 0; wish.kind != POD_WISH_NONE && i < pod_set_count(set); i++) {
        struct pod *pod = set->pods[i];
        if (pod->state & POD_RETIRED || (wish.kind == POD_WISH_PINNED && pod->id != wish.value))
            continue;
        uint64_t rank = hash_mix((uint64_t)pod->id << 32 | wish.value);
        if (rank >= best_rank) {
            best = pod;
            best_rank = rank;
        }
    }
    return best;
}

struct pod *pod_set_take_slot(const struct pod_set *set, uint32_t limit)
{
    if (!set)
        return NULL;
    uint32_t full = full_at(limit);
    if (set->count > SCAN_MAX && full > SMALL_LIMIT) {
        size_t a = dice_below(set->count), b = dice_below(set->count);
        struct pod *two[] = {set->pods[MIN(a, b)], set->pods[MAX(a, b)]};
        struct pod *pod = take_least_loaded(two, countof(two), full);
        if (pod)
            return pod;
    }
    return take_least_loaded(set->pods, set->count, full);
}
