#include "kube/plugins/endpoints.h"

#include "base/json.h"
#include "unit.h"

/* Adds `count` ready addresses at `port`. */
static json_t *with(json_t *endpoints, int port, int count)
{
    json_t *addresses = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(addresses, json_pack("{s:o}", "ip", json_sprintf("10.0.0.%d", i)));
    json_array_append_new(
        obj_ensure_array(endpoints, "subsets"),
        json_pack("{s:o, s:[{s:i}]}", "addresses", addresses, "ports", "port", port));
    return endpoints;
}

static json_t *sks_new(int number, const char *mode, int activators)
{
    return json_pack("{s:{s:o}, s:{s:s, s:i}}", "metadata", "name", json_sprintf("r-%d", number),
                     "spec", "mode", mode, "numActivators", activators);
}

static void test_who_is_behind_the_public_service(void **state)
{
    (void)state;
    static const struct {
        const char *name, *mode;
        int with_sidecar, without, gateways, activators;
        int port, count;
    } rows[] = {
        {"serve", "Serve", 3, 0, 5, 2, 8012, 3},
        {"proxy", "Proxy", 3, 0, 5, 2, 8081, 2},
        {"every gateway", "Proxy", 3, 0, 5, 0, 8081, 5},
        {"too few gateways", "Proxy", 0, 0, 1, 2, 8081, 1},
        {"no pod", "Serve", 0, 0, 5, 2, 8081, 2},
        {"a pod without a sidecar", "Serve", 3, 1, 5, 2, 8081, 2},
        {"no gateway", "Proxy", 3, 0, 0, 2, 8012, 3},
        {"nobody", "Serve", 0, 0, 0, 2, 0, 0},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *sks = sks_new(0, rows[i].mode, rows[i].activators);
        json_auto_t *pods =
            with(with(json_object(), 8012, rows[i].with_sidecar), 8080, rows[i].without);
        json_auto_t *gateways = with(json_object(), 8081, rows[i].gateways);
        json_auto_t *subsets = public_subsets(sks, pods, gateways);
        const json_t *first = json_array_get(subsets, 0);
        if (json_array_size(subsets) > 1 ||
            obj_int(json_array_get(obj_get(first, "ports"), 0), "port", 0) != rows[i].port ||
            json_array_size(obj_get(first, "addresses")) != (size_t)rows[i].count)
            fail_msg("%s: %s", rows[i].name, subsets ? obj_dump(subsets) : "none");
    }
}

static void test_subsets_are_even_and_stable(void **state)
{
    (void)state;
    json_auto_t *ten = with(json_object(), 8081, 10);
    json_auto_t *eleven = with(json_object(), 8081, 11);
    int uses[10] = {0};
    for (int i = 0; i < 500; i++) {
        json_auto_t *sks = sks_new(i, "Proxy", 2);
        json_auto_t *before = public_subsets(sks, NULL, ten);
        json_auto_t *after = public_subsets(sks, NULL, eleven);
        int kept = 0;
        obj_each(address, obj_get(json_array_get(before, 0), "addresses")) {
            const char *ip = obj_str(address, "ip");
            uses[ip[strlen(ip) - 1] - '0']++;
            kept += obj_find(obj_get(json_array_get(after, 0), "addresses"), "ip", ip) != NULL;
        }
        assert_in_range(kept, 1, 2);
    }
    for (size_t i = 0; i < countof(uses); i++)
        assert_in_range(uses[i], 70, 130);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_who_is_behind_the_public_service),
        cmocka_unit_test(test_subsets_are_even_and_stable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
