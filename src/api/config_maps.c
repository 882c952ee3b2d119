#include "api/config_maps.h"

#include <strings.h>

#include "api/keys.h"
#include "api/names.h"
#include "api/request_template.h"
#include "api/runtime_class.h"
#include "api/selector.h"
#include "api/template.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/networks.h"
#include "base/text.h"
#include "base/yaml.h"

#define ROW(key_, type_, member, fallback_)                                            \
    .key = (key_), .type = SETTING_##type_, .offset = offsetof(struct config, member), \
    .fallback = (fallback_)
#define UNUSED(key_, type_) .key = (key_), .type = SETTING_##type_, .flags = SETTING_CHECK_ONLY

static const char *text_at(const struct config_reading *r, const char *key)
{
    return json_string_value(json_object_get(r->data, key));
}

/* The mapping that the key holds as YAML; NULL if it is empty or bad. */
static json_t *yaml_at(struct config_reading *r, const char *key)
{
    if (text_empty(text_at(r, key)))
        return NULL;
    scoped(err_fini) struct err err = {0};
    json_auto_t *value = yaml_parse_one(slice_of(text_at(r, key)), &err);
    if (json_is_object(value)) {
        json_array_append(r->held, value);
        return value;
    }
    if (!json_is_null(value))
        err_add_cause(r->err, key, "must be a YAML mapping%s%s", value ? "" : ": ",
                      value ? "" : err.message);
    return NULL;
}

static void check_at_most(struct config_reading *r, const char *key, int32_t value,
                          const char *limit_key, int32_t limit)
{
    if (value > limit)
        err_add_cause(r->err, key, "%d must not be above %s, which is %d", value, limit_key, limit);
}

static const struct setting autoscaler_settings[] = {
    {ROW("pod-autoscaler-class", TEXT, autoscaler.class_name, AUTOSCALER_CLASS_KPA)},
    {ROW("container-concurrency-target-default", REAL, autoscaler.concurrency_target, "100"),
     .min = 0.01},
    {ROW("requests-per-second-target-default", REAL, autoscaler.rps_target, "200"), .min = 0.01},
    {ROW("container-concurrency-target-percentage", REAL, autoscaler.utilization, "70"), .max = 100,
     .flags = SETTING_ABOVE_MIN},
    {ROW("target-burst-capacity", REAL, autoscaler.target_burst_capacity, "211"),
     .flags = SETTING_OR_MINUS_ONE},
    {ROW("activator-capacity", REAL, autoscaler.activator_capacity, "100"), .min = 1},
    {ROW("stable-window", DURATION, autoscaler.stable_window_ms, "60s"), .min = 6, .max = 3600,
     .flags = SETTING_WHOLE_SECONDS},
    {ROW("panic-window-percentage", REAL, autoscaler.panic_window_percentage, "10"), .min = 1,
     .max = 100},
    {ROW("panic-threshold-percentage", REAL, autoscaler.panic_threshold_percentage, "200")},
    {ROW("max-scale-up-rate", REAL, autoscaler.max_scale_up_rate, "1000"), .min = 1,
     .flags = SETTING_ABOVE_MIN},
    {ROW("max-scale-down-rate", REAL, autoscaler.max_scale_down_rate, "2"), .min = 1,
     .flags = SETTING_ABOVE_MIN},
    {ROW("enable-scale-to-zero", BOOL, autoscaler.enable_scale_to_zero, "true")},
    {ROW("scale-to-zero-grace-period", DURATION, autoscaler.grace_period_ms, "30s"),
     .flags = SETTING_ABOVE_MIN},
    {ROW("scale-to-zero-pod-retention-period", DURATION, autoscaler.retention_period_ms, "0s")},
    {ROW("least-stay", DURATION, autoscaler.least_stay_ms, "10s"), .max = 3600},
    {ROW("longest-wait", DURATION, autoscaler.longest_wait_ms, "4m"), .min = 1, .max = 3600},
    {ROW("scale-down-delay", DURATION, autoscaler.scale_down_delay_ms, "0s"),
     .flags = SETTING_WHOLE_SECONDS},
    {ROW("initial-scale", INT, autoscaler.initial_scale, "1")},
    {ROW("allow-zero-initial-scale", BOOL, autoscaler.allow_zero_initial_scale, "false")},
    {ROW("min-scale", INT, autoscaler.min_scale, "0")},
    {ROW("max-scale", INT, autoscaler.max_scale, "0")},
    {ROW("max-scale-limit", INT, autoscaler.max_scale_limit, "0")},
    {0},
};

