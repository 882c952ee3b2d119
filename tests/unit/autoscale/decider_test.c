#include "unit.h"

#include "autoscale/decider.h"
#include "autoscale/window.h"

/* Upstream's defaults, for a pod that takes `total`. */
static struct scaling settings(double total)
{
    return (struct scaling){
        .total = total,
        .target = total * 0.7,
        .target_burst_capacity = 211,
        .activator_capacity = 100,
        .panic_window_percentage = 10,
        .panic_threshold_percentage = 200,
        .max_scale_up_rate = 1000,
        .max_scale_down_rate = 2,
        .stable_window_ms = 60000,
        .activation_scale = 1,
    };
}

static void test_averages(void **state)
{
    scoped(window_fini) struct window window = {0};
    window_resize(&window, 60);
    assert_float_equal(window_linear(&window, 60), 0, 0);
    for (int i = 0; i < 3; i++)
        window_add(&window, 100);
    assert_float_equal(window_linear(&window, 60), 100, 0);

    for (int i = 0; i < 60; i++)
        window_add(&window, i < 57 ? 0 : 100);
    assert_float_equal(window_linear(&window, 60), 5, 0);
    assert_float_equal(window_linear(&window, 6), 50, 0);
    assert_float_equal(window_weighted(&window, 60), 48.8, 0.001);
    assert_float_equal(window_weighted(&window, 6), 99, 0.001);

    window_resize(&window, 4);
    window_resize(&window, 10);
    assert_float_equal(window_linear(&window, 10), 75, 0);
}

static void test_single_decisions(void **state)
{
    static const struct {
        const char *name;
        double total, stable, panic;
        int32_t ready, want;
        bool panicking, unreachable, used;
        int32_t activation;
        double up_rate;
    } rows[] = {
        {"panic", 10, 20, 30, 2, 5, true},
        {"just below the threshold", 10, 20, 35, 3, 3},
        {"rate down", 100, 100, 100, 10, 5},
        {"no rate down when unreachable", 100, 0, 0, 10, 0, .unreachable = true},
        {"idle", 100, 0, 0, 1, 0},
        {"too brief to average", 100, 0, 0, 1, 1, .used = true},
        {"rate up", 10, 700, 700, 2, 6, true, .up_rate = 3},
        {"activation scale", 100, 1, 1, 0, 3, .activation = 3},
        {"no activation without load", 100, 0, 0, 0, 0, .activation = 3},
        {"absurd load", 1, 1e300, 1e300, 1, INT32_MAX, true, .up_rate = 1e300},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct scaling scaling = settings(rows[i].total);
        if (rows[i].up_rate > 0)
            scaling.max_scale_up_rate = rows[i].up_rate;
        scaling.activation_scale = MAX(rows[i].activation, 1);
        scoped(decider_fini) struct decider decider = {0};
        decider_decide(&decider, &scaling,
                       &(struct decider_input){rows[i].stable, rows[i].panic, rows[i].used,
                                               rows[i].ready, !rows[i].unreachable, 1000});
        if (decider.want != rows[i].want || decider.panicking != rows[i].panicking)
            fail_msg("%s: want %d, panic %d", rows[i].name, decider.want, decider.panicking);
    }
}

static void test_burst_capacity(void **state)
{
    static const struct {
        double total, burst, panic, excess;
        int32_t ready, activators;
    } rows[] = {
        {10, 211, 30, -221, 2, 3},
        {100, 211, 100, 689, 10, 13},
        {100, 0, 5000, 0, 10, 2},
        {100, -1, 0, -1, 10, 10},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct scaling scaling = settings(rows[i].total);
        scaling.target_burst_capacity = rows[i].burst;
        double excess = decider_excess_capacity(&scaling, rows[i].ready, rows[i].panic);
        int32_t activators = decider_activators(&scaling, rows[i].ready);
        if (excess != rows[i].excess || activators != rows[i].activators)
            fail_msg("row %zu: excess %g, %d activators", i, excess, activators);
    }
}

static int32_t decide(struct decider *decider, const struct scaling *scaling, double load,
                      int32_t ready, int64_t now_ms)
{
    decider_decide(decider, scaling,
                   &(struct decider_input){load, load, false, ready, true, now_ms});
    return decider->want;
}

static void test_panic_holds_for_a_stable_window(void **state)
{
    struct scaling scaling = settings(10);
    scoped(decider_fini) struct decider decider = {0};
    assert_int_equal(decide(&decider, &scaling, 28, 1, 0), 4);
    assert_int_equal(decide(&decider, &scaling, 56, 4, 10000), 8);
    assert_int_equal(decide(&decider, &scaling, 0, 8, 70000), 8);
    assert_int_equal(decide(&decider, &scaling, 0, 8, 72000), 4);

    decider_resume(&decider, 6, 100000);
    assert_int_equal(decide(&decider, &scaling, 0, 6, 160000), 6);
    assert_int_equal(decide(&decider, &scaling, 0, 6, 162000), 3);
}

static void test_scale_down_delay(void **state)
{
    struct scaling scaling = settings(10);
    scaling.scale_down_delay_ms = 10000;
    scoped(decider_fini) struct decider decider = {0};
    assert_int_equal(decide(&decider, &scaling, 28, 3, 0), 4);
    assert_int_equal(decide(&decider, &scaling, 21, 4, 4000), 4);
    assert_int_equal(decide(&decider, &scaling, 14, 4, 8000), 4);
    assert_int_equal(decide(&decider, &scaling, 14, 4, 10000), 3);
    assert_int_equal(decide(&decider, &scaling, 14, 3, 14000), 2);
}

static void test_raising_between_decisions(void **state)
{
    struct scaling scaling = settings(1);
    scoped(decider_fini) struct decider decider = {0};
    struct decider_input input = {.ready = 10, .reachable = true};
    decider_raise(&decider, &scaling, 1, &input);
    assert_int_equal(decider.want, 1);
    decider_raise(&decider, &scaling, decider_queue_need(&scaling, 1, 11), &input);
    assert_int_equal(decider.want, 11);
    assert_false(decider.panicking);
    assert_int_equal(decide(&decider, &scaling, 0, 11, 4000), 11);
    assert_int_equal(decide(&decider, &scaling, 0, 11, 6000), 5);

    scaling.metric = SCALING_RPS;
    assert_int_equal(decider_queue_need(&scaling, 4, 9), 3);
    assert_int_equal(decider_queue_need(&scaling, 0, 9), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_averages),
        cmocka_unit_test(test_single_decisions),
        cmocka_unit_test(test_burst_capacity),
        cmocka_unit_test(test_panic_holds_for_a_stable_window),
        cmocka_unit_test(test_scale_down_delay),
        cmocka_unit_test(test_raising_between_decisions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
