/* Splits, tags, hosts and routing state. */
#include "serving/stage.h"

#define HOST "a.default.localhost"

static void set_traffic(const char *traffic)
{
    stage_patch(KIND_SERVICE, "a", "spec: {traffic: [%s]}", traffic);
    stage_gateway();
}

static void assert_state(const char *revision, const char *want, const char *routes)
{
    const json_t *object = world_get(world, KIND_REVISION, revision);
    assert_string_equal(obj_label(object, LABEL_ROUTING_STATE), want);
    assert_string_equal(obj_annotation(object, ANNOTATION_ROUTES) ?: "", routes);
}

static void add_route(const char *name, const char *target)
{
    stage_apply("{apiVersion: serving.knative.dev/v1, kind: Route, metadata: {name: %s},"
                " spec: {traffic: [{%s, percent: 100}]}}",
                name, target);
    stage_gateway();
}

static void test_split_and_tags(void **state)
{
    stage_deploy("a");
    stage_deploy("a");
    set_traffic("{revisionName: a-00001, percent: 50}, {revisionName: a-00001, percent: 20},"
                "{revisionName: a-00001, percent: 10, tag: old},"
                "{latestRevision: true, percent: 20}, {latestRevision: true, tag: new}");
    stage_assert_ready(KIND_SERVICE, "a", "True");
    stage_assert_split("a", HOST, "a-00001=80 a-00002=20");
    stage_assert_split("a", "a.default.svc", "a-00001=80 a-00002=20");
    stage_assert_split("a", "old-" HOST, "a-00001=100");
    stage_assert_split("a", "new-a.default.svc.cluster.local", "a-00002=100");
    unit_assert_json(stage_field(KIND_SERVICE, "a", "status.traffic"),
                     "- {revisionName: a-00001, latestRevision: false, percent: 70}\n"
                     "- {revisionName: a-00001, latestRevision: false, percent: 10, tag: old,\n"
                     "   url: 'http://old-" HOST ":8080'}\n"
                     "- {revisionName: a-00002, latestRevision: true, percent: 20}\n"
                     "- {revisionName: a-00002, latestRevision: true, percent: 0, tag: new,\n"
                     "   url: 'http://new-" HOST ":8080'}");

    assert_non_null(world_get(world, KIND_ENDPOINTS, "old-a"));
    set_traffic("{latestRevision: true, percent: 100}");
    stage_assert_split("a", "old-" HOST, "");
    assert_null(world_get(world, KIND_CORE_SERVICE, "old-a"));
    assert_null(world_get(world, KIND_ENDPOINTS, "old-a"));
}

static void test_bad_traffic_changes_nothing(void **state)
{
    static const struct {
        const char *extra, *want;
    } rows[] = {
        {"revisionName: a-0001", "False/RevisionMissing: Revision \"a-0001\" referenced in traffic "
                                 "not found. These exist: a-00001, a-00002."},
        {"revisionName: a-00002", "Unknown/RevisionMissing: Revision \"a-00002\" is not yet ready"},
        {"revisionName: a-00002}, {revisionName: nope", "False/RevisionMissing"},
        {"revisionName: b-00001", "False/RevisionNotOwned"},
        {"latestRevision: true, tag: t234567890123456789012345678901234567890123456789012345678901"
         "2",
         "False/ErrorConfig: Tag \"t23"},
        {"latestRevision: true, tag: taken", "False/NotOwned"},
    };
    stage_deploy("a");
    stage_deploy("b");
    stage_deploy("taken-a");
    stage_edit("a");
    const json_t *ingress = stage_field(KIND_INGRESS, "a", "spec");
    const json_t *traffic = stage_field(KIND_ROUTE, "a", "status.traffic");
    for (size_t i = 0; i < countof(rows); i++) {
        stage_patch(KIND_SERVICE, "a",
                    "spec: {traffic: [{latestRevision: true, percent: 100}, {%s}]}", rows[i].extra);
        stage_assert_ready(KIND_ROUTE, "a", rows[i].want);
        assert_true(json_equal(ingress, stage_field(KIND_INGRESS, "a", "spec")));
        assert_true(json_equal(traffic, stage_field(KIND_ROUTE, "a", "status.traffic")));
        assert_state("a-00001", "active", "a");
    }
}

