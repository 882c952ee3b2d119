#include "unit.h"

#include "api/config.h"
#include "api/keys.h"
#include "api/object.h"
#include "api/scaling.h"
#include "api/template.h"
#include "base/text.h"

static void apply(struct config *config, const char *name, const char *yaml)
{
    json_auto_t *data = unit_yaml(yaml);
    scoped(err_fini) struct err err = {0};
    if (!config_apply(config, name, data, &err))
        fail_msg("%s: %s", yaml, err.message);
}

static void test_values_and_legacy_spellings(void **state)
{
    scoped(config_fini) struct config config;
    config_init(&config);
    assert_int_equal(config.autoscaler.stable_window_ms, 60000);
    assert_int_equal(config.defaults.response_start_timeout_seconds, 300);
    assert_true(config_list_has(config.deployment.registries_skipping_tag_resolving, "ko.local"));

    apply(&config, "config-deployment", "{registriesSkippingTagResolving: 'a.io, b:5000', x: z}");
    assert_true(config_list_has(config.deployment.registries_skipping_tag_resolving, "b:5000"));
    assert_false(config_list_has(config.deployment.registries_skipping_tag_resolving, "ko.local"));
    apply(&config, "config-network",
          "{ingress.class: old, ingress-class: new, autoTLS: Enabled, httpProtocol: Redirected}");
    assert_string_equal(config.network.ingress_class, "new");
    assert_true(config.network.external_domain_tls);
    assert_int_equal(config.network.http_protocol, PLAIN_HTTP_REDIRECTED);
    apply(&config, "config-gc",
          "{retain-since-create-time: disabled, max-non-active-revisions: Disabled}");
    assert_int_equal(config.gc.retain_since_create_ms, CONFIG_DISABLED);
    assert_int_equal(config.gc.max_non_active, CONFIG_DISABLED);
    apply(&config, "config-observability",
          "{metrics.backend-destination: prometheus, metrics.reporting-period-seconds: '7'}");
    assert_string_equal(config.observability.metrics_protocol, "prometheus");
    assert_int_equal(config.observability.metrics_interval_ms, 7000);
    apply(&config, "config-features",
          "{kubernetes.podspec-affinity: Allowed, multi-container: allowed, "
          "kubernetes.podspec-volumes-emptydir: what}");
    assert_true(config.features.on[FEATURE_AFFINITY]);
    assert_false(config.features.on[FEATURE_MULTI_CONTAINER]);
    assert_true(config.features.on[FEATURE_VOLUMES_EMPTY_DIR]);

    apply(&config, "config-network", "null");
    assert_false(config.network.external_domain_tls);
}

static void test_a_bad_value_changes_nothing(void **state)
{
    static const char *const rows[][3] = {
        {"config-autoscaler", "stable-window: 5s", "stable-window"},
        {"config-autoscaler", "stable-window: '60'", "stable-window"},
        {"config-autoscaler", "scale-down-delay: 1.5s", "scale-down-delay"},
        {"config-autoscaler", "max-scale-up-rate: '1'", "max-scale-up-rate"},
        {"config-autoscaler", "target-burst-capacity: '-2'", "target-burst-capacity"},
        {"config-autoscaler", "enable-scale-to-zero: maybe", "enable-scale-to-zero"},
        {"config-autoscaler", "initial-scale: '0'", "initial-scale"},
        {"config-autoscaler", "{min-scale: '3', max-scale: '2'}", "min-scale"},
        {"config-autoscaler", "max-scale-limit: '2'", "max-scale"},
        {"config-autoscaler", "pod-autoscaler-class: x.knative.dev", "pod-autoscaler-class"},
        {"config-defaults", "revision-timeout-seconds: '601'", "revision-timeout-seconds"},
        {"config-defaults", "revision-cpu-limit: lots", "revision-cpu-limit"},
        {"config-defaults", "container-name-template: '{{.No}}'", "container-name-template"},
        {"config-deployment", "progressDeadline: 0s", "progressDeadline"},
        {"config-deployment", "registry-ca: /etc/ca.pem", "registry-ca"},
        {"config-network", "domain-template: '{{.Name'", "domain-template"},
        {"config-network", "domain-template: '{{.Name}}/x'", "domain-template"},
        {"config-network", "http-protocol: sometimes", "http-protocol"},
        {"config-network", "rollout-duration: 10s", "rollout-duration"},
        {"config-domain", "a.com: 'selector: [x]'", "a.com"},
        {"config-domain", "A_B: ''", "A_B"},
        {"config-gc", "max-non-active-revisions: '5'", "min-non-active-revisions"},
        {"config-observability", "tracing-sampling-rate: '2'", "tracing-sampling-rate"},
        {"config-tracing", "enable: 'true'", "zipkin-endpoint"},
        {"config-certmanager", "issuerRef: '{'", "issuerRef"},
    };
    scoped(config_fini) struct config config;
    config_init(&config);
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *data = unit_yaml(rows[i][1]);
        scoped(err_fini) struct err err = {0};
        struct config before;
        memcpy(&before, &config, sizeof before);
        if (config_apply(&config, rows[i][0], data, &err) || err.cause_count != 1 ||
            !text_eq(err.causes[0].path, rows[i][2]))
            fail_msg("%s: %s", rows[i][1], err.message ?: "accepted");
        assert_memory_equal(&before, &config, sizeof config);
    }
}

