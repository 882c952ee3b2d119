#include "base/clock.h"
#include "base/text.h"
#include "serving/certs/secret.h"
#include "serving/certs/status.h"
#include "serving/https.h"
#include "serving/stage.h"

#define HOST "a.default.localhost"
#define MAPPED "app.example.org"
#define WILDCARD "default.localhost"
#define DAY_MS ((int64_t)24 * 3600 * 1000)

static void network(const char *key, const char *value)
{
    stage_configure("config-network", key, value);
    stage_gateway();
}

static void deploy_secure(void)
{
    network("external-domain-tls", "enabled");
    stage_deploy("a");
}

static const char *own_certificate(void)
{
    return obj_name(json_array_get(world_list(world, KIND_CERTIFICATE), 0));
}

static int64_t not_after_ms(const char *name)
{
    int64_t ms = 0;
    time_parse(json_string_value(stage_field(KIND_CERTIFICATE, name, "status.notAfter")), &ms);
    return ms;
}

static void assert_provisioned(enum kind_id kind, const char *want, const char *part)
{
    const char *name = kind == KIND_ROUTE ? "a" : MAPPED;
    stage_assert_condition(kind, name, CERTIFICATE_PROVISIONED, want);
    unit_assert_contains(condition_message(world_get(world, kind, name), CERTIFICATE_PROVISIONED),
                         part);
}

/* Replaces the data and keeps the rest, as `kubectl apply` does. */
static void put_secret(const char *ns, const char *name, const struct tls_identity *identity)
{
    json_auto_t *secret = secret_new_tls(ns, name, identity, NULL);
    scoped(free_drop) char *text = obj_dump(secret), *key = xasprintf("%s/%s", ns, name);
    if (world_get(world, KIND_SECRET, key))
        stage_patch(KIND_SECRET, key, "%s", text);
    else
        stage_apply("%s", text);
    stage_gateway();
}

static struct tls_identity authority_for(int days)
{
    scoped(err_fini) struct err err = {0};
    struct tls_identity ca = {0};
    assert_true(tls_make_authority_at("test", world->now_ms, days, &ca, &err));
    return ca;
}

static void give_secret(const char *name, const char *host, int64_t from_ms, int days)
{
    scoped(err_fini) struct err err = {0};
    scoped(tls_identity_fini) struct tls_identity ca = authority_for(999), leaf = {0};
    assert_true(tls_make_server_at(&ca, (const char *[]){host, NULL}, from_ms, days, &leaf, &err));
    put_secret("default", name, &leaf);
}

static void use_issuer(const char *spec)
{
    stage_apply("{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: mine},"
                " spec: %s}",
                spec);
    stage_configure("config-certmanager", "issuerRef", "{kind: ClusterIssuer, name: mine}");
    stage_gateway();
}

static void map_host(const char *tls)
{
    stage_apply("{apiVersion: serving.knative.dev/v1beta1, kind: DomainMapping,"
                " metadata: {name: " MAPPED "}, spec: {tls: %s,"
                " ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: a}}}",
                tls);
    stage_gateway();
}

static void test_switching_on_and_off(void **state)
{
    stage_deploy("a");
    assert_null(world_get(world, KIND_SECRET, SYSTEM_NAMESPACE "/knap-local-ca"));
    network("auto-tls", "Enabled");
    stage_assert_ready(KIND_SERVICE, "a", "True");
    assert_provisioned(KIND_ROUTE, "True/: ", "");
    unit_assert_json(stage_field(KIND_SERVICE, "a", "status.url"), "https://" HOST ":8443");
    scoped(free_drop) char *name =
        xasprintf("route-%s", obj_uid(world_get(world, KIND_ROUTE, "a")));
    scoped(free_drop) char *tls =
        xasprintf("[{hosts: [" HOST "], secretName: %s, secretNamespace: default}]", name);
    unit_assert_json(stage_field(KIND_INGRESS, "a", "spec.tls"), tls);
    assert_int_equal(not_after_ms(name), world->now_ms + 90 * DAY_MS);
    assert_int_equal(stage_restart(), 0);

    network("auto-tls", "Disabled");
    assert_provisioned(KIND_ROUTE, "True/TLSNotEnabled", "");
    assert_null(stage_field(KIND_INGRESS, "a", "spec.tls"));
    assert_null(world_get(world, KIND_SECRET, name));
}

static void test_switching_off_does_not_wait_for_traffic(void **state)
{
    deploy_secure();
    stage_patch(KIND_SERVICE, "a", "spec: {traffic: [{revisionName: none, percent: 100}]}");
    assert_non_null(stage_field(KIND_INGRESS, "a", "spec.tls"));
    unit_assert_json(stage_field(KIND_ROUTE, "a", "status.url"), "https://" HOST ":8443");
    network("external-domain-tls", "disabled");
    assert_null(stage_field(KIND_INGRESS, "a", "spec.tls"));
    assert_int_equal(json_array_size(world_list(world, KIND_CERTIFICATE)), 0);
}

