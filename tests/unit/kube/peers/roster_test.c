/* Replicas in a stepped world, with an API server and messages that take time and can be lost.
 * After every step no shard may have two holders. */
#include "unit.h"

#include <stdio.h>

#include "cluster/lease.h"
#include "kube/peers/roster.h"

enum {
    NODES = 4,
    STEP_MS = 100,
    TIMEOUT_MS = 3000,
};

static const char *const names[NODES] = {"knap-0", "knap-1", "knap-2", "knap-3"};

struct call {
    enum {
        IDLE,
        ASKING,
        ANSWERING,
        LOST
    } state;
    struct roster_report report;
    int64_t sent_ms;
};

struct node {
    struct roster roster;
    bool up, has_api;
    char version[16]; /* of its Lease; empty if it has none */
    struct call calls[NODES];
    bool cut[NODES]; /* what it sends there is lost */
};

static struct {
    struct node nodes[NODES];
    int64_t now_ms;
    int version;
    unsigned seed;
} t;

static bool one_in(int count)
{
    return rand_r(&t.seed) % count == 0;
}

static union address address_of(int i)
{
    union address address;
    address_from_ip("10.0.0.1", 1 + i, &address);
    return address;
}

static void kill_node(int i)
{
    roster_fini(&t.nodes[i].roster);
    t.nodes[i].roster = (struct roster){0};
    memset(t.nodes[i].calls, 0, sizeof t.nodes[i].calls);
    t.nodes[i].up = false;
}

static void start(int i)
{
    kill_node(i);
    t.nodes[i].roster = (struct roster){names[i], .rank = ROSTER_SERVING, .own.boot = t.now_ms};
    t.nodes[i].up = t.nodes[i].has_api = true;
}

static void visit_api(struct node *node)
{
    bool keep = roster_keep_lease(&node->roster, false);
    *node->version = 0;
    if (keep)
        snprintf(node->version, sizeof node->version, "%d", ++t.version);
    struct roster_lease leases[NODES];
    size_t count = 0;
    for (int i = 0; i < NODES; i++)
        if (*t.nodes[i].version)
            leases[count++] = (struct roster_lease){names[i], t.nodes[i].version, address_of(i)};
    roster_list(&node->roster, leases, count, keep ? t.now_ms : 0, t.now_ms, t.now_ms);
}

static void step_call(int from, int to)
{
    struct node *caller = &t.nodes[from], *callee = &t.nodes[to];
    struct call *call = &caller->calls[to];
    struct roster_member *member = map_get(&caller->roster.members, names[to]);
    const union address here = address_of(from), there = address_of(to);
    if (!member || member->gone) {
        call->state = IDLE;
    } else if (call->state == IDLE) {
        *call = (struct call){ASKING, roster_tell(&caller->roster), t.now_ms};
        roster_ask(&caller->roster, member, t.now_ms);
    } else if (t.now_ms >= call->sent_ms + TIMEOUT_MS) {
        roster_answer(member, NULL);
        call->state = IDLE;
    } else if (call->state == ASKING && callee->up && !caller->cut[to]) {
        roster_hear(&callee->roster, names[from], &here, &call->report, t.now_ms);
        roster_step(&callee->roster, t.now_ms);
        *call = (struct call){ANSWERING, roster_tell(&callee->roster), call->sent_ms};
    } else if (call->state == ANSWERING && !callee->cut[from]) {
        roster_hear(&caller->roster, names[to], &there, &call->report, t.now_ms);
        roster_answer(member, &call->report);
        call->state = IDLE;
    } else {
        call->state = LOST;
    }
    roster_step(&caller->roster, t.now_ms);
}

static uint64_t holds(int i)
{
    return t.nodes[i].roster.own.holds;
}

static uint64_t all_held(void)
{
    uint64_t held = 0;
    for (int i = 0; i < NODES; i++) {
        if (held & holds(i))
            fail_msg("%s holds another's shard at %lld ms", names[i], (long long)t.now_ms);
        held |= holds(i);
    }
    return held;
}

static void run_for(int64_t ms)
{
    for (int64_t end_ms = t.now_ms + ms; t.now_ms < end_ms;) {
        t.now_ms += STEP_MS;
        for (int i = 0; i < NODES; i++)
            roster_step(&t.nodes[i].roster, t.now_ms);
        for (int i = 0; i < NODES; i++) {
            struct node *node = &t.nodes[i];
            if (node->up && node->has_api && (t.now_ms + i * 300) % LEASE_RENEW_MS == 0)
                visit_api(node);
            roster_step(&node->roster, t.now_ms);
            for (int to = 0; node->up && to < NODES; to++)
                if (to != i && !one_in(4))
                    step_call(i, to);
            all_held();
        }
    }
}

static void set_cut(int a, int b, bool cut)
{
    t.nodes[a].cut[b] = t.nodes[b].cut[a] = cut;
}

static void assert_shared_by(int count)
{
    assert_int_equal(all_held(), UINT64_MAX);
    for (int i = 0; i < count; i++) {
        assert_true(__builtin_popcountll(holds(i)) >= SHARD_COUNT / count / 2);
        struct shard_owner owners[SHARD_COUNT];
        roster_owners(&t.nodes[i].roster, owners);
        for (size_t shard = 0; shard < SHARD_COUNT; shard++) {
            int owner =
                owners[shard].state == SHARD_HERE ? i : address_port(&owners[shard].address) - 1;
            assert_true(owner >= 0 && holds(owner) >> shard & 1);
        }
    }
}