static void test_status_stays_current_while_traffic_is_bad(void **state)
{
    stage_deploy("a");
    stage_edit("a");
    stage_start("a-00002");
    stage_patch(KIND_SERVICE, "a", "spec: {traffic: [{revisionName: nope, percent: 100}]}");
    stage_assert_condition(KIND_ROUTE, "a", "IngressReady", "Unknown");
    stage_gateway();
    stage_assert_condition(KIND_ROUTE, "a", "IngressReady", "True");

    stage_delete(KIND_REVISION, "a-00001");
    stage_assert_ready(KIND_ROUTE, "a",
                       "False/RevisionMissing: Revision \"nope\" referenced in traffic not found. "
                       "These exist: a-00002.");
}

static void test_tag_header(void **state)
{
    stage_deploy("a");
    stage_configure("config-features", "tag-header-based-routing", "enabled");
    set_traffic("{latestRevision: true, percent: 100, tag: t}");
#define SPLITS                                                                    \
    "splits: [{serviceName: a-00001, serviceNamespace: default, servicePort: 80," \
    " percent: 100, appendHeaders: {Knative-Serving-Revision: a-00001,"           \
    " Knative-Serving-Namespace: default}}]"
    const json_t *rules = stage_field(KIND_INGRESS, "a", "spec.rules");
    unit_assert_json(json_array_get(rules, 1),
                     "{hosts: [" HOST "], visibility: ExternalIP, http: {paths: ["
                     "{headers: {Knative-Serving-Tag: {exact: t}}, " SPLITS "},"
                     "{appendHeaders: {Knative-Serving-Default-Route: 'true'}, " SPLITS "}]}}");
    unit_assert_json(obj_get(json_array_get(rules, 3), "http.paths"),
                     "[{appendHeaders: {Knative-Serving-Tag: t}, " SPLITS "}]");
}

static void test_domains_and_templates(void **state)
{
    static const struct {
        const char *config_map, *key, *value, *url;
    } rows[] = {
        {"config-domain", "zebra.example", "", "http://t-a.default.zebra.example:8080"},
        {"config-domain", "other.example", "selector: {team: z}",
         "http://t-a.default.zebra.example:8080"},
        {"config-domain", "x.example", "selector: {team: x}", "http://t-a.default.x.example:8080"},
        {"config-network", "domain-template", "{{.Name}}-{{index .Labels \"team\"}}.{{.Domain}}",
         "http://t-a-x.x.example:8080"},
        {"config-network", "tag-template", "{{.Name}}-{{.Tag}}", "http://a-t-x.x.example:8080"},
        {"config-network", "default-external-scheme", "https", "https://a-t-x.x.example"},
    };
    stage_deploy("a");
    stage_patch(KIND_SERVICE, "a", "metadata: {labels: {team: x}}");
    set_traffic("{latestRevision: true, percent: 100, tag: t}");
    for (size_t i = 0; i < countof(rows); i++) {
        stage_configure(rows[i].config_map, rows[i].key, rows[i].value);
        const json_t *traffic = stage_field(KIND_SERVICE, "a", "status.traffic");
        assert_string_equal(obj_str(json_array_get(traffic, 0), "url"), rows[i].url);
    }
    stage_assert_split("a", "a-x.x.example", "a-00001=100");
    stage_assert_split("a", "a.default.svc.cluster.local", "a-00001=100");
}

static void test_cluster_local(void **state)
{
    stage_deploy("a");
    set_traffic("{latestRevision: true, percent: 100, tag: t}");
    stage_patch(KIND_CORE_SERVICE, "t-a",
                "metadata: {labels: {" LABEL_VISIBILITY ": cluster-local}}");
    stage_assert_split("a", "t-" HOST, "");
    stage_assert_split("a", "t-a.default", "a-00001=100");
    stage_assert_split("a", HOST, "a-00001=100");

    stage_patch(KIND_SERVICE, "a", "metadata: {labels: {" LABEL_VISIBILITY ": cluster-local}}");
    stage_assert_split("a", HOST, "");
    unit_assert_json(stage_field(KIND_SERVICE, "a", "status.url"),
                     "http://a.default.svc.cluster.local");

    stage_patch(KIND_SERVICE, "a", "metadata: {labels: null}");
    stage_assert_split("a", HOST, "a-00001=100");
    stage_assert_split("a", "t-" HOST, "");
}