static void test_tags_and_visibility(void **state)
{
    deploy_secure();
    stage_patch(KIND_SERVICE, "a",
                "spec: {traffic: [{latestRevision: true, percent: 100, tag: v}]}");
    scoped(free_drop) char *name =
        xasprintf("route-%s-7798903", obj_uid(world_get(world, KIND_ROUTE, "a")));
    unit_assert_json(stage_field(KIND_CERTIFICATE, name, "spec.dnsNames"), "[v-" HOST "]");
    unit_assert_json(
        obj_get(json_array_get(stage_field(KIND_ROUTE, "a", "status.traffic"), 0), "url"),
        "https://v-" HOST ":8443");

    stage_patch(KIND_SERVICE, "a", "metadata: {labels: {" LABEL_VISIBILITY ": cluster-local}}");
    assert_provisioned(KIND_ROUTE, "True/TLSNotEnabled", "cluster-local");
    assert_int_equal(json_array_size(world_list(world, KIND_CERTIFICATE)), 0);
}

static void test_renewal_with_a_third_left(void **state)
{
    deploy_secure();
    int64_t first_ms = not_after_ms(own_certificate());
    world_advance(world, 59 * DAY_MS);
    assert_int_equal(not_after_ms(own_certificate()), first_ms);
    world_advance(world, DAY_MS);
    assert_true(not_after_ms(own_certificate()) > first_ms + 59 * DAY_MS);
    stage_assert_ready(KIND_SERVICE, "a", "True");
}

static void test_new_names_and_a_lost_secret(void **state)
{
    deploy_secure();
    network("domain-template", "{{.Name}}-x.{{.Domain}}");
    stage_delete(KIND_SECRET, own_certificate());
    stage_gateway();
    json_auto_t *names = unit_yaml("[a-x.localhost]");
    scoped(secret_report_fini) struct secret_report report =
        secret_examine(world_get(world, KIND_SECRET, own_certificate()), "", names, world->now_ms);
    assert_int_equal(report.verdict, SECRET_GOOD);
    stage_assert_ready(KIND_SERVICE, "a", "True");
}

static void test_without_an_issuer(void **state)
{
    stage_configure("config-certmanager", "issuerRef", "{kind: ClusterIssuer, name: mine}");
    deploy_secure();
    assert_provisioned(KIND_ROUTE, "True/HTTPDowngrade", "ClusterIssuer \"mine\"");
    unit_assert_json(stage_field(KIND_SERVICE, "a", "status.url"), "http://" HOST ":8080");
    network("http-protocol", "redirected");
    stage_assert_ready(KIND_SERVICE, "a", "False/CertificateProvisionFailed");

    use_issuer("{ca: {secretName: ca}}");
    stage_assert_ready(KIND_CLUSTER_ISSUER, "mine", "False/ErrInitIssuer");
    assert_provisioned(KIND_ROUTE, "False", "Secret \"ca\" does not exist");
    scoped(tls_identity_fini) struct tls_identity ca = authority_for(999);
    put_secret(SYSTEM_NAMESPACE, "ca", &ca);
    stage_assert_ready(KIND_CLUSTER_ISSUER, "mine", "True");
    stage_assert_ready(KIND_SERVICE, "a", "True");
}

static void test_back_off_outlasts_a_restart(void **state)
{
    static const int64_t waits_s[] = {15, 60, 240, 960, 3840, 15360, 21600, 21600};
    deploy_secure();
    put_secret(SYSTEM_NAMESPACE, "ca", &(struct tls_identity){"junk", "junk"});
    use_issuer("{ca: {secretName: ca}}");
    for (size_t i = 0; i < countof(waits_s); i++) {
        const json_t *certificate = world_get(world, KIND_CERTIFICATE, own_certificate());
        assert_string_equal(status_note(certificate, NOTE_RETRY_AT),
                            time_format(world->now_ms + waits_s[i] * 1000).text);
        assert_int_equal(stage_restart(), 0);
        world_advance(world, waits_s[i] * 1000);
    }
    stage_assert_condition(KIND_CERTIFICATE, own_certificate(), CONDITION_RENEWING,
                           "False/IssueFailed: Cannot issue a certificate: the authority's");
    stage_assert_ready(KIND_SERVICE, "a", "True");

    use_issuer("{selfSigned: {}}");
    assert_null(stage_field(KIND_CERTIFICATE, own_certificate(), "status.annotations"));
}

static void test_an_authority_that_runs_out(void **state)
{
    scoped(tls_identity_fini) struct tls_identity ca = authority_for(2);
    put_secret(SYSTEM_NAMESPACE, "ca", &ca);
    use_issuer("{ca: {secretName: ca}}");
    deploy_secure();
    assert_int_equal(not_after_ms(own_certificate()), world->now_ms + 2 * DAY_MS);
    world_advance(world, 3 * DAY_MS);
    stage_assert_ready(KIND_CERTIFICATE, own_certificate(), "False/Expired");
    assert_provisioned(KIND_ROUTE, "False", "the authority's certificate has expired");
    stage_assert_ready(KIND_CLUSTER_ISSUER, "mine", "False");
    unit_assert_json(stage_field(KIND_SERVICE, "a", "status.url"), "https://" HOST ":8443");
}

