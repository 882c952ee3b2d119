#include "unit.h"

#include <stdio.h>

#include "base/text.h"
#include "gateway/queue.h"
#include "gateway/routes.h"

#define TO(revision) "{serviceName: x, appendHeaders: {Knative-Serving-Revision: " revision "}}"
#define RULE(hosts, visibility, paths) \
    "{hosts: [" hosts "], visibility: " visibility ", http: {paths: [" paths "]}}"
#define ALL_TO(revision) "{splits: [" TO(revision) "]}"

static struct {
    struct queues queues;
    struct routes *routes;
    struct map served;
} t;

static struct queue *open_queue(void *arg, const struct ingress_backend *backend)
{
    return queue_open(&t.queues, backend->ns, backend->name);
}

static struct ingress *compile(const char *ns, const char *name, int year, const char *rules,
                               struct err *err)
{
    scoped(free_drop) char *text =
        xasprintf("{metadata: {namespace: %s, name: %s, creationTimestamp: '%d-01-01T00:00:00Z'},"
                  " spec: {rules: [%s]}}",
                  ns, name, year, rules);
    json_auto_t *object = unit_yaml(text);
    return ingress_compile(object, open_queue, NULL, err);
}

/* NULL `rules` removes it. */
static void put(const char *ns, const char *name, int year, const char *rules)
{
    scoped(err_fini) struct err err = {0};
    struct ingress *next = rules ? compile(ns, name, year, rules, &err) : NULL;
    if (rules && !next)
        fail_msg("%s: %s", err.path, err.message);
    routes_litter_free(routes_replace(t.routes, map_remove(&t.served, name), next));
    if (next)
        map_put(&t.served, name, next);
}