static void finish_autoscaler(struct config_reading *r)
{
    struct config_autoscaler *c = &r->config->autoscaler;
    if (c->utilization > 1)
        c->utilization /= 100;
    if (!setting_is_autoscaler_class(c->class_name))
        err_add_cause(r->err, "pod-autoscaler-class", "invalid value \"%s\": must be %s or %s",
                      c->class_name, AUTOSCALER_CLASS_KPA, AUTOSCALER_CLASS_HPA);
    if (c->initial_scale == 0 && !c->allow_zero_initial_scale)
        err_add_cause(r->err, "initial-scale", "0 needs allow-zero-initial-scale: \"true\"");
    if (c->max_scale)
        check_at_most(r, "min-scale", c->min_scale, "max-scale", c->max_scale);
    if (c->max_scale_limit && (c->max_scale == 0 || c->max_scale > c->max_scale_limit))
        err_add_cause(r->err, "max-scale", "must be between 1 and max-scale-limit, which is %d",
                      c->max_scale_limit);
}

static const struct setting defaults_settings[] = {
    {ROW("revision-timeout-seconds", INT, defaults.timeout_seconds, "300")},
    {ROW("max-revision-timeout-seconds", INT, defaults.max_timeout_seconds, "600")},
    {ROW("revision-response-start-timeout-seconds", INT, defaults.response_start_timeout_seconds,
         NULL)},
    {ROW("revision-idle-timeout-seconds", INT, defaults.idle_timeout_seconds, "0")},
    {ROW("container-concurrency", INT, defaults.container_concurrency, "0")},
    {ROW("container-concurrency-max-limit", INT, defaults.container_concurrency_max, "1000"),
     .min = 1},
    {ROW("allow-container-concurrency-zero", BOOL, defaults.allow_container_concurrency_zero,
         "true")},
    {ROW("container-name-template", TEXT, defaults.container_name_template, "user-container")},
    {ROW("init-container-name-template", TEXT, defaults.init_container_name_template,
         "init-container")},
    {ROW("revision-cpu-request", QUANTITY, defaults.requests.cpu, NULL)},
    {ROW("revision-memory-request", QUANTITY, defaults.requests.memory, NULL)},
    {ROW("revision-ephemeral-storage-request", QUANTITY, defaults.requests.ephemeral_storage,
         NULL)},
    {ROW("revision-cpu-limit", QUANTITY, defaults.limits.cpu, NULL)},
    {ROW("revision-memory-limit", QUANTITY, defaults.limits.memory, NULL)},
    {ROW("revision-ephemeral-storage-limit", QUANTITY, defaults.limits.ephemeral_storage, NULL)},
    {0},
};

static void check_name_template(struct config_reading *r, const char *key, const char *text)
{
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *name = template_container(text, NULL, &err);
    if (!name)
        err_add_cause(r->err, key, "%s", err.message);
}

static void finish_defaults(struct config_reading *r)
{
    static const char timeout[] = "revision-timeout-seconds";
    static const char response_start[] = "revision-response-start-timeout-seconds";
    struct config_defaults *c = &r->config->defaults;
    if (!text_at(r, response_start))
        c->response_start_timeout_seconds = c->timeout_seconds;

    const char *links = text_at(r, "enable-service-links") ?: "false";
    if (strcasecmp(links, "true") == 0)
        c->enable_service_links = CONFIG_ON;
    else if (strcasecmp(links, "false") == 0)
        c->enable_service_links = CONFIG_OFF;

    check_at_most(r, timeout, c->timeout_seconds, "max-revision-timeout-seconds",
                  c->max_timeout_seconds);
    check_at_most(r, response_start, c->response_start_timeout_seconds, timeout,
                  c->timeout_seconds);
    check_at_most(r, "revision-idle-timeout-seconds", c->idle_timeout_seconds, timeout,
                  c->timeout_seconds);
    check_at_most(r, "container-concurrency", c->container_concurrency,
                  "container-concurrency-max-limit", c->container_concurrency_max);
    check_name_template(r, "container-name-template", c->container_name_template);
    check_name_template(r, "init-container-name-template", c->init_container_name_template);
}

