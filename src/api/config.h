/* config.h: Serving's ConfigMaps, parsed. Admission and the runtime call the same parser, so a
 * value that was stored can be used.
 *
 * Strings and JSON values belong to the config, and last until their ConfigMap is next applied.
 * Strings are never NULL unless a comment says so. */
#pragma once

#include <jansson.h>

#include "api/config_eventing.h"
#include "api/feature.h"
#include "base/err.h"

/* A retain time or a count of config-gc that is "disabled". */
#define CONFIG_DISABLED (-1)

struct config_autoscaler {
    const char *class_name;
    double concurrency_target, rps_target;
    double utilization; /* a fraction; for concurrency only */
    double target_burst_capacity, activator_capacity;
    double panic_window_percentage, panic_threshold_percentage;
    double max_scale_up_rate, max_scale_down_rate;
    int64_t stable_window_ms, grace_period_ms, retention_period_ms, scale_down_delay_ms;
    int64_t least_stay_ms, longest_wait_ms; /* of services that take turns on a device */
    int32_t initial_scale, min_scale, max_scale, max_scale_limit;
    bool enable_scale_to_zero, allow_zero_initial_scale;
};

enum config_switch {
    CONFIG_UNSET,
    CONFIG_OFF,
    CONFIG_ON,
};

/* Quantities; NULL if not set. */
struct config_resources {
    const char *cpu, *memory, *ephemeral_storage;
};

struct config_defaults {
    int32_t timeout_seconds, max_timeout_seconds;
    int32_t response_start_timeout_seconds, idle_timeout_seconds;
    int32_t container_concurrency, container_concurrency_max;
    bool allow_container_concurrency_zero;
    enum config_switch enable_service_links;
    const char *container_name_template, *init_container_name_template;
    struct config_resources requests, limits;
};

struct config_deployment {
    int64_t progress_deadline_ms, digest_resolution_timeout_ms;
    /* Hosts joined by commas: see config_list_has. */
    const char *registries_skipping_tag_resolving, *insecure_registries;
    const char *registry_ca; /* PEM */
    bool pod_is_always_schedulable;
};

/* What becomes of a request without TLS. */
enum plain_http {
    PLAIN_HTTP_ENABLED,
    PLAIN_HTTP_REDIRECTED,
    PLAIN_HTTP_DISABLED,
};

struct config_network {
    const char *ingress_class, *certificate_class;
    const char *domain_template, *tag_template; /* see template.h */
    const char *default_external_scheme;
    const char *trusted_proxies; /* see base/networks.h */
    enum plain_http http_protocol;
    int32_t rollout_duration_seconds;
    bool external_domain_tls, cluster_local_domain_tls, system_internal_tls;
    bool autocreate_cluster_domain_claims;
    json_t *wildcard_cert_selector; /* a LabelSelector; NULL for no namespace */
};

struct config_domain {
    json_t *domains; /* domain → {selector: {label: value}, type}, both optional; may be NULL */
};

struct config_gc {
    int64_t retain_since_create_ms, retain_since_last_active_ms; /* or CONFIG_DISABLED */
    int32_t min_non_active, max_non_active;                      /* max: or CONFIG_DISABLED */
};

enum secure_pod_defaults {
    SECURE_POD_DISABLED,
    SECURE_POD_ALLOW_ROOT,
    SECURE_POD_ENABLED,
};

struct config_features {
    bool on[FEATURE_COUNT];
    enum secure_pod_defaults secure_pod_defaults;
};

/* Which of Knative's two sets of names the metrics have. */
enum metrics_names {
    METRICS_1_14,
    METRICS_OTEL,
    METRICS_BOTH,
};

struct config_observability {
    enum metrics_names metrics_names;
    bool request_log, probe_request_log;
    const char *request_log_template, *revision_url_template;
    const char *metrics_protocol, *metrics_endpoint;
    const char *request_metrics_protocol, *request_metrics_endpoint;
    int64_t metrics_interval_ms, request_metrics_interval_ms;
    const char *tracing_protocol; /* "" if not set: config-tracing then decides */
    const char *tracing_endpoint;
    double tracing_sampling_rate;
};

struct config_tracing {
    const char *backend, *zipkin_endpoint;
    double sample_rate;
    bool debug;
};

struct config_certmanager {
    json_t *issuer, *cluster_local_issuer, *system_internal_issuer; /* {kind, name} */
};

enum {
    CONFIG_MAP_COUNT = 10
};

struct config {
    struct config_autoscaler autoscaler;
    struct config_defaults defaults;
    struct config_deployment deployment;
    struct config_network network;
    struct config_domain domain;
    struct config_gc gc;
    struct config_features features;
    struct config_observability observability;
    struct config_tracing tracing;
    struct config_certmanager certmanager;
    struct config_eventing eventing; /* of another namespace: config_apply leaves it alone */
    json_t *held[CONFIG_MAP_COUNT];  /* what the pointers above point into */
};

/* With upstream's defaults. */
void config_init(struct config *config);
void config_fini(struct config *config);

/* Whether the ConfigMap of this name, such as "config-network", in SYSTEM_NAMESPACE is one of
 * those above. */
bool config_knows(const char *name);
/* Whether a row of that ConfigMap has the key. */
bool config_has_key(const char *name, const char *key);

/* Replaces one part with its defaults overlaid by `data` (copied; NULL if the ConfigMap is gone).
 * On failure nothing changes, and each bad key is a cause. An unknown name changes nothing. */
bool config_apply(struct config *config, const char *name, const json_t *data, struct err *err);

/* A new array of all the ConfigMaps, as a first standalone start writes them. */
json_t *config_first_start(void);

/* Whether a list such as "a, b:5000" has the item. */
bool config_list_has(const char *list, const char *item);

/* The domain for a Route with these labels, which may be NULL. */
const char *config_domain_for(const struct config *config, const json_t *labels);

/* A setting, or what the annotations (may be NULL) of an object put in its place. */
int64_t config_progress_deadline_ms(const struct config *config, const json_t *annotations);
int64_t config_rollout_duration_ms(const struct config *config, const json_t *annotations);
const char *config_ingress_class(const struct config *config, const json_t *annotations);
const char *config_certificate_class(const struct config *config, const json_t *annotations);
enum plain_http config_http_protocol(const struct config *config, const json_t *annotations);
bool config_external_domain_tls(const struct config *config, const json_t *annotations);
