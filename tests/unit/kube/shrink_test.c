#include "unit.h"

#include "kube/pods/shrink.h"

enum {
    PATIENCE_MS = 300 * 1000,
    SETTLED = SHRINK_SETTLE_MS,
};

static void test_plan(void **state)
{
    static const struct {
        const char *name;
        struct {
            uint32_t load;
            int64_t marked_ms; /* 0: not marked */
            bool unready;
        } pods[3]; /* oldest first */
        int32_t want, replicas;
        const char *marks; /* of each: stays, draining, or gone */
    } rows[] = {
        {"the idle one is chosen", {{1}, {0}, {1}}, 2, 3, "sds"},
        {"among equals, the newest", {{0}, {0}, {0}}, 2, 3, "ssd"},
        {"a fresh mark proves nothing", {{1}, {0, 1}, {1}}, 2, 3, "sds"},
        {"an empty pod goes", {{1}, {0, SETTLED}, {1}}, 2, 2, "sgs"},
        {"a choice stands", {{0}, {5, SETTLED}, {0}}, 2, 3, "sds"},
        {"one need not wait for another", {{1, SETTLED}, {0, SETTLED}, {1}}, 1, 2, "dgs"},
        {"patience ends", {{1, PATIENCE_MS}, {1}, {1}}, 2, 2, "gss"},
        {"load takes the marks back", {{1, SETTLED}, {0, SETTLED}, {1}}, 4, 4, "sss"},
        {"an unready pod goes first", {{0}, {0}, {1, 0, true}}, 2, 3, "ssd"},
        {"and holds the others while busy", {{0}, {0, SETTLED}, {1, SETTLED, true}}, 1, 3, "sgd"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct shrink_pod pods[3];
        for (size_t p = 0; p < countof(pods); p++)
            pods[p] = (struct shrink_pod){
                .ready = !rows[i].pods[p].unready,
                .load = rows[i].pods[p].load,
                .created_ms = (int64_t)p,
                .draining_ms = rows[i].pods[p].marked_ms,
                .patience_ms = PATIENCE_MS,
                .mark = rows[i].pods[p].marked_ms ? SHRINK_DRAINING : SHRINK_STAYS,
            };
        int32_t replicas = shrink_plan(pods, countof(pods), rows[i].want);
        char marks[4] = "";
        for (size_t p = 0; p < countof(pods); p++)
            marks[pods[p].created_ms] = "sdg"[pods[p].mark];
        if (replicas != rows[i].replicas || strcmp(marks, rows[i].marks) != 0)
            fail_msg("%s: %d replicas, %s", rows[i].name, replicas, marks);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_plan)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