static void assert_domain(const struct config *config, const char *labels, const char *want)
{
    json_auto_t *map = unit_yaml(labels);
    assert_string_equal(config_domain_for(config, map), want);
}

static void test_domains(void **state)
{
    scoped(config_fini) struct config config;
    config_init(&config);
    assert_domain(&config, "{}", "svc.cluster.local");
    apply(&config, "config-domain",
          "{localhost: '', z.com: '', w.com: '', _example: '{', one.com: 'selector: {a: b}', "
          "two.com: 'selector: {a: b, c: d}'}");
    assert_domain(&config, "{a: x}", "w.com");
    assert_domain(&config, "{a: b}", "one.com");
    assert_domain(&config, "{a: b, c: d, e: f}", "two.com");
    assert_domain(&config, "{a: b, " LABEL_VISIBILITY ": cluster-local}", "svc.cluster.local");
}

static void test_first_start_keeps_the_host_closed(void **state)
{
    scoped(config_fini) struct config config;
    config_init(&config);
    json_auto_t *maps = config_first_start();
    struct err err = {0};
    obj_each(map, maps)
        assert_true(config_apply(&config, obj_name(map), obj_get(map, "data"), &err));
    assert_domain(&config, "{}", "localhost");
    assert_true(config.network.autocreate_cluster_domain_claims);
    for (enum feature f = FEATURE_NONE; f < FEATURE_COUNT; f++)
        if (text_has_prefix(feature_key(f), "kubernetes."))
            assert_int_equal(config.features.on[f], !feature_reaches_host(f));
}

static void test_annotations_override(void **state)
{
    scoped(config_fini) struct config config;
    config_init(&config);
    apply(&config, "config-network", "{external-domain-tls: enabled, rollout-duration: '5'}");
    json_auto_t *set = unit_yaml(
        "{serving.knative.dev/rolloutDuration: 2m, serving.knative.dev/progress-deadline: 9s,"
        " networking.knative.dev/ingress-class: mine, networking.knative.dev/disable-auto-tls: "
        "'true'}");
    assert_int_equal(config_rollout_duration_ms(&config, NULL), 5000);
    assert_int_equal(config_rollout_duration_ms(&config, set), 120000);
    assert_int_equal(config_progress_deadline_ms(&config, set), 9000);
    assert_string_equal(config_ingress_class(&config, set), "mine");
    assert_true(config_external_domain_tls(&config, NULL));
    assert_false(config_external_domain_tls(&config, set));
}

/* The keys of `yaml` lack their prefix. */
static struct scaling scale(const char *settings, const char *yaml, int64_t concurrency,
                            struct err *err)
{
    scoped(config_fini) struct config config;
    config_init(&config);
    apply(&config, "config-autoscaler", settings);
    json_auto_t *bare = unit_yaml(yaml), *annotations = json_object();
    obj_each_key(key, bare) {
        scoped(free_drop) char *full = xasprintf(PREFIX_AUTOSCALING "%s", key);
        json_object_set(annotations, full, json_object_get(bare, key));
    }
    struct scaling scaling;
    bool ok = scaling_parse(&config, annotations, concurrency, &scaling, err);
    assert_int_equal(ok, err->cause_count == 0);
    return scaling;
}

