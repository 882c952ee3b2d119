/* The parts:
 *
 *   key        the shared key, from its Secret
 *   rounds     the thread: calls to the others, through call, and to the API server, through leases
 *   exchange   reports, to and from the roster and the gateway
 *   roster     members, and who holds which shard; pure
 *   ledger     the others' demand; pure */
#include "kube/peers/peers.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "cluster/watch.h"
#include "http/tls.h"
#include "kube/peers/call.h"
#include "kube/peers/exchange.h"
#include "kube/peers/key.h"
#include "kube/peers/rounds.h"

struct peer_route {
    struct peer_route *next;
    const char *prefix;
    void (*serve)(void *arg, struct http_stream *stream, bool end);
    void *arg;
};

static void on_news(uv_async_t *handle)
{
    struct peers *peers = container_of(handle, struct peers, news);
    pthread_mutex_lock(&peers->lock);
    bool running = peers->running, lead = peers->roster.own.leading, ready = peers->ready;
    bool left = peers->left;
    pthread_mutex_unlock(&peers->lock);
    if (running && lead != peers->told_lead)
        peers->hooks.lead(peers->hooks.arg, peers->told_lead = lead);
    if (running && ready != peers->told_ready)
        peers->hooks.ready(peers->hooks.arg, peers->told_ready = ready);
    if (running && left && peers->on_left)
        take(peers->on_left)(peers->left_arg);
}

static void on_revision(void *arg, const struct cluster_change *change)
{
    struct peers *peers = arg;
    if (change->after)
        return;
    scoped(free_drop) char *key = xasprintf("%s/%s", change->ns, change->name);
    PEERS_LOCK(peers);
    ledger_forget_revision(&peers->ledger, key);
}

struct peers *peers_new(struct cluster *cluster, const char *name, const union address *address,
                        struct err *err)
{
    struct tls_context *tls = tls_shared_key_new(err);
    if (!tls)
        return NULL;
    struct peers *peers = xmalloc(sizeof *peers);
    *peers = (struct peers){
        .name = xstrdup(name),
        .address = *address,
        .tls = tls,
        .key = peer_key_new(cluster, tls),
        .revisions = cluster_subscribe(cluster, KIND_REVISION, on_revision, peers),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .leftovers = json_object(),
    };
    peers->roster =
        (struct roster){.name = peers->name, .rank = ROSTER_SERVING, .own.boot = clock_wall_ns()};
    roster_owners(&peers->roster, peers->owners);
    uv_async_init(cluster_loop(cluster), &peers->news, on_news);
    return peers;
}

struct start {
    struct peers *peers;
    const struct remote_access *access;
    struct err *err;
    uv_sem_t done;
};

static void start_rounds(void *arg)
{
    struct start *start = arg;
    struct peers *peers = start->peers;
    struct rounds *rounds = rounds_new(peers, start->access, start->err);
    PEERS_LOCK(peers);
    peers->rounds = rounds;
    peers->running = rounds != NULL;
    uv_sem_post(&start->done);
}

static void stop_rounds(void *arg)
{
    struct peers *peers = arg;
    peers->roster.leader = NULL;
    rounds_free(peers->rounds);
}

bool peers_start(struct peers *peers, const struct remote_access *access,
                 const struct peers_hooks *hooks, struct err *err)
{
    peers->hooks = *hooks;
    if (!loop_thread_start(&peers->thread, "peers", err))
        return false;
    struct start start = {.peers = peers, .access = access, .err = err};
    uv_sem_init(&start.done, 0);
    mailbox_post(peers->thread.mailbox, start_rounds, &start);
    uv_sem_wait(&start.done);
    uv_sem_destroy(&start.done);
    if (!peers->rounds)
        loop_thread_join(&peers->thread, stop_rounds, peers);
    return peers->rounds;
}

static void step_down(struct peers *peers, enum roster_rank rank)
{
    PEERS_LOCK(peers);
    peers->roster.rank = rank;
    peers->roster.own.leading = false;
    rounds_wake(peers->rounds);
}

void peers_yield(struct peers *peers)
{
    step_down(peers, ROSTER_LEAVING);
}

void peers_leave(struct peers *peers, void (*done)(void *arg), void *arg)
{
    peers->on_left = done;
    peers->left_arg = arg;
    step_down(peers, ROSTER_ABSENT);
}

void peers_stop(struct peers *peers)
{
    PEERS_LOCK(peers);
    peers->running = false;
}

