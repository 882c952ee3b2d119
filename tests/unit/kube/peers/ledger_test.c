#include "unit.h"

#include "kube/peers/ledger.h"

static void record(struct ledger *ledger, const char *replica, const char *yaml, int64_t now_ms)
{
    json_auto_t *demand = unit_yaml(yaml);
    ledger_record(ledger, replica, demand, now_ms);
}

static void test_replicas_add_up_until_they_fall_silent(void **state)
{
    scoped(ledger_fini) struct ledger ledger = {0};
    record(&ledger, "a", "{n/r: {requests: 5, open: 3, waiting: 1, pods: {p.1: 2}}}", 1000);
    record(&ledger, "b", "{n/r: {requests: 2, open: 1, pods: {p.1: 1}}, n/s: {open: -4}}", 2000);
    struct ledger_demand sum = ledger_read(&ledger, "n/r", 2000);
    assert_true(sum.requests == 7 && sum.open == 4 && sum.waiting == 1);
    assert_int_equal(ledger_pod_load(&ledger, "n/r", "p.1", 2000), 3);
    assert_int_equal(ledger_read(&ledger, "n/s", 2000).open, 0);
    assert_true(ledger_has_since(&ledger, "b", 1500) && !ledger_has_since(&ledger, "a", 1500));

    struct ledger_demand later = ledger_read(&ledger, "n/r", 1000 + LEDGER_FRESH_MS);
    assert_true(later.requests == 7 && later.open == 1 && later.waiting == 0);
    assert_true(later.request_us >= sum.request_us);

    ledger_forget_replica(&ledger, "b");
    assert_int_equal(ledger_read(&ledger, "n/r", 5000).requests, 7);
    ledger_forget_revision(&ledger, "n/r");
    assert_int_equal(ledger_read(&ledger, "n/r", 5000).requests, 0);
}

static void test_a_steady_load_reads_steady_in_any_phase(void **state)
{
    scoped(ledger_fini) struct ledger ledger = {0};
    record(&ledger, "a", "{n/r: {open: 10}}", 0);
    for (int64_t now_ms = 10; now_ms < 5000; now_ms += 10) {
        if (now_ms % 270 == 0)
            record(&ledger, "a", "{n/r: {open: 10, requestUs: 2700000}}", now_ms);
        assert_int_equal(ledger_read(&ledger, "n/r", now_ms).request_us, 10 * now_ms * 1000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replicas_add_up_until_they_fall_silent),
        cmocka_unit_test(test_a_steady_load_reads_steady_in_any_phase),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