static const struct setting deployment_settings[] = {
    {ROW("progress-deadline", DURATION, deployment.progress_deadline_ms, "600s"),
     .legacy = {"progressDeadline"}, .flags = SETTING_ABOVE_MIN | SETTING_WHOLE_SECONDS},
    {ROW("digest-resolution-timeout", DURATION, deployment.digest_resolution_timeout_ms, "10s"),
     .legacy = {"digestResolutionTimeout"}, .flags = SETTING_ABOVE_MIN},
    {ROW("registries-skipping-tag-resolving", TEXT, deployment.registries_skipping_tag_resolving,
         "kind.local,ko.local,dev.local"),
     .legacy = {"registriesSkippingTagResolving"}},
    {ROW("insecure-registries", TEXT, deployment.insecure_registries, "")},
    {ROW("registry-ca", TEXT, deployment.registry_ca, "")},
    {ROW("pod-is-always-schedulable", BOOL, deployment.pod_is_always_schedulable, "false")},
    {UNUSED("queue-sidecar-cpu-request", QUANTITY), .legacy = {"queueSidecarCPURequest"}},
    {UNUSED("queue-sidecar-cpu-limit", QUANTITY), .legacy = {"queueSidecarCPULimit"}},
    {UNUSED("queue-sidecar-memory-request", QUANTITY), .legacy = {"queueSidecarMemoryRequest"}},
    {UNUSED("queue-sidecar-memory-limit", QUANTITY), .legacy = {"queueSidecarMemoryLimit"}},
    {UNUSED("queue-sidecar-ephemeral-storage-request", QUANTITY),
     .legacy = {"queueSidecarEphemeralStorageRequest"}},
    {UNUSED("queue-sidecar-ephemeral-storage-limit", QUANTITY),
     .legacy = {"queueSidecarEphemeralStorageLimit"}},
    {UNUSED("default-affinity-type", WORD),
     SETTING_WORDS("prefer-spread-revision-over-nodes", "none")},
    {0},
};

static void finish_deployment(struct config_reading *r)
{
    const char *ca = r->config->deployment.registry_ca;
    if (slice_trim(slice_of(ca)).len && !strstr(ca, "-----BEGIN CERTIFICATE-----"))
        err_add_cause(r->err, "registry-ca", "must hold certificates in PEM form");
    scoped(err_fini) struct err err = {0};
    json_auto_t *classes = runtime_classes_read(r->data, &err);
    if (!classes)
        err_add_cause(r->err, RUNTIME_CLASS_KEY, "%s", err.message);
}

static const struct setting network_settings[] = {
    {ROW("ingress-class", TEXT, network.ingress_class, "istio.ingress.networking.knative.dev"),
     .legacy = {"ingress.class"}},
    {ROW("certificate-class", TEXT, network.certificate_class,
         "cert-manager.certificate.networking.knative.dev"),
     .legacy = {"certificate.class"}},
    {ROW("domain-template", TEXT, network.domain_template, "{{.Name}}.{{.Namespace}}.{{.Domain}}"),
     .legacy = {"domainTemplate"}},
    {ROW("tag-template", TEXT, network.tag_template, "{{.Tag}}-{{.Name}}"),
     .legacy = {"tagTemplate"}},
    {ROW("external-domain-tls", BOOL, network.external_domain_tls, "disabled"),
     .legacy = {"auto-tls", "autoTLS"}},
    {ROW("cluster-local-domain-tls", BOOL, network.cluster_local_domain_tls, "disabled")},
    {ROW("system-internal-tls", BOOL, network.system_internal_tls, "disabled"),
     .legacy = {"internal-encryption"}},
    {ROW("http-protocol", ENUM, network.http_protocol, "enabled"), .legacy = {"httpProtocol"},
     SETTING_WORDS("enabled", "redirected", "disabled")},
    {ROW("rollout-duration", INT, network.rollout_duration_seconds, "0"),
     .legacy = {"rolloutDuration"}},
    {ROW("trusted-proxies", TEXT, network.trusted_proxies, "")},
    {ROW("autocreate-cluster-domain-claims", BOOL, network.autocreate_cluster_domain_claims,
         "false"),
     .legacy = {"autocreateClusterDomainClaims"}},
    {ROW("default-external-scheme", WORD, network.default_external_scheme, "http"),
     .legacy = {"defaultExternalScheme"}, SETTING_WORDS("http", "https")},
    {UNUSED("enable-mesh-pod-addressability", BOOL)},
    {UNUSED("mesh-compatibility-mode", WORD), SETTING_WORDS("auto", "enabled", "disabled")},
    {0},
};

/* A label that the sample lacks renders as nothing, so only what no host can hold is refused. */
static void check_sample_host(struct config_reading *r, const char *key, const char *host,
                              const struct err *err)
{
    if (!host)
        err_add_cause(r->err, key, "%s", err->message);
    else if (!*host || strpbrk(host, "/:?#@ "))
        err_add_cause(r->err, key, "must give a host name, but gives \"%s\"", host);
}

