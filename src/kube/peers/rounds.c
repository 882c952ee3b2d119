#include "kube/peers/rounds.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/peers/call.h"
#include "kube/peers/exchange.h"
#include "kube/peers/leases.h"

enum {
    BUSY_MS = 250,     /* between reports while there is demand */
    HAND_OVER_MS = 25, /* and while others wait for slots that are taken here */
    HURRIED_MS = 5,    /* the least */
    CALL_TIMEOUT_MS = 3000,
};

/* The calls to one replica. */
struct line {
    struct rounds *rounds;
    const char *name;
    union address address;
    struct peer_client *client;
    bool busy, hurried;
    bool had_demand; /* the last call carried it, so it went to the leader */
    uint64_t changes;
    int64_t sent_ms, due_ms;
};

struct rounds {
    struct peers *peers;
    uv_async_t *wake;
    struct delay *beat;
    struct leases *leases;
    struct map lines;
    char *leader;
    int64_t demand_taken_ms;
    enum roster_rank rank; /* as `leases` knows it */
    bool leaderless;
};

static void line_free(void *arg)
{
    struct line *line = arg;
    peer_client_free(line->client);
    free(line);
}

static void on_answer(void *arg, const json_t *answer, const char *error)
{
    struct line *line = arg;
    struct peers *peers = line->rounds->peers;
    line->busy = false;
    rounds_wake(line->rounds);
    PEERS_LOCK(peers);
    struct roster_member *member = map_get(&peers->roster.members, line->name);
    if (!peers->running || !member)
        return;
    const char *name;
    struct roster_report report;
    bool good = answer && exchange_read(peers, answer, &name, &report) && text_eq(name, line->name);
    if (!good && !member->failing)
        log_warn("peers", "cannot reach %s at %s: %s", line->name,
                 address_format(&line->address).text, error ?: "the answer is not its report");
    else if (good && (member->failing || !member->reached_ms))
        log_info("peers", "reached %s at %s", line->name, address_format(&line->address).text);
    roster_answer(member, good ? &report : NULL);
    exchange_settle(peers);
}

/* What has grown while no leader listened would look like a burst. */
static json_t *take_demand(struct rounds *rounds, int64_t now_ms)
{
    const struct peers_hooks *hooks = &rounds->peers->hooks;
    if (now_ms - rounds->demand_taken_ms > LEDGER_FRESH_MS)
        json_decref(hooks->take_demand(hooks->arg));
    rounds->demand_taken_ms = now_ms;
    return hooks->take_demand(hooks->arg);
}

static void send_report(struct line *line, struct roster_member *member, int64_t now_ms)
{
    struct peers *peers = line->rounds->peers;
    json_auto_t *message = exchange_write(peers);
    if (member->report.leading && !member->failing)
        obj_set(message, "demand", take_demand(line->rounds, now_ms));
    roster_ask(&peers->roster, member, now_ms);
    peer_client_call(line->client, PEERS_REPORT_PATH, message, CALL_TIMEOUT_MS, on_answer, line);
    line->busy = true;
    line->hurried = false;
    line->had_demand = obj_get(message, "demand");
    line->changes = peers->changes;
    line->sent_ms = now_ms;
    line->due_ms = now_ms + (json_object_size(obj_get(message, "leftovers")) ? HAND_OVER_MS
                             : json_object_size(obj_get(message, "demand"))  ? BUSY_MS
                                                                             : ROUNDS_IDLE_MS);
}

static int64_t due_ms(const struct line *line, const struct roster_member *member)
{
    if (member->failing)
        return line->sent_ms + BUSY_MS;
    const struct peers *peers = line->rounds->peers;
    bool may_clear = peers->roster.own.claims & ~member->cleared & ~member->report.claims;
    bool urgent = line->changes != peers->changes || may_clear ||
                  (member->report.leading && (line->hurried || !line->had_demand));
    return urgent ? line->sent_ms + HURRIED_MS : line->due_ms;
}

static void match_lines(struct rounds *rounds)
{
    struct peers *peers = rounds->peers;
    map_foreach(entry, &rounds->lines) {
        const struct line *line = entry->value;
        const struct roster_member *member = map_get(&peers->roster.members, line->name);
        if (!member || member->gone || !address_eq(&member->address, &line->address)) {
            peers->hooks.lose_owner(peers->hooks.arg, &line->address);
            line_free(map_remove(&rounds->lines, entry->key));
        }
    }
    map_foreach(entry, &peers->roster.members) {
        const struct roster_member *member = entry->value;
        if (member->gone || map_get(&rounds->lines, member->name))
            continue;
        struct line *line = xcalloc(1, sizeof *line);
        line->rounds = rounds;
        line->name = map_put(&rounds->lines, member->name, line);
        line->address = member->address;
        line->client = peer_client_new(&peers->thread.loop, peers->tls, &member->address);
    }
}

