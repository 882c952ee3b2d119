#include "unit.h"

#include "base/text.h"
#include "base/uri.h"

static void test_resolve(void **state)
{
    /* The first rows are examples of RFC 3986, section 5.4. */
#define BASE "http://a/b/c/d;p?q"
    static const struct {
        const char *base, *reference, *want;
    } rows[] = {
        {BASE, "g", "http://a/b/c/g"},
        {BASE, "g/", "http://a/b/c/g/"},
        {BASE, "/g", "http://a/g"},
        {BASE, "//g", "http://g"},
        {BASE, "?y", "http://a/b/c/d;p?y"},
        {BASE, "#s", BASE "#s"},
        {BASE, "", BASE},
        {BASE, ".", "http://a/b/c/"},
        {BASE, "../..", "http://a/"},
        {BASE, "../../../g", "http://a/g"},
        {BASE, "g;x=1/../y", "http://a/b/c/y"},
        {BASE, "g?y/../x", "http://a/b/c/g?y/../x"},
        {BASE, "..g", "http://a/b/c/..g"},
        {"http://a", "g", "http://a/g"},
        {"http://a", "?x", "http://a?x"},
        {"http://a", "/x//y", "http://a/x//y"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *got = uri_resolve(rows[i].base, rows[i].reference);
        if (!text_eq(got, rows[i].want))
            fail_msg("\"%s\" gives %s", rows[i].reference, got);
    }
}

static void test_faults(void **state)
{
    static const struct {
        const char *text, *want;
    } rows[] = {
        {"http://a", NULL},
        {"HTTPS://a.b:8443/x?y=%2f", NULL},
        {"http://[::1]:80/", NULL},
        {"", "absolute"},
        {"/x", "absolute"},
        {"a:80", "absolute"},
        {"ftp://a", "absolute"},
        {"http://", "host"},
        {"http://:80", "host"},
        {"http://[::1", "host"},
        {"http://a\\b", "host"},
        {"http://a:0", "port"},
        {"http://a:65536", "port"},
        {"http://a:", "port"},
        {"http://u:p@a", "password"},
        {"http://a/x y", "percent-encoded"},
        {"http://a/\r\nX: y", "percent-encoded"},
        {"http://a/%", "hexadecimal"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        const char *got = uri_fault_http(rows[i].text);
        if (rows[i].want ? !got || !strstr(got, rows[i].want) : got != NULL)
            fail_msg("\"%s\": %s", rows[i].text, got ?: "no fault");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_resolve),
        cmocka_unit_test(test_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