static void test_wildcards(void **state)
{
    deploy_secure();
    network("namespace-wildcard-cert-selector", "{matchLabels: {wild: 'yes'}}");
    assert_null(world_get(world, KIND_CERTIFICATE, WILDCARD));
    stage_patch(KIND_NAMESPACE, "default", "metadata: {labels: {wild: 'yes'}}");
    stage_gateway();
    unit_assert_json(stage_field(KIND_CERTIFICATE, WILDCARD, "spec"),
                     "{dnsNames: ['*." WILDCARD "'], domain: localhost, secretName: " WILDCARD "}");
    assert_int_equal(json_array_size(world_list(world, KIND_CERTIFICATE)), 1);
    stage_assert_ready(KIND_SERVICE, "a", "True");

    give_secret(WILDCARD, "*." WILDCARD, world->now_ms, 3);
    assert_int_equal(not_after_ms(WILDCARD), world->now_ms + 3 * DAY_MS);
    world_advance(world, 3 * DAY_MS);
    assert_provisioned(KIND_ROUTE, "False/CertificateProvisionFailed", "expired at");

    network("namespace-wildcard-cert-selector", "");
    assert_null(world_get(world, KIND_CERTIFICATE, WILDCARD));
    assert_non_null(world_get(world, KIND_SECRET, WILDCARD));
    stage_assert_ready(KIND_SERVICE, "a", "True");
}

static void test_secret_of_a_mapping(void **state)
{
    stage_deploy("a");
    map_host("{secretName: s}");
    assert_provisioned(KIND_DOMAIN_MAPPING, "False", "Secret \"s\" does not exist");
    scoped(tls_identity_fini) struct tls_identity one = authority_for(1), two = authority_for(1);
    put_secret("default", "s", &(struct tls_identity){one.cert, two.key});
    assert_provisioned(KIND_DOMAIN_MAPPING, "False", "with this key");
    give_secret("s", "other.example.org", world->now_ms, 1);
    assert_provisioned(KIND_DOMAIN_MAPPING, "False", "no certificate for " MAPPED);

    give_secret("s", "*.example.org", world->now_ms + DAY_MS, 1);
    assert_provisioned(KIND_DOMAIN_MAPPING, "False", "not valid until");
    world_advance(world, DAY_MS);
    assert_provisioned(KIND_DOMAIN_MAPPING, "True/CertificateExternallyProvided", "");
    unit_assert_json(stage_field(KIND_DOMAIN_MAPPING, MAPPED, "status.url"),
                     "https://" MAPPED ":8443");
    world_advance(world, DAY_MS);
    stage_assert_ready(KIND_DOMAIN_MAPPING, MAPPED, "False/CertificateProvisionFailed");
    stage_assert_ready(KIND_SERVICE, "a", "True");

    network("external-domain-tls", "enabled");
    assert_null(world_get(world, KIND_CERTIFICATE, MAPPED));
    map_host("null");
    stage_assert_ready(KIND_CERTIFICATE, MAPPED, "True");
    stage_assert_ready(KIND_DOMAIN_MAPPING, MAPPED, "True");
}

/* No order starts here, so no server is called. */
static void test_acme_orders_only_for_a_served_host(void **state)
{
    use_issuer("{acme: {server: 'https://127.0.0.1:1/dir', privateKeySecretRef: {name: account}}}");
    stage_assert_ready(KIND_CLUSTER_ISSUER, "mine", "True");
    stage_deploy("a");
    stage_apply("{apiVersion: networking.internal.knative.dev/v1alpha1, kind: Certificate,"
                " metadata: {name: c}, spec: {secretName: c, dnsNames: [" HOST "]}}");
    stage_assert_ready(KIND_CERTIFICATE, "c", "Unknown/HostNotServed");
    stage_patch(KIND_CERTIFICATE, "c", "spec: {dnsNames: ['*." WILDCARD "']}");
    stage_assert_ready(KIND_CERTIFICATE, "c", "False/WildcardNeedsSecret");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stage_test(test_switching_on_and_off),
        stage_test(test_switching_off_does_not_wait_for_traffic),
        stage_test(test_tags_and_visibility),
        stage_test(test_renewal_with_a_third_left),
        stage_test(test_new_names_and_a_lost_secret),
        stage_test(test_without_an_issuer),
        stage_test(test_back_off_outlasts_a_restart),
        stage_test(test_an_authority_that_runs_out),
        stage_test(test_wildcards),
        stage_test(test_secret_of_a_mapping),
        stage_test(test_acme_orders_only_for_a_served_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
