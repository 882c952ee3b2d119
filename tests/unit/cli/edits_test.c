#include "cli/service/edits.h"

#include "unit.h"

#define LIST(...)                                                               \
    {                                                                           \
        (const char *[]){__VA_ARGS__}, countof(((const char *[]){__VA_ARGS__})) \
    }

static json_t *edited(const struct edits *edits, struct err *err)
{
    json_t *service =
        unit_yaml("{spec: {traffic: [{latestRevision: true, percent: 100, tag: now}], template: {"
                  "  metadata: {name: a-1, annotations: {autoscaling.knative.dev/minScale: '1'}},"
                  "  spec: {containers: [{name: side}, {image: old, ports: [{containerPort: 80}],"
                  "   readinessProbe: {tcpSocket: {port: 80}},"
                  "   env: [{name: A, valueFrom: {}}, {name: B, value: b}]}]}}},"
                  " status: {latestReadyRevisionName: a-1}}");
    edits_apply(edits, service, 0, err);
    return service;
}

static void test_template(void **state)
{
    const struct edits edits = {.image = "new@sha256:1",
                                .port = "h2c:90",
                                .min_scale = "2",
                                .concurrency = "3",
                                .env = LIST("C=x=y,z-", "A=", "B-")};
    scoped(err_fini) struct err err = {0};
    json_auto_t *service = edited(&edits, &err);
    unit_assert_json(obj_get(service, "spec.template"),
                     "{metadata: {annotations: {autoscaling.knative.dev/min-scale: '2'}},"
                     " spec: {containerConcurrency: 3, containers: [{name: side}, {"
                     "  image: 'new@sha256:1', ports: [{name: h2c, containerPort: 90}],"
                     "  readinessProbe: {tcpSocket: {port: 90}},"
                     "  env: [{name: A, value: ''}, {name: C, value: 'x=y,z-'}]}]}}");
}

static void test_traffic(void **state)
{
    const struct {
        struct edits edits;
        const char *want;
    } rows[] = {
        {{.traffic = LIST("now=10%,a-0=90")},
         "[{latestRevision: true, percent: 10, tag: now},"
         " {latestRevision: false, revisionName: a-0, percent: 90}]"},
        {{.traffic = LIST("a-0=100"), .untags = LIST("now")},
         "[{latestRevision: false, revisionName: a-0, percent: 100}]"},
        {{.no_traffic = true, .tags = LIST("@latest=now")},
         "[{latestRevision: false, revisionName: a-1, percent: 100},"
         " {latestRevision: true, percent: 0, tag: now}]"},
        {{.tags = LIST("@latest=too")},
         "[{latestRevision: true, percent: 100, tag: now},"
         " {latestRevision: true, percent: 0, tag: too}]"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        json_auto_t *service = edited(&rows[i].edits, &err);
        assert_null(err.message);
        unit_assert_json(obj_get(service, "spec.traffic"), rows[i].want);
        assert_string_equal(obj_str(service, "spec.template.metadata.name"), "a-1");
    }
}

static void test_refusals(void **state)
{
    const struct {
        struct edits edits;
        const char *message;
    } rows[] = {
        {{.env = LIST("A")}, "NAME=VALUE"},
        {{.env = LIST("A=\xff")}, "UTF-8"},
        {{.port = "70000"}, "1 to 65535"},
        {{.port = "80:8080"}, "h2c:PORT"},
        {{.max_scale = "many"}, "--max-scale"},
        {{.traffic = LIST("50")}, "@latest=100"},
        {{.traffic = LIST("@latest=60", "a-0=60")}, "adds up to 120"},
        {{.untags = LIST("other")}, "no tag"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        json_decref(edited(&rows[i].edits, &err));
        unit_assert_contains(err.message, rows[i].message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_template),
        cmocka_unit_test(test_traffic),
        cmocka_unit_test(test_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
