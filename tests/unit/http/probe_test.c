#include "unit.h"

#include "http/probe/health.h"
#include "http/probe/probe.h"

#define SECONDS(count) ((count)*INT64_C(1000000))

static struct probe parse(const char *text, enum probe_role role)
{
    json_auto_t *spec = unit_yaml(text);
    return probe_parse(spec, role, true);
}

static void test_only_a_tcp_readiness_probe_waits_out_its_delay(void **state)
{
    static const struct {
        const char *spec;
        enum probe_role role;
        int seconds;
    } rows[] = {
        {"{tcpSocket: {}, initialDelaySeconds: 5}", PROBE_READINESS, 5},
        {"{httpGet: {}, initialDelaySeconds: 5}", PROBE_READINESS, 0},
        {"{exec: {}, initialDelaySeconds: 5}", PROBE_READINESS, 0},
        {"{httpGet: {}, initialDelaySeconds: 5}", PROBE_STARTUP, 5},
        {"{httpGet: {}, periodSeconds: 3}", PROBE_LIVENESS, 3},
    };
    for (size_t i = 0; i < countof(rows); i++)
        if (parse(rows[i].spec, rows[i].role).initial_delay_us != SECONDS(rows[i].seconds))
            fail_msg("row %zu: %s", i, rows[i].spec);
}

static void test_eager_steps_lengthen(void **state)
{
    struct probe probe = parse("tcpSocket: {}", PROBE_READINESS);
    probe_record(&probe, PROBE_REFUSED, 0);
    assert_int_equal(probe_pause_us(&probe, 0, 1), 200);
    assert_int_equal(probe_pause_us(&probe, 0, 50), 10000);
    assert_int_equal(probe_pause_us(&probe, 160000, 1), 2500);
    assert_int_equal(probe_pause_us(&probe, SECONDS(600), 1), 50000);
    probe_record(&probe, PROBE_FAILED, 0);
    assert_int_equal(probe_pause_us(&probe, 160000, 1), 10000);
    probe_record(&probe, PROBE_PASSED, 0);
    assert_int_equal(probe_pause_us(&probe, 0, 1), SECONDS(1));
}

static void test_thresholds(void **state)
{
    /* One attempt a second: + passes, - fails. Verdicts: ? undecided, G good, B bad. */
    static const struct {
        const char *spec;
        enum probe_role role;
        const char *outcomes, *verdicts;
    } rows[] = {
        {"{}", PROBE_READINESS, "----+--+---+", "????GGGGGGBG"},
        {"successThreshold: 2", PROBE_READINESS, "+-++", "???G"},
        {"failureThreshold: 2", PROBE_LIVENESS, "-+--", "?GGB"},
        {"{failureThreshold: 2, periodSeconds: 2}", PROBE_STARTUP, "-----", "????B"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct probe probe = parse(rows[i].spec, rows[i].role);
        char got[16] = {0};
        for (int64_t n = 0; rows[i].outcomes[n]; n++) {
            probe_record(&probe, rows[i].outcomes[n] == '+' ? PROBE_PASSED : PROBE_FAILED,
                         SECONDS(n));
            got[n] = "?GB"[probe.verdict];
        }
        assert_string_equal(got, rows[i].verdicts);
    }
}

static void test_grpc_health(void **state)
{
    static const struct {
        struct slice status, body;
        const char *error;
    } rows[] = {
        {SLICE_INIT("0"), SLICE_INIT("\0\0\0\0\2\x08\1"), NULL},
        {SLICE_INIT("0"), SLICE_INIT("\0\0\0\0\2\x08\2"), "NOT_SERVING"},
        {SLICE_INIT("0"), SLICE_INIT("\0\0\0\0\2\x08\xff"), "UNKNOWN"},
        {SLICE_INIT("0"), SLICE_INIT("\0\0\0\0\0"), "UNKNOWN"},
        {SLICE_INIT("0"), SLICE_INIT("\0\0"), "cut short"},
        {SLICE_INIT("12"), SLICE_INIT(""), "does not implement"},
        {SLICE_INIT(""), SLICE_INIT("<html>"), "not gRPC"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        assert_int_equal(health_judge(rows[i].status, rows[i].body, &err), !rows[i].error);
        if (rows[i].error)
            unit_assert_contains(err.message, rows[i].error);
    }
    scoped(buf_fini) struct buf request = {0};
    health_request(&request, "xy");
    assert_true(slice_eq(buf_slice(&request), SLICE("\0\0\0\0\4\x0a\2xy")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_a_tcp_readiness_probe_waits_out_its_delay),
        cmocka_unit_test(test_eager_steps_lengthen),
        cmocka_unit_test(test_thresholds),
        cmocka_unit_test(test_grpc_health),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
