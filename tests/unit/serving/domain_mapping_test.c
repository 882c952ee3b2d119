#include "serving/stage.h"

#define HOST "app.example.org"
#define KSVC "apiVersion: serving.knative.dev/v1, kind: Service, name: a"

static void map_host(const char *ns, const char *ref)
{
    stage_apply("{apiVersion: serving.knative.dev/v1beta1, kind: DomainMapping,"
                " metadata: {name: " HOST ", namespace: %s}, spec: {ref: {%s}}}",
                ns, ref);
    stage_gateway();
}

static void test_maps_a_service(void **state)
{
    map_host("default", KSVC);
    stage_assert_ready(KIND_DOMAIN_MAPPING, HOST, "False/ResolveFailed: Service \"a\" does not");
    stage_deploy("a");
    stage_assert_ready(KIND_DOMAIN_MAPPING, HOST, "True");
    unit_assert_json(stage_field(KIND_DOMAIN_MAPPING, HOST, "status.url"), "http://" HOST ":8080");
    unit_assert_json(stage_field(KIND_INGRESS, HOST, "spec.rules"),
                     "[{hosts: [" HOST "], visibility: ExternalIP, http: {paths: [{"
                     "rewriteHost: a.default.svc.cluster.local, splits: [{serviceName: a,"
                     " serviceNamespace: default, servicePort: 80, percent: 100,"
                     " appendHeaders: {K-Original-Host: " HOST "}}]}]}}]");
    assert_int_equal(stage_restart(), 0);
}

static void test_kinds_of_target(void **state)
{
    static const struct {
        const char *ref, *want;
    } rows[] = {
        {"apiVersion: serving.knative.dev/v1, kind: Route, name: a", "True"},
        {"apiVersion: v1, kind: Service, name: a", "True"},
        {"apiVersion: serving.knative.dev/v1, kind: Configuration, name: a",
         "False/ResolveFailed: Configuration \"a\" has no status.address"},
        {"apiVersion: serving.knative.dev/v1beta1, kind: DomainMapping, name: " HOST,
         "False/ResolveFailed: DomainMapping \"" HOST "\" has the address"},
        {"apiVersion: example.com/v1, kind: Thing, name: a", "False/ResolveFailed"},
    };
    stage_deploy("a");
    for (size_t i = 0; i < countof(rows); i++) {
        map_host("default", rows[i].ref);
        stage_assert_ready(KIND_DOMAIN_MAPPING, HOST, rows[i].want);
        stage_assert_split(HOST, HOST, "a=100");
    }
}

static void test_claim_passes_to_the_next_namespace(void **state)
{
    stage_apply("{apiVersion: v1, kind: Namespace, metadata: {name: other}}");
    stage_deploy("a");
    map_host("default", KSVC);
    map_host("other", KSVC);
    stage_assert_condition(KIND_DOMAIN_MAPPING, "other/" HOST, "DomainClaimed",
                           "False/DomainAlreadyClaimed");
    stage_delete(KIND_DOMAIN_MAPPING, "other/" HOST);
    stage_assert_ready(KIND_DOMAIN_MAPPING, HOST, "True");

    map_host("other", KSVC);
    stage_delete(KIND_DOMAIN_MAPPING, HOST);
    assert_null(world_get(world, KIND_INGRESS, HOST));
    stage_assert_condition(KIND_DOMAIN_MAPPING, "other/" HOST, "DomainClaimed", "True");
}

static void test_claims_given_by_an_administrator(void **state)
{
    stage_configure("config-network", "autocreate-cluster-domain-claims", "false");
    stage_deploy("a");
    map_host("default", KSVC);
    stage_assert_ready(KIND_DOMAIN_MAPPING, HOST, "False/DomainAlreadyClaimed: No Cluster");
    stage_apply("{apiVersion: networking.internal.knative.dev/v1alpha1, kind: ClusterDomainClaim,"
                " metadata: {name: " HOST "}, spec: {namespace: default}}");
    stage_assert_split(HOST, HOST, "a=100");

    stage_delete(KIND_DOMAIN_MAPPING, HOST);
    assert_non_null(world_get(world, KIND_CLUSTER_DOMAIN_CLAIM, HOST));
    map_host("default", KSVC);
    stage_patch(KIND_CLUSTER_DOMAIN_CLAIM, HOST, "spec: {namespace: other}");
    stage_assert_split(HOST, HOST, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stage_test(test_maps_a_service),
        stage_test(test_kinds_of_target),
        stage_test(test_claim_passes_to_the_next_namespace),
        stage_test(test_claims_given_by_an_administrator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
