#include "unit.h"

#include <math.h>

#include "api/keys.h"
#include "autoscale/simulation.h"

#define S INT64_C(1000000)

/* `settings` are annotations without their prefix. A pod starts in 10 s. */
static struct simulation_result replay(const char *settings, int64_t concurrency,
                                       const struct simulated_request *requests, size_t count)
{
    json_auto_t *values = unit_yaml(settings), *annotations = json_object();
    obj_each_key(key, values) {
        scoped(free_drop) char *name = xasprintf(PREFIX_AUTOSCALING "%s", key);
        json_object_set(annotations, name, json_object_get(values, key));
    }
    scoped(config_fini) struct config config = {0};
    config_init(&config);
    struct simulation_setting setting = {.container_concurrency = concurrency,
                                         .progress_deadline_ms = 600000,
                                         .timeout_us = 300 * S,
                                         .start_us = 10 * S};
    assert_true(scaling_parse(&config, annotations, concurrency, &setting.scaling, NULL));
    return simulation_run(&setting, requests, count);
}

/* Thirteen requests of a second, five minutes apart. A pod that goes lives for its start, the
 * request, the window and the retention, and up to a decision's two seconds more. */
static void test_idle_time_trades_cold_starts_for_pod_time(void **state)
{
    struct simulated_request requests[13];
    for (size_t i = 0; i < countof(requests); i++)
        requests[i] = (struct simulated_request){1000 * S + (int64_t)i * 300 * S, S};
    static const struct {
        const char *settings;
        uint64_t cold_starts;
        double pod_seconds, slack;
    } rows[] = {
        {"{}", 13, 12 * 72 + 1, 12 * 2},
        {"{window: 6s}", 13, 12 * 18 + 1, 12 * 2},
        {"{scale-to-zero-pod-retention-period: 2m}", 13, 12 * 192 + 1, 12 * 2},
        {"{scale-to-zero-pod-retention-period: 5m}", 1, 3601, 0},
        {"{window: 6m}", 1, 3601, 0},
        {"{min-scale: '2'}", 0, 2 * 3601, 0},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct simulation_result got = replay(rows[i].settings, 0, requests, countof(requests));
        if (got.cold_starts != rows[i].cold_starts || got.waited != got.cold_starts ||
            got.mean_wait_us != (int64_t)got.cold_starts * 10 * S / 13 ||
            fabs(got.pod_seconds - rows[i].pod_seconds) > rows[i].slack + 1e-6)
            fail_msg("%s: %d cold starts, %d waited, %g pod-seconds", rows[i].settings,
                     (int)got.cold_starts, (int)got.waited, got.pod_seconds);
    }
}

static void test_burst_gets_a_pod_for_each_slot(void **state)
{
    struct simulated_request requests[20];
    for (size_t i = 0; i < countof(requests); i++)
        requests[i] = (struct simulated_request){0, 5 * S};
    struct simulation_result got =
        replay("{target-utilization-percentage: '100'}", 2, requests, countof(requests));
    assert_int_equal(got.cold_starts, 1);
    assert_int_equal(got.peak_pods, 10);
    assert_int_equal(got.longest_wait_us, 10 * S);

    /* Four at a time, so the last four are the fifth round. */
    got = replay("{max-scale: '2'}", 2, requests, countof(requests));
    assert_int_equal(got.peak_pods, 2);
    assert_int_equal(got.longest_wait_us, (10 + 4 * 5) * S);
    assert_int_equal(got.mean_wait_us, (10 + 2 * 5) * S);
    assert_int_equal(got.timed_out, 0);
}

static void test_requests_give_up_at_their_timeout(void **state)
{
    const struct simulated_request requests[] = {{0, 200 * S}, {0, 200 * S}, {0, S}, {0, S}};
    struct simulation_result got = replay("{max-scale: '1'}", 1, requests, countof(requests));
    assert_int_equal(got.timed_out, 2);
    assert_int_equal(got.longest_wait_us, 300 * S);
}

/* Short requests overtake long ones, and each frees its slot at its own time. */
static void test_requests_end_in_order_of_time(void **state)
{
    struct simulated_request requests[16];
    for (size_t i = 0; i < 8; i++) {
        requests[i] = (struct simulated_request){0, (int64_t)(i * 5 % 8 + 1) * S};
        requests[8 + i] = (struct simulated_request){0, 100 * S};
    }
    struct simulation_result got = replay("{min-scale: '1', max-scale: '1'}", 8, requests, 16);
    assert_int_equal(got.waited, 8);
    assert_int_equal(got.mean_wait_us, 36 * S / 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_idle_time_trades_cold_starts_for_pod_time),
        cmocka_unit_test(test_burst_gets_a_pod_for_each_slot),
        cmocka_unit_test(test_requests_give_up_at_their_timeout),
        cmocka_unit_test(test_requests_end_in_order_of_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