static void finish_network(struct config_reading *r)
{
    static const char selector_key[] = "namespace-wildcard-cert-selector";
    struct config_network *c = &r->config->network;
    scoped(err_fini) struct err err = {0};

    json_auto_t *route = json_pack("{s:{s:s}}", "metadata", "namespace", "default");
    scoped(free_drop) char *host =
        template_domain(c->domain_template, "app", route, "example.com", &err);
    check_sample_host(r, "domain-template", host, &err);
    scoped(free_drop) char *tagged = template_tag(c->tag_template, "app", "tag", &err);
    check_sample_host(r, "tag-template", tagged, &err);

    c->wildcard_cert_selector = yaml_at(r, selector_key);
    scoped(selector_drop) struct selector *selector =
        selector_from_json(c->wildcard_cert_selector, &err);
    if (!selector)
        err_add_cause(r->err, selector_key, "%s", err.message);

    scoped(networks_fini) struct networks proxies = {0};
    if (!networks_parse(c->trusted_proxies, &proxies, &err))
        err_add_cause(r->err, "trusted-proxies", "%s", err.message);
}

static bool is_string_map(const json_t *map)
{
    obj_each_key(key, map)
        if (!json_is_string(json_object_get(map, key)))
            return false;
    return !map || json_is_object(map);
}

static void finish_domain(struct config_reading *r)
{
    json_t *domains = r->config->domain.domains = json_object();
    json_array_append_new(r->held, domains);
    obj_each_key(domain, r->data) {
        if (text_eq(domain, "_example"))
            continue;
        json_t *entry = yaml_at(r, domain);
        if (name_fault_host(domain))
            err_add_cause(r->err, domain, "the key must be a domain: %s", name_fault_host(domain));
        if (!is_string_map(obj_get(entry, "selector")))
            err_add_cause(r->err, domain, "selector must map labels to strings");
        json_object_set_new(domains, domain, json_incref(entry) ?: json_object());
    }
}

static const struct setting gc_settings[] = {
    {ROW("retain-since-create-time", DURATION, gc.retain_since_create_ms, "48h"),
     .flags = SETTING_OR_DISABLED},
    {ROW("retain-since-last-active-time", DURATION, gc.retain_since_last_active_ms, "15h"),
     .flags = SETTING_OR_DISABLED},
    {ROW("min-non-active-revisions", INT, gc.min_non_active, "20")},
    {ROW("max-non-active-revisions", INT, gc.max_non_active, "1000"), .flags = SETTING_OR_DISABLED},
    {0},
};

static void finish_gc(struct config_reading *r)
{
    const struct config_gc *c = &r->config->gc;
    if (c->max_non_active != CONFIG_DISABLED)
        check_at_most(r, "min-non-active-revisions", c->min_non_active, "max-non-active-revisions",
                      c->max_non_active);
}

static void finish_features(struct config_reading *r)
{
    features_read(r->data, &r->config->features);
}

#define METRICS_PROTOCOLS SETTING_WORDS("none", "prometheus", "grpc", "http/protobuf", "opencensus")

static const struct setting observability_settings[] = {
    {ROW("logging.enable-request-log", BOOL, observability.request_log, "false")},
    {ROW("logging.enable-probe-request-log", BOOL, observability.probe_request_log, "false")},
    {ROW("logging.request-log-template", TEXT, observability.request_log_template, "")},
    {ROW("logging.revision-url-template", TEXT, observability.revision_url_template, "")},
    {ROW("metrics-names", ENUM, observability.metrics_names, "1.14"),
     SETTING_WORDS("1.14", "otel", "both")},
    {ROW("metrics-protocol", WORD, observability.metrics_protocol, "none"),
     .legacy = {"metrics.backend-destination"}, METRICS_PROTOCOLS},
    {ROW("metrics-endpoint", TEXT, observability.metrics_endpoint, ""),
     .legacy = {"metrics.opencensus-address"}},
    {ROW("metrics-export-interval", DURATION, observability.metrics_interval_ms, "0s")},
    {ROW("request-metrics-protocol", WORD, observability.request_metrics_protocol, "none"),
     .legacy = {"metrics.request-metrics-backend-destination"}, METRICS_PROTOCOLS},
    {ROW("request-metrics-endpoint", TEXT, observability.request_metrics_endpoint, ""),
     .legacy = {"metrics.opencensus-address"}},
    {ROW("request-metrics-export-interval", DURATION, observability.request_metrics_interval_ms,
         "0s")},
    {ROW("tracing-protocol", WORD, observability.tracing_protocol, ""),
     SETTING_WORDS("", "none", "grpc", "http/protobuf", "stdout")},
    {ROW("tracing-endpoint", TEXT, observability.tracing_endpoint, "")},
    {ROW("tracing-sampling-rate", REAL, observability.tracing_sampling_rate, "0"), .max = 1},
    {UNUSED("logging.enable-var-log-collection", BOOL)},
    {UNUSED("runtime-profiling", BOOL), .legacy = {"profiling.enable"}},
    {UNUSED("runtime-export-interval", DURATION)},
    {0},
};