static int setup(void **state)
{
    memset(&t, 0, sizeof t);
    t.now_ms = 1000;
    start(0);
    start(1);
    t.nodes[0].roster.leader = t.nodes[1].roster.leader = names[0];
    run_for(6000);
    assert_shared_by(2);
    return 0;
}

static int teardown(void **state)
{
    for (int i = 0; i < NODES; i++)
        kill_node(i);
    return 0;
}

static void test_a_newcomer_moves_only_its_own_share(void **state)
{
    uint64_t first = holds(0), second = holds(1);
    start(2);
    run_for(6000);
    assert_shared_by(3);
    assert_int_equal(holds(0) & ~first, 0);
    assert_int_equal(holds(1) & ~second, 0);
}

static void test_one_that_leaves_hands_over_unless_it_is_the_last(void **state)
{
    t.nodes[0].roster.rank = ROSTER_LEAVING;
    run_for(2000);
    assert_int_equal(holds(1), UINT64_MAX);
    t.nodes[0].roster.rank = ROSTER_ABSENT;
    t.nodes[1].roster.rank = ROSTER_LEAVING;
    run_for(2000);
    assert_int_equal(holds(1), UINT64_MAX);
}

static void test_a_death_leaves_the_other_its_own_shards_meanwhile(void **state)
{
    uint64_t own = holds(1);
    kill_node(0);
    for (int i = 0; i < LEASE_DURATION_MS / STEP_MS - 1; i++) {
        run_for(STEP_MS);
        assert_int_equal(holds(1), own);
    }
    run_for(2 * LEASE_RENEW_MS + STEP_MS);
    assert_int_equal(holds(1), UINT64_MAX);
}

static void test_a_restart_needs_no_timeout(void **state)
{
    start(0);
    run_for(LEASE_RENEW_MS + 2000);
    assert_shared_by(2);
}

static void test_nothing_changes_without_the_api_server(void **state)
{
    t.nodes[0].has_api = t.nodes[1].has_api = false;
    for (int i = 0; i < 600; i++) {
        run_for(STEP_MS);
        assert_shared_by(2);
    }
}

static void test_a_partition_gives_all_to_the_leader(void **state)
{
    set_cut(0, 1, true);
    run_for(ROSTER_CUT_OFF_MS + 3 * LEASE_RENEW_MS);
    assert_true(t.nodes[1].roster.cut_off);
    assert_int_equal(holds(0), UINT64_MAX);
    set_cut(0, 1, false);
    run_for(10000);
    assert_shared_by(2);
}

static void test_a_replica_cut_off_from_all_lets_go_first(void **state)
{
    set_cut(0, 1, true);
    t.nodes[0].has_api = false;
    run_for(LEASE_DEADLINE_MS);
    assert_int_equal(holds(0), 0);
    run_for(LEASE_DURATION_MS);
    assert_int_equal(holds(1), UINT64_MAX);
    set_cut(0, 1, false);
    t.nodes[0].has_api = true;
    run_for(10000);
    assert_shared_by(2);
}

static void test_two_followers_apart_keep_what_they_have(void **state)
{
    start(2);
    t.nodes[2].roster.leader = names[0];
    run_for(6000);
    set_cut(1, 2, true);
    run_for(60000);
    assert_shared_by(3);
}

/* A replica that loses the API server cannot learn of newcomers, and one that has counted another
 * as gone no longer expects its answers. So here it loses the API server only while it knows all,
 * as docs/high-availability.md says. */
static bool knows_all(int i)
{
    for (int other = 0; other < NODES; other++) {
        const struct roster_member *member = map_get(&t.nodes[i].roster.members, names[other]);
        if (other != i && (!member || member->gone))
            return false;
    }
    return true;
}

static void test_no_mix_of_faults_gives_two_holders(void **state)
{
    for (int round = 0; round < 3000; round++) {
        int a = rand_r(&t.seed) % NODES, b = rand_r(&t.seed) % NODES;
        if (one_in(8))
            kill_node(a);
        else if (!t.nodes[a].up || one_in(10))
            start(a);
        else if (one_in(3))
            t.nodes[a].has_api = !knows_all(a) || one_in(2);
        else if (one_in(5))
            t.nodes[a].roster.leader = names[b];
        else if (one_in(10))
            t.nodes[a].roster.rank = ROSTER_LEAVING;
        else
            t.nodes[a].cut[b] = one_in(4);
        run_for((int64_t)STEP_MS * (1 + rand_r(&t.seed) % 50));
    }
    for (int i = 0; i < NODES; i++) {
        if (!t.nodes[i].up)
            start(i);
        t.nodes[i].has_api = true;
        t.nodes[i].roster.rank = ROSTER_SERVING;
        memset(t.nodes[i].cut, 0, sizeof t.nodes[i].cut);
    }
    run_for(15000);
    assert_shared_by(NODES);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_newcomer_moves_only_its_own_share),
        TEST(test_one_that_leaves_hands_over_unless_it_is_the_last),
        TEST(test_a_death_leaves_the_other_its_own_shards_meanwhile),
        TEST(test_a_restart_needs_no_timeout),
        TEST(test_nothing_changes_without_the_api_server),
        TEST(test_a_partition_gives_all_to_the_leader),
        TEST(test_a_replica_cut_off_from_all_lets_go_first),
        TEST(test_two_followers_apart_keep_what_they_have),
        TEST(test_no_mix_of_faults_gives_two_holders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
