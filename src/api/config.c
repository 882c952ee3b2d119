#include "api/config.h"

#include <assert.h>

#include "api/config_maps.h"
#include "api/keys.h"
#include "api/object.h"
#include "api/selector.h"
#include "base/text.h"

#define FIRST_START_DOMAIN "localhost"

static const struct config_map *find_map(const char *name)
{
    for (size_t i = 0; i < CONFIG_MAP_COUNT; i++)
        if (text_eq(config_maps[i].name, name))
            return &config_maps[i];
    return NULL;
}

bool config_knows(const char *name)
{
    return find_map(name) != NULL;
}

bool config_has_key(const char *name, const char *key)
{
    const struct config_map *map = find_map(name);
    for (const struct setting *row = map ? map->settings : NULL; row && row->key; row++)
        if (setting_has_key(row, key))
            return true;
    return false;
}

bool config_apply(struct config *config, const char *name, const json_t *data, struct err *err)
{
    const struct config_map *map = find_map(name);
    if (!map)
        return true;

    struct config next = *config;
    memset((char *)&next + map->offset, 0, map->size);
    json_t *copy = json_is_object(data) ? json_deep_copy(data) : json_object();
    json_auto_t *held = json_pack("[o]", copy);
    scoped(err_fini) struct err faults = {0};
    settings_read(map->settings, copy, &next, &faults);
    map->finish(&(struct config_reading){&next, copy, held, &faults});
    for (size_t i = 0; i < faults.cause_count; i++)
        err_add_cause(err, faults.causes[i].path, "%s", faults.causes[i].message);
    if (faults.cause_count)
        return false;

    json_decref(next.held[map - config_maps]);
    next.held[map - config_maps] = take(held);
    *config = next;
    return true;
}

void config_init(struct config *config)
{
    *config = (struct config){0};
    config_eventing_init(&config->eventing);
    for (size_t i = 0; i < CONFIG_MAP_COUNT; i++) {
        struct err err = {0};
        config_apply(config, config_maps[i].name, NULL, &err);
        assert(err.code == ERR_NONE);
    }
}

void config_fini(struct config *config)
{
    config_eventing_fini(&config->eventing);
    for (size_t i = 0; i < CONFIG_MAP_COUNT; i++)
        json_decref(take(config->held[i]));
}

json_t *config_first_start(void)
{
    json_auto_t *data = json_pack("{s:{s:s}, s:{s:s}, s:o}", "config-domain", FIRST_START_DOMAIN,
                                  "", "config-network", "autocreate-cluster-domain-claims", "true",
                                  "config-features", features_first_start());
    json_t *maps = json_array();
    for (size_t i = 0; i < CONFIG_MAP_COUNT; i++) {
        json_t *map = obj_new(KIND_CONFIG_MAP, SYSTEM_NAMESPACE, config_maps[i].name);
        obj_set(map, "data", json_incref(json_object_get(data, config_maps[i].name)));
        json_array_append_new(maps, map);
    }
    return maps;
}

bool config_list_has(const char *list, const char *item)
{
    for (struct slice rest = slice_of(list); rest.len;)
        if (slice_eq(slice_trim(slice_cut(&rest, ',')), slice_of(item)))
            return true;
    return false;
}

/* The first start's domain gives way to any that someone adds beside it. */
static bool wins_tie(const char *domain, const char *other)
{
    if (text_eq(domain, FIRST_START_DOMAIN) || text_eq(other, FIRST_START_DOMAIN))
        return text_eq(other, FIRST_START_DOMAIN);
    return strcmp(domain, other) < 0;
}

const char *config_domain_for(const struct config *config, const json_t *labels)
{
    const char *best = NULL;
    size_t best_size = 0;
    if (text_eq(json_string_value(json_object_get(labels, LABEL_VISIBILITY)),
                VISIBILITY_CLUSTER_LOCAL))
        return CLUSTER_SERVICE_DOMAIN;
    obj_each_key(domain, config->domain.domains) {
        const json_t *wanted = obj_get(json_object_get(config->domain.domains, domain), "selector");
        size_t size = json_object_size(wanted);
        if (labels_contain(labels, wanted) &&
            (!best || size > best_size || (size == best_size && wins_tie(domain, best)))) {
            best = domain;
            best_size = size;
        }
    }
    return best ?: CLUSTER_SERVICE_DOMAIN;
}