/* Hiding a Service must not wait for its traffic block to be mended. */
static void test_cluster_local_while_a_target_is_missing(void **state)
{
    stage_deploy("a");
    set_traffic("{revisionName: nope, percent: 100}");
    stage_patch(KIND_SERVICE, "a", "metadata: {labels: {" LABEL_VISIBILITY ": cluster-local}}");
    stage_assert_split("a", HOST, "");
    stage_assert_split("a", "a.default", "a-00001=100");
}

static void test_placeholder_follows_the_load_balancer(void **state)
{
    stage_deploy("a");
    unit_assert_json(stage_field(KIND_CORE_SERVICE, "a", "spec.clusterIP"), "None");
    unit_assert_json(
        obj_get(json_array_get(stage_field(KIND_ENDPOINTS, "a", "subsets"), 0), "addresses"),
        "[{ip: 10.9.0.1}]");
    stage_patch_status(KIND_INGRESS, "a",
                       "status: {privateLoadBalancer: {ingress: [{domainInternal: lb.example}]}}");
    unit_assert_json(stage_field(KIND_CORE_SERVICE, "a", "spec.externalName"), "lb.example");
    assert_null(world_get(world, KIND_ENDPOINTS, "a"));
}

static void test_placeholder_gains_metadata_and_loses_none(void **state)
{
    stage_deploy("a");
    stage_patch(KIND_SERVICE, "a", "metadata: {labels: {key: one}, annotations: {key: one}}");
    stage_patch(KIND_SERVICE, "a", "metadata: {labels: {key: two}, annotations: {key: null}}");
    const json_t *placeholder = world_get(world, KIND_CORE_SERVICE, "a");
    assert_string_equal(obj_label(placeholder, "key"), "two");
    assert_string_equal(obj_annotation(placeholder, "key") ?: "absent", "one");
}

static void test_old_revision_is_active_until_the_gateway_has_moved(void **state)
{
    stage_deploy("a");
    stage_edit("a");
    assert_state("a-00002", "active", "a");
    stage_start("a-00002");
    assert_state("a-00001", "active", "a");
    stage_gateway();
    assert_state("a-00001", "reserve", "");
    unit_assert_json(stage_field(KIND_POD_AUTOSCALER, "a-00001", "spec.reachability"),
                     "Unreachable");

    set_traffic("{revisionName: a-00001, percent: 100}");
    assert_state("a-00001", "active", "a");
    assert_state("a-00002", "reserve", "");
}

static void test_routes_and_configurations_without_a_service(void **state)
{
    add_route("z", "configurationName: c");
    stage_assert_ready(KIND_ROUTE, "z", "False/ConfigurationMissing");
    stage_delete(KIND_ROUTE, "z");
    stage_apply("{apiVersion: serving.knative.dev/v1, kind: Configuration, metadata: {name: c},"
                " spec: {template: {spec: {containers: [{image: " STAGE_IMAGE "}]}}}}");
    assert_state("c-00001", "pending", "");
    stage_start("c-00001");

    add_route("z", "configurationName: c");
    add_route("m", "revisionName: c-00001");
    stage_assert_ready(KIND_ROUTE, "z", "True");
    stage_assert_split("m", "m.default.localhost", "c-00001=100");
    assert_state("c-00001", "active", "m,z");
    stage_delete(KIND_ROUTE, "z");
    assert_state("c-00001", "active", "m");
    stage_delete(KIND_ROUTE, "m");
    assert_state("c-00001", "reserve", "");
    assert_null(obj_annotation(world_get(world, KIND_CONFIGURATION, "c"), ANNOTATION_ROUTES));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stage_test(test_split_and_tags),
        stage_test(test_bad_traffic_changes_nothing),
        stage_test(test_status_stays_current_while_traffic_is_bad),
        stage_test(test_tag_header),
        stage_test(test_domains_and_templates),
        stage_test(test_cluster_local),
        stage_test(test_cluster_local_while_a_target_is_missing),
        stage_test(test_placeholder_follows_the_load_balancer),
        stage_test(test_placeholder_gains_metadata_and_loses_none),
        stage_test(test_old_revision_is_active_until_the_gateway_has_moved),
        stage_test(test_routes_and_configurations_without_a_service),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
