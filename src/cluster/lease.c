#include "cluster/lease.h"

#include "api/object.h"
#include "base/text.h"

/* A MicroTime has exactly six decimals. */
static json_t *micro_time(int64_t wall_ms)
{
    return json_sprintf("%.19s.%03d000Z", time_format(wall_ms).text, (int)(wall_ms % 1000));
}

json_t *lease_new(const char *ns, const char *name, const char *holder, int64_t wall_ms)
{
    json_t *lease = obj_new(KIND_LEASE, ns, name);
    obj_set(lease, "spec",
            json_pack("{s:s, s:i, s:o}", "holderIdentity", holder, "leaseDurationSeconds",
                      LEASE_DURATION_MS / 1000, "renewTime", micro_time(wall_ms)));
    return lease;
}

void election_fini(struct election *election)
{
    json_decref(election->lease);
}

const char *election_holder(const struct election *election)
{
    const char *holder = obj_str(election->lease, "spec.holderIdentity");
    return text_empty(holder) ? NULL : holder;
}

static bool holds(const struct election *election)
{
    return text_eq(election_holder(election), election->identity);
}

/* Whoever held a Lease that was deleted does not know yet, so it still has its time. */
void election_observe(struct election *election, const json_t *lease, int64_t now_ms)
{
    election->exists = lease != NULL;
    if (!lease || text_eq(obj_resource_version(lease), obj_resource_version(election->lease)))
        return;
    json_decref(election->lease);
    election->lease = json_deep_copy(lease);
    election->changed_ms = now_ms;
    if (!holds(election))
        election->leads_until_ms = 0;
}

json_t *election_bid(const struct election *election, int64_t now_ms, int64_t wall_ms)
{
    const json_t *old = election->lease;
    bool renewal = holds(election);
    if (!renewal && election_holder(election) && now_ms < election->changed_ms + LEASE_DURATION_MS)
        return NULL;
    json_t *lease = lease_new(election->ns, election->name, election->identity, wall_ms);
    if (election->exists)
        obj_set(lease, "metadata", json_deep_copy(obj_get(old, "metadata")));
    obj_set(lease, "spec.acquireTime",
            renewal ? json_incref(obj_get(old, "spec.acquireTime")) : micro_time(wall_ms));
    obj_set(lease, "spec.leaseTransitions",
            json_integer(obj_int(old, "spec.leaseTransitions", 0) + (old && !renewal)));
    return lease;
}

void election_win(struct election *election, const json_t *lease, int64_t sent_ms)
{
    election_observe(election, lease, sent_ms);
    election->leads_until_ms = sent_ms + LEASE_DEADLINE_MS;
}

json_t *election_resign(struct election *election)
{
    election->leads_until_ms = 0;
    if (!election->exists || !holds(election))
        return NULL;
    json_t *lease = json_deep_copy(election->lease);
    obj_set(lease, "spec.holderIdentity", NULL);
    return lease;
}