/* Each row is read by itself, into a variable of its type. */
enum override {
    PROGRESS_DEADLINE,
    ROLLOUT_DURATION,
    INGRESS_CLASS,
    CERTIFICATE_CLASS,
    HTTP_PROTOCOL,
    DISABLE_TLS,
    OVERRIDE_COUNT,
};

static const struct setting overrides[OVERRIDE_COUNT] = {
    [PROGRESS_DEADLINE] = {ANNOTATION_PROGRESS_DEADLINE, SETTING_DURATION,
                           .flags = SETTING_WHOLE_SECONDS},
    [ROLLOUT_DURATION] = {ANNOTATION_ROLLOUT_DURATION, SETTING_DURATION,
                          .legacy = {ANNOTATION_ROLLOUT_DURATION_LEGACY},
                          .flags = SETTING_WHOLE_SECONDS},
    [INGRESS_CLASS] = {ANNOTATION_INGRESS_CLASS, SETTING_TEXT,
                       .legacy = {PREFIX_NETWORKING "ingress-class"}},
    [CERTIFICATE_CLASS] = {ANNOTATION_CERTIFICATE_CLASS, SETTING_TEXT,
                           .legacy = {PREFIX_NETWORKING "certificate-class"}},
    [HTTP_PROTOCOL] = {PREFIX_NETWORKING "httpOption", SETTING_ENUM,
                       .legacy = {PREFIX_NETWORKING "http-protocol"},
                       SETTING_WORDS("enabled", "redirected")},
    [DISABLE_TLS] = {PREFIX_NETWORKING "disableAutoTLS", SETTING_BOOL,
                     .legacy = {PREFIX_NETWORKING "disable-auto-tls",
                                PREFIX_NETWORKING "disable-external-domain-tls"}},
};

void config_check_annotations(const json_t *annotations, struct err *err)
{
    for (size_t i = 0; i < OVERRIDE_COUNT; i++) {
        max_align_t unused;
        const char *key = setting_key(&overrides[i], annotations);
        if (key && json_string_length(json_object_get(annotations, key)))
            setting_read(&overrides[i], annotations, &unused, err);
    }
}

bool config_knows_annotation(const char *key)
{
    for (size_t i = 0; i < OVERRIDE_COUNT; i++)
        if (setting_has_key(&overrides[i], key))
            return true;
    return false;
}

int64_t config_progress_deadline_ms(const struct config *config, const json_t *annotations)
{
    int64_t ms = 0;
    setting_read(&overrides[PROGRESS_DEADLINE], annotations, &ms, NULL);
    return ms ?: config->deployment.progress_deadline_ms;
}

int64_t config_rollout_duration_ms(const struct config *config, const json_t *annotations)
{
    int64_t ms = 0;
    setting_read(&overrides[ROLLOUT_DURATION], annotations, &ms, NULL);
    return ms ?: config->network.rollout_duration_seconds * INT64_C(1000);
}

static const char *text_override(enum override which, const json_t *annotations,
                                 const char *otherwise)
{
    const char *text = NULL;
    setting_read(&overrides[which], annotations, &text, NULL);
    return text_empty(text) ? otherwise : text;
}

const char *config_ingress_class(const struct config *config, const json_t *annotations)
{
    return text_override(INGRESS_CLASS, annotations, config->network.ingress_class);
}

const char *config_certificate_class(const struct config *config, const json_t *annotations)
{
    return text_override(CERTIFICATE_CLASS, annotations, config->network.certificate_class);
}

enum plain_http config_http_protocol(const struct config *config, const json_t *annotations)
{
    enum plain_http protocol = config->network.http_protocol;
    setting_read(&overrides[HTTP_PROTOCOL], annotations, &protocol, NULL);
    return protocol;
}

bool config_external_domain_tls(const struct config *config, const json_t *annotations)
{
    bool disabled = false;
    setting_read(&overrides[DISABLE_TLS], annotations, &disabled, NULL);
    return config->network.external_domain_tls && !disabled;
}
