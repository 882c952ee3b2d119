#include "unit.h"

#include "base/map.h"

static void test_grows_and_removes_while_visiting(void **state)
{
    static int values[1000];
    scoped(map_fini) struct map map = {0};
    assert_null(map_get(&map, "absent"));
    for (int i = 0; i < (int)countof(values); i++) {
        scoped(free_drop) char *key = xasprintf("%0*d", i % 40, i);
        values[i] = i;
        map_put(&map, key, NULL);
        map_put(&map, key, &values[i]);
    }
    assert_int_equal(map.count, countof(values));
    map_foreach(entry, &map) {
        if (*(int *)entry->value % 2)
            map_remove(&map, entry->key);
    }
    for (int i = 0; i < (int)countof(values); i++) {
        scoped(free_drop) char *key = xasprintf("%0*d", i % 40, i);
        assert_ptr_equal(map_get(&map, key), i % 2 ? NULL : &values[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_grows_and_removes_while_visiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
