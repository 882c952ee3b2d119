#include "unit.h"

#include "base/address.h"
#include "base/text.h"

static void test_forms(void **state)
{
    static const struct {
        const char *text, *printed; /* NULL: refused */
    } rows[] = {
        {"10.0.0.1:80", "10.0.0.1:80"},
        {"[::1]:65535", "[::1]:65535"},
        {"localhost:1", "127.0.0.1:1"},
        {":8080", "0.0.0.0:8080"},
        {"8080"},
        {"::1:80"},
        {"[10.0.0.1]:80"},
        {"a.example:80"},
        {":65536"},
        {":"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        union address address;
        bool ok = address_parse(rows[i].text, &address, &err);
        if (!text_eq(ok ? address_format(&address).text : NULL, rows[i].printed))
            fail_msg("%s: %s", rows[i].text, ok ? address_format(&address).text : err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
