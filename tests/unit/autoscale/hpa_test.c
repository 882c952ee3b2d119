#include "unit.h"

#include "autoscale/hpa.h"

static void test_recommendations(void **state)
{
    static const struct {
        const char *name;
        double usage; /* of each measured pod, against a target of 100 */
        size_t measured, missing, unready;
        int32_t want;
    } rows[] = {
        {"double", 200, 2, 0, 0, 4},
        {"half", 50, 4, 0, 0, 2},
        {"within the tolerance", 109, 4, 0, 0, 4},
        {"beyond the tolerance", 111, 4, 0, 0, 5},
        {"unready pods damp a rise", 200, 2, 0, 2, 4},
        {"unready pods do not turn a rise into a fall", 150, 1, 0, 3, 4},
        {"unready pods do not damp a fall", 50, 2, 0, 2, 1},
        {"missing pods damp a rise", 600, 1, 1, 0, 6},
        {"missing pods damp a fall", 0, 2, 2, 0, 2},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct hpa_pod pods[8];
        size_t count = rows[i].measured + rows[i].missing + rows[i].unready;
        for (size_t p = 0; p < count; p++) {
            pods[p] = (struct hpa_pod){HPA_POD_MEASURED, rows[i].usage, 100, 100};
            if (p >= rows[i].measured)
                pods[p].state = p < count - rows[i].unready ? HPA_POD_MISSING : HPA_POD_UNREADY;
        }
        int32_t got = hpa_recommend(pods, count, (int32_t)count);
        if (got != rows[i].want)
            fail_msg("%s: %d", rows[i].name, got);
    }
}

static void test_behavior(void **state)
{
    static const struct {
        const char *spec;
        int32_t replicas, recommended;
        int32_t want[4]; /* after 0, 10, 20 and 300 s */
    } rows[] = {
        {"{}", 1, 100, {4, 8, 16, 32}},
        {"{}", 8, 0, {8, 8, 8, 1}},
        {"{minReplicas: 3}", 1, 1, {3, 3, 3, 3}},
        {"{maxReplicas: 5}", 9, 100, {5, 5, 5, 5}},
        {"{behavior: {}}", 1, 100, {5, 5, 10, 20}},
        {"{behavior: {scaleUp: {stabilizationWindowSeconds: 15}}}", 1, 3, {1, 1, 3, 3}},
        {"{behavior: {scaleUp: {selectPolicy: Disabled}}}", 2, 9, {2, 2, 2, 2}},
        {"{behavior: {scaleDown: {stabilizationWindowSeconds: 0, policies: ["
         "{type: Pods, value: 4, periodSeconds: 15}, {type: Percent, value: 10, periodSeconds: 15}"
         "]}}}",
         80,
         10,
         {72, 72, 64, 57}},
        {"{behavior: {scaleDown: {stabilizationWindowSeconds: 0, selectPolicy: Min, policies: ["
         "{type: Pods, value: 4, periodSeconds: 15}, {type: Percent, value: 10, periodSeconds: 15}"
         "]}}}",
         80,
         10,
         {76, 76, 72, 68}},
    };
    static const int64_t times_ms[] = {0, 10000, 20000, 300000};
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *spec = unit_yaml(rows[i].spec);
        scoped(hpa_memory_fini) struct hpa_memory memory = {0};
        int32_t replicas = rows[i].replicas;
        for (size_t t = 0; t < countof(times_ms); t++) {
            replicas =
                hpa_settle(&memory, spec, replicas, rows[i].recommended, times_ms[t]).replicas;
            if (replicas != rows[i].want[t])
                fail_msg("row %zu, step %zu: %d", i, t, replicas);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_recommendations),
        cmocka_unit_test(test_behavior),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