static void test_targets(void **state)
{
    static const struct {
        const char *settings, *annotations;
        int64_t concurrency;
        double total, target;
    } rows[] = {
        {"{}", "{}", 0, 100, 70},
        {"{}", "{}", 1, 1, 0.7},
        {"{}", "target: '10'", 0, 10, 7},
        {"{}", "target: '10'", 4, 4, 2.8},
        {"{}", "{target: '2', targetUtilizationPercentage: '50'}", 4, 2, 1},
        {"container-concurrency-target-percentage: '0.5'", "{}", 0, 100, 50},
        {"container-concurrency-target-percentage: '50'", "metric: rps", 4, 200, 140},
        {"{}", "{class: hpa.autoscaling.knative.dev, target: '80'}", 4, 80, 80},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct err err = {0};
        struct scaling got =
            scale(rows[i].settings, rows[i].annotations, rows[i].concurrency, &err);
        assert_null(err.message);
        assert_float_equal(got.total, rows[i].total, 1e-6);
        assert_float_equal(got.target, rows[i].target, 1e-6);
    }
}

static void test_bounds(void **state)
{
    scoped(err_fini) struct err err = {0};
    struct scaling got =
        scale("{}",
              "{maxScale: '9', max-scale: '2', initial-scale: '4', stable-window: 10s,"
              " metric-aggregation-algorithm: weightedExponential}",
              0, &err);
    assert_int_equal(got.max_scale, 2);
    assert_int_equal(got.initial_scale, 2);
    assert_int_equal(got.stable_window_ms, 10000);
    assert_true(got.weighted_average);

    got = scale("{min-scale: '1', max-scale: '3', max-scale-limit: '5'}",
                "{min-scale: x, max-scale: '6', initial-scale: '0', metric: cpu, window: 2h}", 0,
                &err);
    assert_int_equal(err.cause_count, 5);
    assert_int_equal(got.min_scale, 1);
    assert_int_equal(got.max_scale, 3);
    assert_int_equal(got.initial_scale, 1);
    assert_int_equal(got.metric, SCALING_CONCURRENCY);

    assert_string_equal(scaling_suggest(PREFIX_AUTOSCALING "minscale"),
                        PREFIX_AUTOSCALING "min-scale");
    assert_null(scaling_suggest(PREFIX_AUTOSCALING "minScale"));
}

static void test_templates(void **state)
{
    static const char *const rows[][2] = {
        {"{{.Name}}.{{ .Namespace }}.{{.Domain}}", "app.ns.example.com"},
        {"{{index .Annotations \"a.b/sub\"}}-{{.Labels.team}}{{.Labels.absent}}", "x-red"},
        {"{{if index .Annotations `absent`}}a{{else if eq .Labels.team \"blue\" "
         "\"red\"}}b{{else}}c{{end}}",
         "b"},
        {"{{with .Labels.team}}{{.}}.{{$.Name}}{{end}}", "red.app"},
        {"{{or .Labels.absent .Name}}{{\"team\" | index .Labels}}", "appred"},
        {"{{if and (ne .Name \"app\") (not .Labels.absent)}}a{{else}}b{{end}}", "b"},
        {"a \n{{- .Name -}} \n b{{/* note */}}", "aappb"},
        {"{{.Nome}}"},
        {"{{.Name"},
        {"{{.Labels}}"},
        {"{{end}}"},
        {"{{if .Name}}a"},
        {"{{if .Name}}a{{else}}{{.Nome}}{{end}}"},
        {"{{printf \"%s\" .Name}}"},
        {"{{index .Labels}}"},
        {"{{index .Labels \"a"},
        {"{{/*"},
        {"{{((((((((((((((((((((((((((((((((((.Name))))))))))))))))))))))))))))))))))}}"},
    };
    json_auto_t *route =
        unit_yaml("metadata: {namespace: ns, labels: {team: red}, annotations: {a.b/sub: x}}");
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(err_fini) struct err err = {0};
        scoped(free_drop) char *got =
            template_domain(rows[i][0], "app", route, "example.com", &err);
        if (rows[i][1] ? !text_eq(got, rows[i][1]) : got != NULL)
            fail_msg("%s gives %s", rows[i][0], got ?: err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_values_and_legacy_spellings),
        cmocka_unit_test(test_a_bad_value_changes_nothing),
        cmocka_unit_test(test_domains),
        cmocka_unit_test(test_first_start_keeps_the_host_closed),
        cmocka_unit_test(test_annotations_override),
        cmocka_unit_test(test_targets),
        cmocka_unit_test(test_bounds),
        cmocka_unit_test(test_templates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