static void on_closed(uv_handle_t *handle)
{
    free(container_of(handle, struct peers, news));
}

void peers_free(struct peers *peers)
{
    if (!peers)
        return;
    if (peers->rounds)
        loop_thread_join(&peers->thread, stop_rounds, peers);
    for (struct peer_route *route; (route = peers->routes); free(route))
        peers->routes = route->next;
    cluster_unsubscribe(peers->revisions);
    peer_key_free(peers->key);
    tls_context_free(peers->tls);
    roster_fini(&peers->roster);
    ledger_fini(&peers->ledger);
    json_decref(peers->leftovers);
    json_decref(peers->reserved);
    free(peers->name);
    uv_close((uv_handle_t *)&peers->news, on_closed);
}

void peers_serve(struct peers *peers, const char *prefix,
                 void (*serve)(void *arg, struct http_stream *stream, bool end), void *arg)
{
    struct peer_route *route = xmalloc(sizeof *route);
    *route = (struct peer_route){peers->routes, prefix, serve, arg};
    peers->routes = route;
}

struct tls_context *peers_tls(const struct peers *peers)
{
    return peers->tls;
}

static int answer_report(struct peers *peers, const json_t *message, struct buf *out)
{
    PEERS_LOCK(peers);
    const char *name;
    struct roster_report report;
    if (!peers->running)
        return 503;
    if (!exchange_read(peers, message, &name, &report))
        return 400;
    exchange_settle(peers);
    rounds_wake(peers->rounds);
    json_auto_t *answer = exchange_write(peers);
    obj_write(out, answer);
    return 200;
}

static void on_report(void *peers, struct http_stream *stream, const struct http_body *body)
{
    scoped(err_fini) struct err err = {0};
    scoped(buf_fini) struct buf answer = {0};
    json_auto_t *message = body->result == HTTP_COLLECTED ? obj_parse(body->data, &err) : NULL;
    int status = message ? answer_report(peers, message, &answer) : 400;
    http_stream_respond(stream, status, NULL, (struct http_fields){0}, buf_slice(&answer));
}

void peers_accept(struct peers *peers, struct http_stream *stream, bool end)
{
    struct slice target = http_stream_head(stream)->target;
    const struct peer_route *route = peers->routes;
    while (route && !slice_has_prefix(target, slice_of(route->prefix)))
        route = route->next;
    if (route)
        route->serve(route->arg, stream, end);
    else if (slice_eq(target, SLICE(PEERS_REPORT_PATH)))
        http_stream_collect(stream, PEER_BODY_MAX, on_report, peers);
    else
        http_stream_respond(stream, 404, NULL, (struct http_fields){0}, SLICE(""));
}

json_t *peers_list(struct peers *peers)
{
    PEERS_LOCK(peers);
    json_t *list = json_array();
    map_foreach(entry, &peers->roster.members) {
        const struct roster_member *member = entry->value;
        if (!member->gone)
            json_array_append_new(list, json_pack("{s:s, s:s, s:b, s:b, s:b}", "name", member->name,
                                                  "address", address_format(&member->address).text,
                                                  "leading", member->report.leading, "reachable",
                                                  member->reached_ms && !member->failing, "staying",
                                                  member->report.rank == ROSTER_SERVING));
    }
    return list;
}

/* The gateway may call this from within a hook, so it takes no lock. Before the start there is no
 * leader to tell. */
void peers_hurry(struct peers *peers)
{
    struct rounds *rounds = peers->rounds;
    if (rounds && !atomic_exchange(&peers->hurried, true))
        rounds_wake(rounds);
}

struct ledger_demand peers_demand(struct peers *peers, const char *ns, const char *revision)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, revision);
    PEERS_LOCK(peers);
    return ledger_read(&peers->ledger, key, clock_mono_ms());
}

uint32_t peers_pod_load(struct peers *peers, const char *ns, const char *revision, const char *pod)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, revision);
    PEERS_LOCK(peers);
    int64_t now_ms = clock_mono_ms();
    uint32_t load = ledger_pod_load(&peers->ledger, key, pod, now_ms);
    map_foreach(entry, &peers->roster.members) {
        const struct roster_member *member = entry->value;
        load += !member->gone && !ledger_has_since(&peers->ledger, member->name,
                                                   now_ms - ROUNDS_IDLE_MS - ROUNDS_IDLE_MS / 2);
    }
    return load;
}
