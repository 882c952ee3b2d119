/* Adding up the reports of replicas. */
#include "unit.h"

#include "base/json.h"
#include "eventing/plane/totals.h"

static json_t *report(const char *broker, const char *first, const char *second, int backlog,
                      const char *pressure, const char *problem)
{
    return json_pack("[{s:s, s:s, s:s, s:i, s:[{s:s, s:i, s:s, s:s*}, {s:s, s:i}]}]", "kind",
                     "Broker", "namespace", "shop", "name", broker, "accepted", 10, "subscribers",
                     "name", first, "backlog", backlog, "pressure", pressure, "problem", problem,
                     "name", second, "backlog", 100);
}

static void test_replicas_that_list_different_things_add_up(void **state)
{
    json_auto_t *sum = json_array();
    json_auto_t *reports = json_pack("[ooo]", report("orders", "a", "b", 1, "Filling", NULL),
                                     report("other", "a", "b", 2, "Full", "elsewhere"),
                                     report("orders", "b", "c", 4, "Full", "refused"));
    obj_each(each, reports)
        totals_add(sum, each);

    assert_int_equal(json_array_size(sum), 2);
    assert_null(totals_find(sum, (struct plane_topic_name){PLANE_CHANNEL, "shop", "orders"}));
    const json_t *topic =
        totals_find(sum, (struct plane_topic_name){PLANE_BROKER, "shop", "orders"});
    assert_int_equal(obj_int(topic, "accepted", 0), 20);

    static const struct {
        const char *name;
        int64_t waiting;
        enum plane_pressure pressure;
        const char *problem;
    } rows[] = {
        {"a", 1, PLANE_FILLING, ""},
        {"b", 104, PLANE_FULL, "refused"},
        {"c", 100, PLANE_ROOMY, ""},
        {"absent", 0, PLANE_ROOMY, ""},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct plane_subscriber_state got = {0};
        totals_add_subscriber(&got, obj_find(obj_get(topic, "subscribers"), "name", rows[i].name));
        if (got.backlog.waiting != rows[i].waiting || got.pressure != rows[i].pressure ||
            strcmp(got.problem, rows[i].problem) != 0)
            fail_msg("%s: %d waiting, \"%s\"", rows[i].name, (int)got.backlog.waiting, got.problem);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replicas_that_list_different_things_add_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