static int setup(void **state)
{
    t.queues = (struct queues){.loops = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    t.routes = routes_new();
    return 0;
}

static int teardown(void **state)
{
    map_foreach(entry, &t.served)
        routes_litter_free(routes_replace(t.routes, entry->value, NULL));
    map_fini(&t.served);
    routes_free(t.routes);
    size_t leaked = t.queues.by_name.count;
    queues_fini(&t.queues);
    return leaked != 0;
}

struct ask {
    const char *authority, *target, *tag;
    bool internal;
};

static const char *find(struct ask ask, struct route *route)
{
    struct http_field tag = {SLICE("knative-serving-tag"), slice_of(ask.tag)};
    struct http_head request = {
        .authority = slice_of(ask.authority),
        .target = slice_of(ask.target ?: "/"),
        .fields = {&tag, ask.tag != NULL},
    };
    enum routes_found found = routes_find(t.routes, &request, ask.internal, route);
    if (found == ROUTES_FOUND)
        return queue_name(route->queue);
    return found == ROUTES_NO_HOST ? "no host" : "no path";
}

static const char *find_host(const char *authority)
{
    struct route route;
    return find((struct ask){authority}, &route);
}

/* clang-format off */
static const char shop[] =
    RULE("shop.a, shop.a.svc.cluster.local", "ClusterLocal",
         "{headers: {Knative-Serving-Tag: {exact: next}}, splits: [" TO("local-next") "]},"
         ALL_TO("local")) ","
    RULE("Shop.example, slip.a.svc.cluster.local", "ExternalIP",
         "{path: /old, splits: [" TO("old") "]},"
         "{headers: {Knative-Serving-Tag: {exact: next}}, splits: [" TO("next") "]},"
         ALL_TO("main")) ","
    RULE("api.example", "ExternalIP", "{path: /v1, splits: [" TO("v1") "]}") ","
    RULE("api.example", "ExternalIP", "{path: /v2, splits: [" TO("v2") "]}") ","
    RULE("typo.example", "clusterlocal", ALL_TO("typo"));

#define MAPPING(host, target, headers) \
    RULE(host, "ExternalIP", "{rewriteHost: " target ", splits: [{serviceName: svc, appendHeaders: {" headers "}}]}")
static const char mappings[] =
    MAPPING("buy.example", "shop.a.svc.cluster.local", "K-Original-Host: buy.example") ","
    MAPPING("alias.example", "shop.a.svc.cluster.local", "K-Original-Host: other.example") ","
    MAPPING("bare.example", "shop.a.svc.cluster.local", "") ","
    MAPPING("plain.example", "svc.a.svc.cluster.local", "K-Original-Host: plain.example") ","
    RULE("shop.a", "ExternalIP", ALL_TO("squatter"));
/* clang-format on */

static void test_matching(void **state)
{
    static const struct {
        struct ask ask;
        const char *queue, *authority;
    } rows[] = {
        {{"shop.example"}, "a/main"},
        {{"SHOP.Example:8080"}, "a/main"},
        {{"shop.example.:80"}, "a/main"},
        {{"shop.example:"}, "a/main"},
        {{"shop.example", .internal = true}, "a/main"},
        {{"shop.example8080"}, "no host"},
        {{"[::1]:80"}, "no host"},
        {{""}, "no host"},
        {{"shop.example", "/older?x"}, "a/old"},
        {{"shop.example", "/?/old"}, "a/main"},
        {{"shop.example", .tag = "next"}, "a/next"},
        {{"shop.example", .tag = "Next"}, "a/main"},
        {{"api.example", "/v2/x"}, "a/v2"},
        {{"api.example", "/v3"}, "no path"},
        {{"shop.a.svc.cluster.local"}, "no host"},
        {{"shop.a.svc.cluster.local:80", .internal = true}, "a/local"},
        {{"slip.a.svc.cluster.local"}, "no host"},
        {{"typo.example"}, "no host"},
        {{"shop.a"}, "a/squatter"},
        {{"shop.a", .internal = true}, "a/local"},
        {{"buy.example:8080"}, "a/local"},
        {{"buy.example", .tag = "next"}, "a/local-next"},
        {{"alias.example"}, "a/local", "other.example"},
        {{"bare.example"}, "a/local", "shop.a.svc.cluster.local"},
        {{"plain.example"}, "a/svc"},
        {{"foreign.example"}, "b/svc", "shop.a.svc.cluster.local"},
    };
    put("a", "shop", 2021, shop);
    put("a", "mappings", 2020, mappings);
    put("b", "foreign", 2020, MAPPING("foreign.example", "shop.a.svc.cluster.local", ""));
    for (size_t i = 0; i < countof(rows); i++) {
        struct route route = {0};
        const char *got = find(rows[i].ask, &route);
        if (!text_eq(got, rows[i].queue) || !slice_eq(route.authority, slice_of(rows[i].authority)))
            fail_msg("row %zu, \"%s\": %s as \"%.*s\"", i, rows[i].ask.authority, got,
                     SLICE_ARG(route.authority));
    }
}

static void test_splits_follow_their_percents(void **state)
{
    put("a", "split", 2020,
        RULE("h", "ExternalIP",
             "{splits: [{serviceName: '0', percent: 0}, {serviceName: '1', percent: 1},"
             " {serviceName: '2', percent: 29}, {serviceName: '3', percent: 70}]}"));
    unsigned counts[4] = {0};
    for (unsigned i = 0; i < 100000; i++)
        counts[find_host("h")[2] - '0']++;
    assert_int_equal(counts[0], 0); /* The ranges are over six standard deviations wide. */
    assert_in_range(counts[1], 800, 1200);
    assert_in_range(counts[2], 28000, 30000);
    assert_in_range(counts[3], 69000, 71000);
}

static void test_the_oldest_claim_wins_in_any_order(void **state)
{
    put("a", "young", 2022, RULE("h, own", "ExternalIP", ALL_TO("young")));
    put("b", "old-b", 2020, RULE("h", "ExternalIP", ALL_TO("old")));
    assert_string_equal(find_host("h"), "b/old");
    assert_string_equal(find_host("own"), "a/young");
    put("a", "old-a", 2020, RULE("H", "ExternalIP", ALL_TO("old")));
    put("b", "old-b", 2020, RULE("h", "ExternalIP", ALL_TO("edited")));
    assert_string_equal(find_host("h"), "a/old");
    put("a", "old-a", 0, NULL);
    assert_string_equal(find_host("h"), "b/edited");
    put("b", "old-b", 2020, RULE("elsewhere", "ExternalIP", ALL_TO("edited")));
    assert_string_equal(find_host("h"), "a/young");
}

static void test_many_hosts(void **state)
{
    char name[32], rules[256];
    for (unsigned i = 0; i < 3000; i++) {
        snprintf(name, sizeof name, "s%u", i);
        snprintf(rules, sizeof rules, RULE("s%u, t%u", "ExternalIP", ALL_TO("s%u")), i, i, i);
        put("a", name, 2020, rules);
        snprintf(name, sizeof name, "s%u", i / 2);
        if (i % 4 == 0)
            put("a", name, 0, NULL);
    }
    for (unsigned i = 0; i < 3000; i++) {
        snprintf(name, sizeof name, "a/s%u", i);
        assert_string_equal(find_host(name + 2), i < 1500 && i % 2 == 0 ? "no host" : name);
    }
}

static void test_invalid_rules(void **state)
{
    static const struct {
        const char *path, *at, *message;
    } rows[] = {
        {"{splits: []}", "http.paths[0]", "no split"},
        {"{splits: [{percent: 100}]}", "splits[0]", "serviceName"},
        {"{splits: [{serviceName: x, serviceNamespace: b}]}", "splits[0]", "serviceNamespace"},
        {"{splits: [{serviceName: x, appendHeaders: {A: \"b\\r\\nC: d\"}}]}", "appendHeaders", "A"},
        {"{appendHeaders: {'a b': c}, splits: [{serviceName: x}]}", "appendHeaders", "a b"},
        {"{headers: {A: {}}, splits: [{serviceName: x}]}", "headers", "A"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        scoped(free_drop) char *rules =
            xasprintf(RULE("good", "ExternalIP", ALL_TO("r")) "," RULE("h", "ExternalIP", "%s"),
                      rows[i].path);
        assert_null(compile("a", "bad", 2020, rules, &err));
        unit_assert_contains(err.path, "spec.rules[1].");
        unit_assert_contains(err.path, rows[i].at);
        unit_assert_contains(err.message, rows[i].message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_matching, setup, teardown),
        cmocka_unit_test_setup_teardown(test_splits_follow_their_percents, setup, teardown),
        cmocka_unit_test_setup_teardown(test_the_oldest_claim_wins_in_any_order, setup, teardown),
        cmocka_unit_test_setup_teardown(test_many_hosts, setup, teardown),
        cmocka_unit_test_setup_teardown(test_invalid_rules, setup, teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
