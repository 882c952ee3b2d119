#include "unit.h"

#include "base/networks.h"

static void test_membership(void **state)
{
    static const struct {
        const char *list, *ip;
        bool has;
    } rows[] = {
        {NULL, "10.0.0.1", false},
        {" , ", "10.0.0.1", false},
        {"10.0.0.1", "10.0.0.1", true},
        {"10.0.0.1", "10.0.0.2", false},
        {"10.0.0.1", "::ffff:10.0.0.1", true},
        {"172.16.0.0/12", "172.31.255.255", true},
        {"172.16.0.0/12", "172.32.0.0", false},
        {"0.0.0.0/0", "203.0.113.9", true},
        {"0.0.0.0/0", "2001:db8::1", false},
        {"10.0.0.0/8,\n fd00::/7 ::1", "fc12::1", true},
        {"10.0.0.0/8,\n fd00::/7 ::1", "::1", true},
        {"10.0.0.0/8,\n fd00::/7 ::1", "fe00::1", false},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        scoped(networks_fini) struct networks networks = {0};
        union address address;
        assert_true(networks_parse(rows[i].list, &networks, &err));
        assert_true(address_from_ip(rows[i].ip, 0, &address));
        if (networks_have(&networks, &address) != rows[i].has)
            fail_msg("row %zu: %s", i, rows[i].ip);
    }
}

static void test_a_fault_names_the_item(void **state)
{
    static const char *const items[] = {"proxy", "10.0.0.0/33", "::/129", "10.0.0.0/",
                                        "/8",    "10.0.0/8",    "::/-1",  "10.0.0.1:80"};
    for (size_t i = 0; i < countof(items); i++) {
        scoped(err_fini) struct err err = {0};
        scoped(free_drop) char *list = xasprintf("::1, %s", items[i]);
        struct networks networks = {0};
        assert_false(networks_parse(list, &networks, &err));
        unit_assert_contains(err.message, items[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_membership),
        cmocka_unit_test(test_a_fault_names_the_item),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