static void hurry_leases_if_needed(struct rounds *rounds)
{
    const struct roster *roster = &rounds->peers->roster;
    bool leaderless = !roster->own.leading;
    map_foreach(entry, &roster->members) {
        const struct roster_member *member = entry->value;
        leaderless &= !member->report.leading || member->failing;
    }
    if (roster->rank != rounds->rank || (leaderless && !rounds->leaderless))
        leases_hurry(rounds->leases);
    rounds->rank = roster->rank;
    rounds->leaderless = leaderless;
}

static void on_beat(void *arg)
{
    struct rounds *rounds = arg;
    struct peers *peers = rounds->peers;
    PEERS_LOCK(peers);
    if (!peers->running)
        return;
    exchange_settle(peers);
    match_lines(rounds);
    hurry_leases_if_needed(rounds);
    bool hurried = atomic_exchange(&peers->hurried, false);
    int64_t now_ms = clock_mono_ms(), next_ms = now_ms + ROUNDS_IDLE_MS;
    map_foreach(entry, &rounds->lines) {
        struct line *line = entry->value;
        struct roster_member *member = map_get(&peers->roster.members, line->name);
        line->hurried |= hurried;
        if (!line->busy && due_ms(line, member) <= now_ms)
            send_report(line, member, now_ms);
        else if (!line->busy)
            next_ms = MIN(next_ms, due_ms(line, member));
    }
    delay_start(rounds->beat, next_ms - now_ms);
}

static void on_wake(uv_async_t *handle)
{
    on_beat(handle->data);
}

void rounds_wake(struct rounds *rounds)
{
    uv_async_send(rounds->wake);
}

static struct leases_wish on_wish(void *arg)
{
    const struct rounds *rounds = arg;
    struct peers *peers = rounds->peers;
    PEERS_LOCK(peers);
    if (!peers->running)
        return (struct leases_wish){.member = true};
    exchange_settle(peers);
    json_auto_t *leftovers = peers->hooks.read_leftovers(peers->hooks.arg);
    return (struct leases_wish){
        .member = roster_keep_lease(&peers->roster, json_object_size(leftovers) > 0 &&
                                                        peers->roster.rank != ROSTER_ABSENT),
        .candidate = peers->roster.rank == ROSTER_SERVING,
        .eager = rounds->leaderless,
    };
}

static const struct roster_lease *on_listed(void *arg, const struct roster_lease *leases,
                                            size_t count, int64_t renewed_ms, int64_t asked_ms)
{
    struct peers *peers = ((struct rounds *)arg)->peers;
    PEERS_LOCK(peers);
    if (!peers->running)
        return NULL;
    roster_list(&peers->roster, leases, count, renewed_ms, asked_ms, clock_mono_ms());
    exchange_settle(peers);
    for (size_t i = 0; i < count; i++) {
        const struct roster_member *member = map_get(&peers->roster.members, leases[i].name);
        if (member && member->gone)
            return &leases[i];
    }
    return NULL;
}

static void on_changed(void *arg, struct leases_wish wish)
{
    struct rounds *rounds = arg;
    struct peers *peers = rounds->peers;
    PEERS_LOCK(peers);
    free(rounds->leader);
    peers->roster.leader = rounds->leader = leases_leader(rounds->leases);
    peers->roster.own.leading =
        peers->roster.rank == ROSTER_SERVING && leases_leads(rounds->leases);
    if (peers->roster.rank == ROSTER_ABSENT && !wish.candidate && !wish.member) {
        peers->left = true;
        uv_async_send(&peers->news);
    }
    rounds_wake(rounds);
}

struct rounds *rounds_new(struct peers *peers, const struct remote_access *access, struct err *err)
{
    uv_loop_t *loop = &peers->thread.loop;
    scoped(free_drop) struct rounds *rounds = xmalloc(sizeof *rounds);
    *rounds = (struct rounds){.peers = peers, .rank = ROSTER_SERVING, .leaderless = true};
    const struct leases_hooks hooks = {on_wish, on_listed, on_changed, rounds};
    rounds->leases = leases_new(loop, access, peers->name, &peers->address, &hooks, err);
    if (!rounds->leases)
        return NULL;
    rounds->beat = delay_new(loop, on_beat, rounds);
    rounds->wake = xmalloc(sizeof *rounds->wake);
    uv_async_init(loop, rounds->wake, on_wake);
    rounds->wake->data = rounds;
    return take(rounds);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

void rounds_free(struct rounds *rounds)
{
    if (!rounds)
        return;
    map_clear(&rounds->lines, line_free);
    leases_free(rounds->leases);
    delay_free(rounds->beat);
    uv_close((uv_handle_t *)rounds->wake, on_closed);
    free(rounds->leader);
    free(rounds);
}
