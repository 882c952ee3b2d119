#include "kube/peers/exchange.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/peers/rounds.h"

json_t *exchange_write(struct peers *peers)
{
    struct roster_report own = roster_tell(&peers->roster);
    return json_pack("{s:s, s:s, s:I, s:I, s:i, s:b, s:I, s:I, s:o}", "name", peers->name,
                     "address", address_format(&peers->address).text, "boot", (json_int_t)own.boot,
                     "sequence", (json_int_t)own.sequence, "rank", own.rank, "leading", own.leading,
                     "claims", (json_int_t)own.claims, "holds", (json_int_t)own.holds, "leftovers",
                     peers->hooks.read_leftovers(peers->hooks.arg));
}

static void record_demand(struct peers *peers, const char *replica, const json_t *demand)
{
    ledger_record(&peers->ledger, replica, demand, clock_mono_ms());
    obj_each_key(key, demand) {
        if (obj_int(json_object_get(demand, key), "waiting", 0) <= 0)
            continue;
        struct slice revision = slice_of(key);
        scoped(free_drop) char *ns = slice_dup(slice_cut(&revision, '/'));
        peers->hooks.waiting(peers->hooks.arg, ns, revision.data);
    }
}

/* Unknown fields are ignored, so that versions can differ during an update. */
bool exchange_read(struct peers *peers, const json_t *message, const char **name,
                   struct roster_report *report)
{
    const char *where;
    json_int_t boot, sequence, claims, holds;
    int rank, leading;
    json_t *leftovers;
    union address address;
    scoped(err_fini) struct err err = {0};
    if (json_unpack((json_t *)message, "{s:s, s:s, s:I, s:I, s:i, s:b, s:I, s:I, s:o}", "name",
                    name, "address", &where, "boot", &boot, "sequence", &sequence, "rank", &rank,
                    "leading", &leading, "claims", &claims, "holds", &holds, "leftovers",
                    &leftovers) != 0 ||
        rank < ROSTER_ABSENT || rank > ROSTER_SERVING || text_eq(*name, peers->name) ||
        !address_parse(where, &address, &err))
        return false;
    *report = (struct roster_report){boot, sequence, rank, leading, claims, holds};
    if (roster_hear(&peers->roster, *name, &address, report, clock_mono_ms()))
        json_object_set_new(peers->leftovers, *name, json_deep_copy(leftovers));
    if (obj_get(message, "demand"))
        record_demand(peers, *name, obj_get(message, "demand"));
    return true;
}

static void add_loads(json_t *sum, const char *revision, const json_t *loads)
{
    if (!json_object_get(sum, revision))
        json_object_set_new(sum, revision, json_object());
    json_t *pods = json_object_get(sum, revision);
    obj_each_key(pod, loads) {
        uint32_t load = json_integer_value(json_object_get(loads, pod));
        json_object_set_new(pods, pod,
                            json_integer(json_integer_value(json_object_get(pods, pod)) + load));
    }
}

static void forget_those_gone(struct peers *peers)
{
    const char *name;
    json_t *leftovers;
    void *next;
    json_object_foreach_safe(peers->leftovers, next, name, leftovers) {
        const struct roster_member *member = map_get(&peers->roster.members, name);
        if (member && !member->gone)
            continue;
        log_info("peers", "%s is gone", name);
        ledger_forget_replica(&peers->ledger, name);
        json_object_del(peers->leftovers, name);
    }
}

static void tell_leftovers(struct peers *peers)
{
    json_auto_t *sum = json_object();
    obj_each_key(name, peers->leftovers) {
        const json_t *leftovers = json_object_get(peers->leftovers, name);
        obj_each_key(revision, leftovers)
            add_loads(sum, revision, json_object_get(leftovers, revision));
    }
    if (obj_equal(sum, peers->reserved))
        return;
    peers->hooks.set_leftovers(peers->hooks.arg, sum);
    json_decref(peers->reserved);
    peers->reserved = take(sum);
}

static void tell_owners(struct peers *peers)
{
    struct shard_owner owners[SHARD_COUNT];
    roster_owners(&peers->roster, owners);
    bool same = true;
    for (size_t i = 0; i < SHARD_COUNT && same; i++)
        same = owners[i].state == peers->owners[i].state &&
               (owners[i].state != SHARD_ELSEWHERE ||
                address_eq(&owners[i].address, &peers->owners[i].address));
    if (same)
        return;
    memcpy(peers->owners, owners, sizeof owners);
    peers->hooks.set_owners(peers->hooks.arg, owners);
}

/* A new replica is not ready before it has reached the leader, so an update whose replicas cannot
 * talk stops at the first. Later it stays ready while there is no leader, and no API server. */
static bool is_ready(struct peers *peers)
{
    const struct roster *roster = &peers->roster;
    const struct roster_member *leader =
        roster->leader ? map_get(&roster->members, roster->leader) : NULL;
    peers->met_leader |= roster->own.leading || (leader && leader->reached_ms);
    return peers->met_leader && roster->renewed_ms && !roster->cut_off;
}

void exchange_settle(struct peers *peers)
{
    const struct roster_report *own = &peers->roster.own, *before = &peers->settled;
    bool was_cut_off = peers->owners[0].state == SHARD_CUT_OFF;
    roster_step(&peers->roster, clock_mono_ms());
    forget_those_gone(peers);
    tell_leftovers(peers); /* first, or their slots would be given out twice */
    tell_owners(peers);
    if (peers->roster.cut_off && !was_cut_off) {
        const struct roster_member *leader = map_get(&peers->roster.members, peers->roster.leader);
        log_warn("peers", "cut off from the leader %s; not ready until it answers", leader->name);
        peers->hooks.lose_owner(peers->hooks.arg, &leader->address);
    }

    bool ready = is_ready(peers);
    if (ready != peers->ready || own->leading != before->leading)
        uv_async_send(&peers->news);
    peers->ready = ready;
    if (own->rank != before->rank || own->leading != before->leading ||
        own->claims != before->claims || own->holds != before->holds) {
        peers->changes++;
        rounds_wake(peers->rounds);
    }
    peers->settled = *own;
}
