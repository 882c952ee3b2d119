#include "apiserver/rules.h"

#include "unit.h"

#define RULE(verbs, groups, resources) \
    "{verbs: [" verbs "], apiGroups: [" groups "], resources: [" resources "]}"
#define NAMED(names) \
    "{verbs: [get], apiGroups: [''], resources: [pods], resourceNames: [" names "]}"
#define PATHS(paths) "{verbs: [get], nonResourceURLs: [" paths "]}"
#define ALL RULE("'*'", "'*'", "'*'")

static json_t *rules_of(const char *text)
{
    scoped(free_drop) char *list = xasprintf("[%s]", text);
    return unit_yaml(list);
}

static void test_matching(void **state)
{
    static const struct {
        const char *rules;
        struct access access;
        bool allowed;
    } rows[] = {
        {"", {"get", "", "pods"}, false},
        {RULE("get", "''", "pods"), {"get", "", "pods"}, true},
        {RULE("get", "''", "pods"), {"list", "", "pods"}, false},
        {RULE("get", "''", "services"), {"get", "serving.knative.dev", "services"}, false},
        {RULE("get", "''", "pods"), {"get", "", "pods/log"}, false},
        {RULE("get", "''", "pods/log"), {"get", "", "pods"}, false},
        {RULE("get", "''", "pods/log"), {"get", "", "pods/log"}, true},
        {RULE("get", "''", "'pods/*'"), {"get", "", "pods/log"}, false},
        {RULE("get", "apps", "'*/scale'"), {"get", "apps", "deployments/scale"}, true},
        {RULE("get", "apps", "'*/scale'"), {"get", "apps", "deployments/status"}, false},
        {RULE("get", "apps", "'*/scale'"), {"get", "apps", "scale"}, false},
        {RULE("get", "''", "pods") "," RULE("list", "''", "secrets"),
         {"get", "", "secrets"},
         false},
        {ALL, {"bind", "x", "y/z", "ns", "name"}, true},
        {ALL, {"get", .path = "/api"}, false},
        {NAMED("a"), {"get", "", "pods", "ns", "a"}, true},
        {NAMED("a"), {"get", "", "pods", "ns", "b"}, false},
        {NAMED("'*'"), {"get", "", "pods", "ns", "b"}, false},
        {NAMED("a, ''"), {"get", "", "pods"}, false},
        {PATHS("/a"), {"get", .path = "/a"}, true},
        {PATHS("/a"), {"post", .path = "/a"}, false},
        {PATHS("/a"), {"get", .path = "/a/b"}, false},
        {PATHS("'/a/*'"), {"get", .path = "/a/b/c"}, true},
        {PATHS("'/a/*'"), {"get", .path = "/a"}, false},
        {PATHS("'*'"), {"get", .path = "/"}, true},
        {PATHS("'*'"), {"get", "", "pods"}, false},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *rules = rules_of(rows[i].rules);
        if (rules_allow(rules, &rows[i].access) != rows[i].allowed)
            fail_msg("row %zu: %s", i, rows[i].rules);
    }
}

static void test_covering(void **state)
{
    static const struct {
        const char *held, *wanted;
        bool covered;
    } rows[] = {
        {"", "", true},
        {ALL, ALL, true},
        {ALL, PATHS("/a"), false},
        {RULE("get", "''", "pods") "," RULE("list", "''", "pods"), RULE("get, list", "''", "pods"),
         true},
        {RULE("get, list", "''", "pods"), RULE("'*'", "''", "pods"), false},
        {RULE("get", "''", "pods"), RULE("get", "'*'", "pods"), false},
        {RULE("get", "''", "pods"), RULE("get", "'', apps", "pods"), false},
        {RULE("get", "''", "pods/log"), RULE("get", "''", "'*/log'"), false},
        {RULE("get", "''", "'*/log'"), RULE("get", "''", "pods/log, '*/log'"), true},
        {RULE("get", "''", "pods"), NAMED("a"), true},
        {NAMED("a"), RULE("get", "''", "pods"), false},
        {NAMED("a, b"), NAMED("b"), true},
        {NAMED("a"), NAMED("a, b"), false},
        {PATHS("'/a/*'"), PATHS("/a/b, '/a/b/*'"), true},
        {PATHS("'/a/*'"), PATHS("'/a*'"), false},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *held = rules_of(rows[i].held);
        json_auto_t *wanted = rules_of(rows[i].wanted);
        scoped(err_fini) struct err err = {0};
        if (rules_cover(held, wanted, &err) != rows[i].covered)
            fail_msg("row %zu: %s", i, err.message ?: "covered");
    }
}

static void test_a_huge_product_is_refused_early(void **state)
{
    json_auto_t *held = rules_of(ALL);
    json_auto_t *words = json_array();
    for (int i = 0; i < 1000; i++)
        json_array_append_new(words, json_sprintf("w%d", i));
    json_auto_t *wanted = json_pack("[{s:O, s:O, s:O, s:O}]", "verbs", words, "apiGroups", words,
                                    "resources", words, "resourceNames", words);
    scoped(err_fini) struct err err = {0};
    assert_false(rules_cover(held, wanted, &err));
    unit_assert_contains(err.message, "split the role");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_matching),
        cmocka_unit_test(test_covering),
        cmocka_unit_test(test_a_huge_product_is_refused_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
