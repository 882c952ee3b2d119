#include "eventing/plane/policy.h"

#include "unit.h"

static void test_which_answers_are_retried(void **state)
{
    static const struct {
        int status;
        bool broker, adapter;
    } rows[] = {
        {0, true, true},    {301, false, false}, {400, false, false}, {404, true, true},
        {408, true, false}, {409, true, false},  {413, false, true},  {425, false, true},
        {429, true, true},  {500, true, false},  {502, true, true},   {504, true, true},
        {599, true, false},
    };
    struct plane_policy broker = {0}, adapter = {.dialect = PLANE_DIALECT_ADAPTER};
    for (size_t i = 0; i < countof(rows); i++)
        if (policy_retries(&broker, rows[i].status) != rows[i].broker ||
            policy_retries(&adapter, rows[i].status) != rows[i].adapter)
            fail_msg("status %d", rows[i].status);
}

static void test_waits(void **state)
{
    enum {
        NONE = BACKOFF_POLICY_UNSET,
        LINEAR,
        DOUBLING
    };
    static const int64_t now_ms = 784111777000; /* Sun, 06 Nov 1994 08:49:37 GMT */
    static const struct {
        int backoff;
        bool kafka;
        int32_t retry;
        int status;
        const char *retry_after;
        int64_t max_ms, want_ms;
    } rows[] = {
        {NONE, false, 3, 500, NULL, 0, 0},
        {LINEAR, false, 0, 500, NULL, 0, 0},
        {LINEAR, false, 3, 500, NULL, 0, 600},
        {LINEAR, true, 0, 500, NULL, 0, 200},
        {DOUBLING, false, 0, 500, NULL, 0, 200},
        {DOUBLING, false, 9, 500, NULL, 0, 102400},
        {DOUBLING, true, 0, 500, NULL, 0, 400},
        {DOUBLING, true, INT32_MAX, 500, NULL, 0, INT64_C(1) << 44},
        {DOUBLING, false, 0, 429, "7", 0, 200},
        {DOUBLING, false, 0, 429, "7", 60000, 7000},
        {DOUBLING, false, 0, 503, "700", 60000, 60000},
        {DOUBLING, false, 0, 503, "18446744073709551615", 60000, 60000},
        {DOUBLING, false, 9, 503, "7", 60000, 102400},
        {DOUBLING, false, 0, 500, "7", 60000, 200},
        {DOUBLING, false, 0, 503, "soon", 60000, 200},
        {DOUBLING, false, 0, 503, "Sun, 06 Nov 1994 08:49:42 GMT", 60000, 5000},
        {DOUBLING, false, 0, 503, "Sunday, 06-Nov-94 08:49:42 GMT", 60000, 5000},
        {DOUBLING, false, 0, 503, "Sun Nov  6 08:49:42 1994", 60000, 5000},
        {DOUBLING, false, 0, 503, "Sat, 05 Nov 1994 08:49:42 GMT", 60000, 200},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct plane_policy policy = {
            .spec = {.backoff_policy = (enum backoff_policy)rows[i].backoff,
                     .backoff_delay_ms = 200,
                     .retry_after_max_ms = rows[i].max_ms},
            .dialect = rows[i].kafka ? PLANE_DIALECT_KAFKA : PLANE_DIALECT_BROKER,
        };
        int64_t got = policy_wait_ms(&policy, rows[i].retry, rows[i].status,
                                     slice_of(rows[i].retry_after), now_ms);
        if (got != rows[i].want_ms)
            fail_msg("row %zu: %lld ms", i, (long long)got);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_which_answers_are_retried),
        cmocka_unit_test(test_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
