#include "kube/peers/roster.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/text.h"
#include "cluster/lease.h"

static void member_free(void *arg)
{
    struct roster_member *member = arg;
    free(member->version);
    free(member);
}

void roster_fini(struct roster *roster)
{
    map_clear(&roster->members, member_free);
}

/* A newcomer cannot hold what is held here: it would have had to ask. */
static struct roster_member *welcome(struct roster *roster, const char *name, int64_t now_ms)
{
    struct roster_member *member = map_get(&roster->members, name);
    if (!member) {
        member = xcalloc(1, sizeof *member);
        member->name = map_put(&roster->members, name, member);
    } else if (!member->gone) {
        return member;
    }
    member->gone = member->failing = false;
    member->known_ms = member->heard_ms = member->changed_ms = now_ms;
    member->reached_ms = 0;
    member->cleared = roster->own.holds;
    return member;
}

static void note_lease(struct roster *roster, const struct roster_lease *lease, int64_t now_ms)
{
    struct roster_member *member = map_get(&roster->members, lease->name);
    if (member && text_eq(member->version, lease->version))
        return;
    member = welcome(roster, lease->name, now_ms);
    free(member->version);
    member->version = xstrdup(lease->version);
    member->address = lease->address;
    member->changed_ms = now_ms;
}

static bool is_gone(const struct roster_member *member, int64_t asked_ms)
{
    if (!member->version)
        return member->failing && member->heard_ms < asked_ms;
    return asked_ms >= MAX(member->heard_ms, member->changed_ms) + LEASE_DURATION_MS;
}

void roster_list(struct roster *roster, const struct roster_lease *leases, size_t count,
                 int64_t renewed_ms, int64_t asked_ms, int64_t now_ms)
{
    roster_step(roster, now_ms); /* claims that have lapsed are not revived */
    scoped(map_fini) struct map listed = {0};
    for (size_t i = 0; i < count; i++) {
        if (text_eq(leases[i].name, roster->name))
            continue;
        map_put(&listed, leases[i].name, roster);
        note_lease(roster, &leases[i], now_ms);
    }
    map_foreach(entry, &roster->members) {
        struct roster_member *member = entry->value;
        if (!map_get(&listed, member->name))
            free(take(member->version));
        if (!member->gone && is_gone(member, asked_ms)) {
            member->gone = true;
            member->report = (struct roster_report){0};
        }
        if (member->gone && !member->version)
            member_free(map_remove(&roster->members, member->name));
    }
    roster->renewed_ms = MAX(roster->renewed_ms, renewed_ms);
}

bool roster_keep_lease(struct roster *roster, bool has_leftovers)
{
    bool keep = (roster->rank != ROSTER_ABSENT && !roster->cut_off) || has_leftovers;
    if (!keep)
        roster->renewed_ms = 0;
    return keep;
}

struct roster_member *roster_hear(struct roster *roster, const char *name,
                                  const union address *address, const struct roster_report *report,
                                  int64_t now_ms)
{
    struct roster_member *member = welcome(roster, name, now_ms);
    member->heard_ms = now_ms;
    if (report->boot == member->report.boot && report->sequence <= member->report.sequence)
        return NULL;
    member->address = *address;
    member->report = *report;
    return member;
}

struct roster_report roster_tell(struct roster *roster)
{
    roster->own.sequence++;
    return roster->own;
}

void roster_ask(struct roster *roster, struct roster_member *member, int64_t now_ms)
{
    member->asked = roster->own.claims;
    member->asked_ms = now_ms;
}

void roster_answer(struct roster_member *member, const struct roster_report *answer)
{
    member->failing = !answer;
    if (!answer)
        return;
    member->reached_ms = member->asked_ms;
    member->cleared |= member->asked & ~answer->claims;
}

static bool is_cut_off(const struct roster *roster)
{
    const struct roster_member *leader =
        roster->leader ? map_get(&roster->members, roster->leader) : NULL;
    return leader && !leader->gone && leader->failing &&
           leader->changed_ms >= MAX(leader->reached_ms, leader->known_ms) + ROSTER_CUT_OFF_MS;
}

static bool is_in_good_standing(const struct roster *roster, int64_t now_ms)
{
    if (!roster->renewed_ms || roster->cut_off)
        return false;
    if (now_ms < roster->renewed_ms + LEASE_DEADLINE_MS)
        return true;
    map_foreach(entry, &roster->members) {
        const struct roster_member *member = entry->value;
        if (!member->gone &&
            (!member->reached_ms || now_ms >= member->reached_ms + LEASE_DEADLINE_MS))
            return false;
    }
    return true;
}

static uint64_t weight(const char *name, uint64_t shard)
{
    return hash_mix((uint64_t)hash_name(slice_of(name)) << 32 | shard);
}

static uint64_t shards_won_against(const struct roster *roster, const struct roster_member *rival)
{
    if (roster->own.rank != rival->report.rank)
        return roster->own.rank > rival->report.rank ? UINT64_MAX : 0;
    uint64_t won = 0;
    for (uint64_t shard = 0; shard < SHARD_COUNT; shard++) {
        uint64_t own = weight(roster->name, shard), other = weight(rival->name, shard);
        if (own > other || (own == other && strcmp(roster->name, rival->name) > 0))
            won |= UINT64_C(1) << shard;
    }
    return won;
}

void roster_step(struct roster *roster, int64_t now_ms)
{
    struct roster_report *own = &roster->own;
    roster->cut_off = is_cut_off(roster);
    own->rank = is_in_good_standing(roster, now_ms) ? roster->rank : ROSTER_ABSENT;
    own->claims = own->rank == ROSTER_ABSENT ? 0 : UINT64_MAX;
    map_foreach(entry, &roster->members)
        own->claims &= shards_won_against(roster, entry->value);
    own->holds = own->claims;
    map_foreach(entry, &roster->members) {
        struct roster_member *member = entry->value;
        member->asked &= own->claims;
        member->cleared &= own->claims;
        if (!member->gone)
            own->holds &= member->cleared;
    }
}

static struct shard_owner owner_of(const struct roster *roster, uint64_t bit)
{
    if (roster->cut_off)
        return (struct shard_owner){.state = SHARD_CUT_OFF};
    if (roster->own.holds & bit)
        return (struct shard_owner){.state = SHARD_HERE};
    const struct roster_member *latest = NULL;
    map_foreach(entry, &roster->members) {
        const struct roster_member *member = entry->value;
        if (member->report.holds & bit && (!latest || member->heard_ms > latest->heard_ms))
            latest = member;
    }
    return latest ? (struct shard_owner){SHARD_ELSEWHERE, latest->address}
                  : (struct shard_owner){.state = SHARD_UNOWNED};
}

void roster_owners(const struct roster *roster, struct shard_owner owners[SHARD_COUNT])
{
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        owners[shard] = owner_of(roster, UINT64_C(1) << shard);
}
