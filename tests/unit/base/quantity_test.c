#include "unit.h"

#include "base/quantity.h"

static void test_quantities(void **state)
{
    static const struct {
        const char *json;
        bool ok;
        int64_t milli;
    } rows[] = {
        {"'250m'", true, 250},
        {"'1.5Gi'", true, 1610612736000},
        {"'1e3'", true, 1000000},
        {"'1E'", true, INT64_MAX},
        {"'8Ei'", true, INT64_MAX},
        {"'100n'", true, 1},
        {"'-.5'", true, -500},
        {"2", true, 2000},
        {"0.1", true, 100},
        {"'350M'", true, 350000000000},
        {"''"},
        {"'1GB'"},
        {"'Mi'"},
        {"'1.2.3'"},
        {"'1e'"},
        {"'1 Gi'"},
        {"true"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        json_auto_t *value = unit_yaml(rows[i].json);
        int64_t milli = 0;
        if (quantity_from_json(value, &milli, &err) != rows[i].ok || milli != rows[i].milli)
            fail_msg("%s: %jd", rows[i].json, (intmax_t)milli);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_quantities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
