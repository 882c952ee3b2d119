/* peers.c: joins this replica's gateway and autoscaler to those of the others. */
#include "kube/peers/peers.h"

#include "cli/kubernetes/table.h"
#include "gateway/replicas.h"

static void accept_call(void *peers, struct http_stream *stream, bool end)
{
    peers_accept(peers, stream, end);
}

static void on_left(void *k)
{
    kubernetes_drained(k);
}

static void *start_peers(struct kubernetes *k, struct err *err)
{
    union address address;
    if (!address_from_ip(k->pod_ip, address_port(&k->options->peers.address), &address)) {
        err_set(err, ERR_INVALID, "POD_IP is \"%s\", which is no IP address", k->pod_ip);
        return NULL;
    }
    k->peers = peers_new(k->cluster, k->pod_name, &address, err);
    if (k->peers)
        k->gateway_options.peers =
            (struct gateway_peers){peers_tls(k->peers), accept_call, k->peers};
    return k->peers;
}

static void drain_peers(struct kubernetes *k, void *peers)
{
    peers_leave(peers, on_left, k);
}

static void stop_peers(struct kubernetes *k, void *peers)
{
    k->peers = NULL;
    peers_free(peers);
}

const struct part peers_part = {PART_REPLICA, PART_BOTH, start_peers, drain_peers, stop_peers};

static void on_lead(void *arg, bool lead)
{
    struct kubernetes *k = arg;
    kubernetes_lead(k, lead);
    gateway_set_leading(k->gateway, k->leading);
}

static void on_ready(void *k, bool ready)
{
    (ready ? kubernetes_release_ready : kubernetes_hold_ready)(k);
}

static struct gateway *gateway_of(void *arg)
{
    const struct kubernetes *k = arg;
    return k->gateway;
}

static void set_owners(void *k, const struct shard_owner owners[SHARD_COUNT])
{
    gateway_set_owners(gateway_of(k), owners);
}

static void lose_owner(void *k, const union address *owner)
{
    gateway_lose_owner(gateway_of(k), owner);
}

static json_t *read_leftovers(void *k)
{
    return gateway_read_leftovers(gateway_of(k));
}

static void set_leftovers(void *k, const json_t *leftovers)
{
    gateway_set_leftovers(gateway_of(k), leftovers);
}

static json_t *take_demand(void *k)
{
    return gateway_take_demand(gateway_of(k));
}

static void on_waiting(void *k, const char *ns, const char *revision)
{
    kubernetes_poke(k, ns, revision);
}

static void *start_election(struct kubernetes *k, struct err *err)
{
    const struct peers_hooks hooks = {
        .lead = on_lead,
        .ready = on_ready,
        .set_owners = set_owners,
        .lose_owner = lose_owner,
        .read_leftovers = read_leftovers,
        .set_leftovers = set_leftovers,
        .take_demand = take_demand,
        .waiting = on_waiting,
        .arg = k,
    };
    gateway_set_leading(k->gateway, false);
    kubernetes_hold_ready(k);
    return peers_start(k->peers, &k->access, &hooks, err) ? k->peers : NULL;
}

static void drain_election(struct kubernetes *k, void *peers)
{
    gateway_set_leading(k->gateway, false);
    peers_yield(peers);
    kubernetes_drained(k);
}

static void stop_election(struct kubernetes *k, void *peers)
{
    (void)k;
    peers_stop(peers);
}

const struct part election_part = {PART_REPLICA, PART_BOTH, start_election, drain_election,
                                   stop_election};
