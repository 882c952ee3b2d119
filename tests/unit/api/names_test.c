#include "unit.h"

#include "api/image_ref.h"
#include "api/names.h"

#define A10 "aaaaaaaaaa"
#define A20 A10 A10
#define A60 A20 A20 A20
#define DIGEST "sha256:" A60 "0123"

static void test_child_name(void **state)
{
    static const char *const rows[][3] = {
        {"hello", "-00001", "hello-00001"},
        {A60, "-ab", A60 "-ab"},
        {A60, "-deployment", A20 "cc7ed669cf88f201c3297c6a91e1d18d-deployment"},
        {A60 A10, "", A20 A10 "a0f5c6c4e740bfcc08c3c26ccb2673d46"},
        {A60, "-" A20 A20, A20 A10 "a2f1c519ca995a88782d069b330aa9411"},
        {A20 A10, "-" A20 A20,
         A20 A10 "37fca76f00e38f5af4c6093ea99bdc82"}, /* the '-' that would end it is cut */
        {"a", "-" A60 A10, "ac593778d5c36c735b15e454362d2ba24-" A20 "aaaaaaaaa"},
    };
    for (size_t i = 0; i < countof(rows); i++)
        assert_string_equal(child_name(rows[i][0], rows[i][1]).text, rows[i][2]);
}

static void test_rules(void **state)
{
    static const struct {
        const char *(*fault)(const char *);
        const char *good[4], *bad[7];
    } rows[] = {
        {name_fault_label, {"a", "0-a", A60 "aaa"}, {"", "A", "-a", "a-", "a.b", A60 "aaaa"}},
        {name_fault_label_1035, {"a0"}, {"0a", ""}},
        {name_fault_subdomain, {"a.b-c.d", A60 A10 ".b"}, {"", "a.", ".a", "a..b", "a_b", "a.-b"}},
        {name_fault_host, {A60 "aaa.b"}, {A60 "aaaa.b", A60 "." A60 "." A60 "." A60 "." A10}},
        {name_fault_qualified, {"A_b.c", "knative.dev/minScale"}, {"", "/a", "a/", "a/b/c", "A/b"}},
        {name_fault_label_value, {"", "V1.2_x"}, {"a b", "a/b", "_a", A60 "aaaa"}},
        {name_fault_data_key, {".dockercfg", "_example"}, {"", ".", "..data", "a/b"}},
        {name_fault_path_segment, {"A:b"}, {"", "..", "a/b", "a%"}},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        for (const char *const *name = rows[i].good; *name; name++)
            if (rows[i].fault(*name))
                fail_msg("row %zu refuses \"%s\"", i, *name);
        for (const char *const *name = rows[i].bad; *name; name++)
            if (!rows[i].fault(*name))
                fail_msg("row %zu accepts \"%s\"", i, *name);
        rows[i].fault(NULL);
    }
}

static void test_distance(void **state)
{
    assert_int_equal(name_distance("kitten", "Sitting"), 3);
    assert_int_equal(name_distance("", "abc"), 3);
}

static void test_image_refs(void **state)
{
    static const char *const rows[][2] = {
        {"nginx", "index.docker.io/library/nginx:latest"},
        {"docker.io/nginx:1.25", "index.docker.io/library/nginx:1.25"},
        {"me/app:V1_x", "index.docker.io/me/app:V1_x"},
        {"localhost/app", "localhost/app:latest"},
        {"localhost:5000", "index.docker.io/library/localhost:5000"},
        {"127.0.0.1:5000/a/b__c--d.e", "127.0.0.1:5000/a/b__c--d.e:latest"},
        {"[::1]:5000/app:1", "[::1]:5000/app:1"},
        {"gcr.io/app:1@" DIGEST, "gcr.io/app@" DIGEST},
        {""},
        {"App"},
        {"app:"},
        {"app:-x"},
        {"a b"},
        {"/app"},
        {"gcr.io/"},
        {"gcr.io/a//b"},
        {"gcr.io/../b"},
        {"gcr.io:x/app"},
        {"https://gcr.io/app"},
        {"[::1/app"},
        {"app@sha256:abc"},
        {"app:" A60 A60 A10},
        {A60 A60 A60 A60 A20},
        {A60 A60 A60 A60}, /* too long only with index.docker.io/library/ */
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        struct image_ref ref;
        if (image_ref_parse(rows[i][0], &ref, &err) != (rows[i][1] != NULL))
            fail_msg("\"%s\": %s", rows[i][0], err.message ?: "accepted");
        if (rows[i][1])
            assert_string_equal(image_ref_format(&ref).text, rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_child_name),
        cmocka_unit_test(test_rules),
        cmocka_unit_test(test_distance),
        cmocka_unit_test(test_image_refs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