/* Knative 1.14 gave these intervals as bare seconds. */
static void read_period(struct config_reading *r, const char *key, int64_t *interval_ms)
{
    int32_t seconds;
    const struct setting row = {.key = key, .type = SETTING_INT};
    if (setting_read(&row, r->data, &seconds, r->err) && *interval_ms == 0)
        *interval_ms = seconds * INT64_C(1000);
}

static void finish_observability(struct config_reading *r)
{
    struct config_observability *c = &r->config->observability;
    read_period(r, "metrics.reporting-period-seconds", &c->metrics_interval_ms);
    read_period(r, "metrics.request-metrics-reporting-period-seconds",
                &c->request_metrics_interval_ms);

    /* Who asks for Prometheus under today's keys has dashboards with today's names. */
    bool today =
        (text_at(r, "metrics-protocol") && !text_eq(c->metrics_protocol, "none")) ||
        (text_at(r, "request-metrics-protocol") && !text_eq(c->request_metrics_protocol, "none"));
    if (today && !text_at(r, "metrics-names"))
        c->metrics_names = METRICS_OTEL;

    if (text_eq(c->tracing_protocol, "http/protobuf") && !*c->tracing_endpoint)
        err_add_cause(r->err, "tracing-endpoint", "is required for the protocol http/protobuf");

    scoped(buf_fini) struct buf line = {0};
    scoped(err_fini) struct err err = {0};
    if (c->request_log &&
        !request_template_render(c->request_log_template, &(struct request_facts){0}, &line, &err))
        err_add_cause(r->err, "logging.request-log-template", "%s", err.message);
}

static const struct setting tracing_settings[] = {
    {ROW("backend", WORD, tracing.backend, "none"), SETTING_WORDS("none", "zipkin")},
    {ROW("zipkin-endpoint", TEXT, tracing.zipkin_endpoint, "")},
    {ROW("sample-rate", REAL, tracing.sample_rate, "0.1"), .max = 1},
    {ROW("debug", BOOL, tracing.debug, "false")},
    {0},
};

static void finish_tracing(struct config_reading *r)
{
    static const struct setting enable = {.key = "enable", .type = SETTING_BOOL};
    struct config_tracing *c = &r->config->tracing;
    bool enabled;
    if (!text_at(r, "backend") && setting_read(&enable, r->data, &enabled, r->err) && enabled)
        c->backend = "zipkin";
    if (text_eq(c->backend, "zipkin") && !*c->zipkin_endpoint)
        err_add_cause(r->err, "zipkin-endpoint", "is required for the backend zipkin");
}

static json_t *issuer_at(struct config_reading *r, const char *key)
{
    json_t *issuer = yaml_at(r, key);
    if (!issuer) {
        issuer =
            json_pack("{s:s, s:s}", "kind", "ClusterIssuer", "name", "knative-selfsigned-issuer");
        json_array_append_new(r->held, issuer);
    }
    return issuer;
}

static void finish_certmanager(struct config_reading *r)
{
    r->config->certmanager = (struct config_certmanager){
        .issuer = issuer_at(r, "issuerRef"),
        .cluster_local_issuer = issuer_at(r, "clusterLocalIssuerRef"),
        .system_internal_issuer = issuer_at(r, "systemInternalIssuerRef"),
    };
}

#define PART(member) \
    "config-" #member, offsetof(struct config, member), sizeof(struct config_##member)

const struct config_map config_maps[CONFIG_MAP_COUNT] = {
    {PART(autoscaler), autoscaler_settings, finish_autoscaler},
    {PART(defaults), defaults_settings, finish_defaults},
    {PART(deployment), deployment_settings, finish_deployment},
    {PART(network), network_settings, finish_network},
    {PART(domain), NULL, finish_domain},
    {PART(gc), gc_settings, finish_gc},
    {PART(features), NULL, finish_features},
    {PART(observability), observability_settings, finish_observability},
    {PART(tracing), tracing_settings, finish_tracing},
    {PART(certmanager), NULL, finish_certmanager},
};
