#include "unit.h"

#include "cluster/lease.h"

#define WALL_MS INT64_C(1700000000123)

static struct {
    struct election a, b;
    json_t *stored;
    int version;
} t;

static int setup(void **state)
{
    memset(&t, 0, sizeof t);
    t.a = (struct election){"ns", "knap", "a"};
    t.b = (struct election){"ns", "knap", "b"};
    return 0;
}

static int teardown(void **state)
{
    election_fini(&t.a);
    election_fini(&t.b);
    json_decref(t.stored);
    return 0;
}

/* Takes the Lease, and refuses it as the API server would. */
static bool store(json_t *lease)
{
    const char *version = "metadata.resourceVersion";
    if (!lease || !obj_equal(obj_get(lease, version), obj_get(t.stored, version))) {
        json_decref(lease);
        return false;
    }
    obj_set(lease, version, json_sprintf("%d", ++t.version));
    json_decref(t.stored);
    t.stored = lease;
    return true;
}

static bool try_at(struct election *election, int64_t now_ms)
{
    election_observe(election, t.stored, now_ms);
    if (store(election_bid(election, now_ms, WALL_MS)))
        election_win(election, t.stored, now_ms);
    return election_leads(election, now_ms);
}

static void test_the_holder_stops_before_another_starts(void **state)
{
    assert_true(try_at(&t.a, 1000));
    assert_false(try_at(&t.b, 1000));
    assert_true(try_at(&t.a, 3000));
    assert_false(try_at(&t.b, 3000));
    assert_true(election_leads(&t.a, 3000 + LEASE_DEADLINE_MS - 1));
    assert_false(election_leads(&t.a, 3000 + LEASE_DEADLINE_MS));
    assert_false(try_at(&t.b, 3000 + LEASE_DURATION_MS - 1));
    assert_true(try_at(&t.b, 3000 + LEASE_DURATION_MS));
    assert_false(try_at(&t.a, 3000 + LEASE_DURATION_MS));
    unit_assert_json(obj_get(t.stored, "spec"),
                     "{holderIdentity: b, leaseDurationSeconds: 10, leaseTransitions: 1,"
                     " acquireTime: '2023-11-14T22:13:20.123000Z',"
                     " renewTime: '2023-11-14T22:13:20.123000Z'}");
}

static void test_a_late_renewal_beats_a_bid(void **state)
{
    try_at(&t.a, 1000);
    try_at(&t.b, 1000);
    json_t *bid = election_bid(&t.b, 60000, WALL_MS);
    assert_non_null(bid);
    assert_true(try_at(&t.a, 60000));
    assert_false(store(bid));
}

static void test_resigning_hands_over_at_once(void **state)
{
    try_at(&t.a, 1000);
    try_at(&t.b, 1000);
    assert_null(election_resign(&t.b));
    assert_true(store(election_resign(&t.a)));
    assert_false(election_leads(&t.a, 1000));
    assert_true(try_at(&t.b, 1001));
}

static void test_a_deleted_lease_stays_with_its_holder(void **state)
{
    try_at(&t.a, 1000);
    try_at(&t.b, 1000);
    json_decref(take(t.stored));
    assert_false(try_at(&t.b, 2000));
    assert_true(try_at(&t.a, 3000));
    assert_string_equal(obj_str(t.stored, "spec.holderIdentity"), "a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_the_holder_stops_before_another_starts, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(test_a_late_renewal_beats_a_bid, setup, teardown),
        cmocka_unit_test_setup_teardown(test_resigning_hands_over_at_once, setup, teardown),
        cmocka_unit_test_setup_teardown(test_a_deleted_lease_stays_with_its_holder, setup,
                                        teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
