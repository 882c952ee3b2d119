#include "api/config_eventing.h"

#include <assert.h>

#include "api/delivery.h"
#include "api/eventing_keys.h"
#include "api/object.h"
#include "api/selector.h"
#include "base/text.h"
#include "base/yaml.h"

#define IN_MEMORY_CHANNEL(indent) \
    indent "apiVersion: messaging.knative.dev/v1\n" indent "kind: InMemoryChannel\n"

static const char default_brokers[] = "clusterDefault:\n"
                                      "  brokerClass: " BROKER_CLASS_DEFAULT "\n"
                                      "  apiVersion: v1\n"
                                      "  kind: ConfigMap\n"
                                      "  name: config-br-default-channel\n"
                                      "  namespace: " EVENTING_NAMESPACE "\n"
                                      "  delivery:\n"
                                      "    retry: 10\n"
                                      "    backoffPolicy: exponential\n"
                                      "    backoffDelay: PT0.2S\n";
static const char default_channels[] = "clusterDefault:\n" IN_MEMORY_CHANNEL("  ");

static const char *const feature_keys[EVENTING_FEATURE_COUNT] = {
    [EVENTING_DELIVERY_TIMEOUT] = "delivery-timeout",
    [EVENTING_DELIVERY_RETRY_AFTER] = "delivery-retryafter",
    [EVENTING_KREFERENCE_GROUP] = "kreference-group",
    [EVENTING_API_SERVER_SOURCE_FILTERS] = "new-apiserversource-filters",
};

const char *eventing_feature_key(enum eventing_feature feature)
{
    return feature_keys[feature];
}

static const char *value_of(const json_t *data, const char *key)
{
    const char *text = json_string_value(json_object_get(data, key));
    return slice_trim(slice_of(text)).len ? text : NULL;
}

static bool says(const char *value, const char *word)
{
    return slice_eq_nocase(slice_trim(slice_of(value)), slice_of(word));
}

const char *config_eventing_unsupported(const json_t *data)
{
    static const char *const keys[] = {"authentication-oidc", "transport-encryption",
                                       "cross-namespace-event-links", "eventtype-auto-create",
                                       "kreference-mapping"};
    for (size_t i = 0; i < countof(keys); i++)
        if (value_of(data, keys[i]) && !says(value_of(data, keys[i]), "disabled"))
            return keys[i];
    return NULL;
}

static bool read_features(struct config_eventing *config, const json_t *data, struct err *err)
{
    bool on[EVENTING_FEATURE_COUNT] = {[EVENTING_DELIVERY_TIMEOUT] = true};
    for (size_t i = 0; i < EVENTING_FEATURE_COUNT; i++) {
        const char *value = value_of(data, feature_keys[i]);
        if (says(value, "enabled") || says(value, "allowed") || says(value, "disabled"))
            on[i] = !says(value, "disabled");
        else if (value)
            return err_add_cause(err, feature_keys[i], "must be enabled, allowed or disabled");
    }
    memcpy(config->features, on, sizeof on);
    return true;
}

static bool read_ping(struct config_eventing *config, const json_t *data, struct err *err)
{
    const char *key = value_of(data, "data-max-size") ? "data-max-size" : "dataMaxSize";
    return text_to_i64(value_of(data, key) ?: "-1", INT64_MIN, INT64_MAX,
                       &config->ping_data_max_size) ||
           err_add_cause(err, key, "must be a number of bytes, or -1 for no limit");
}

/* Gives *mapping NULL if there is neither a value nor a fallback. */
static bool read_mapping(const json_t *data, const char *key, const char *fallback,
                         json_t **mapping, struct err *err)
{
    const char *text = value_of(data, key) ?: fallback;
    scoped(err_fini) struct err fault = {0};
    json_auto_t *value = text ? yaml_parse_one(slice_of(text), &fault) : NULL;
    if (text && !json_is_object(value) && !json_is_null(value))
        return err_add_cause(err, key, "%s", fault.message ?: "must hold a YAML mapping");
    *mapping = json_is_object(value) ? take(value) : NULL;
    return true;
}

static void replace(json_t **field, json_t *value)
{
    json_decref(*field);
    *field = json_incref(value);
}

static bool check_broker_level(const json_t *level, struct err *err)
{
    const json_t *classes = obj_get(level, "brokerClasses");
    obj_each_key(name, classes)
        if (!check_broker_level(json_object_get(classes, name), err))
            return false;
    return delivery_spec_parse(obj_get(level, "delivery"), &(struct delivery_spec){0}, err) ||
           err_wrap(err, "delivery");
}

static bool check_channel_level(const json_t *level, struct err *err)
{
    return (obj_str(level, "apiVersion") && obj_str(level, "kind")) ||
           err_set(err, ERR_INVALID, "needs apiVersion and kind");
}

/* A cluster's default, and one for each of some namespaces. */
static bool read_levels(const json_t *data, const char *key, const char *fallback,
                        bool (*check)(const json_t *level, struct err *err), json_t **field,
                        struct err *err)
{
    json_auto_t *levels = NULL;
    scoped(err_fini) struct err fault = {0};
    if (!read_mapping(data, key, fallback, &levels, err))
        return false;
    const json_t *cluster = obj_get(levels, "clusterDefault"),
                 *namespaces = obj_get(levels, "namespaceDefaults");
    if (cluster && !check(cluster, &fault))
        return err_add_cause(err, key, "clusterDefault: %s", fault.message);
    obj_each_key(ns, namespaces)
        if (!check(json_object_get(namespaces, ns), &fault))
            return err_add_cause(err, key, "namespaceDefaults.%s: %s", ns, fault.message);
    replace(field, levels);
    return true;
}

static bool read_brokers(struct config_eventing *config, const json_t *data, struct err *err)
{
    return read_levels(data, "default-br-config", default_brokers, check_broker_level,
                       &config->brokers, err);
}

static bool read_channels(struct config_eventing *config, const json_t *data, struct err *err)
{
    return read_levels(data, "default-ch-config", default_channels, check_channel_level,
                       &config->channels, err);
}

static bool read_selector(const json_t *data, const char *key, json_t **value, struct err *err)
{
    scoped(err_fini) struct err fault = {0};
    if (!read_mapping(data, key, NULL, value, err))
        return false;
    /* Without this, a misspelt member would leave a selector that matches everything. */
    obj_each_key(member, *value)
        if (!text_eq(member, "matchLabels") && !text_eq(member, "matchExpressions"))
            return err_add_cause(err, key, "must have only matchLabels and matchExpressions");
    scoped(selector_drop) struct selector *selector = selector_from_json(*value, &fault);
    return selector || err_add_cause(err, key, "%s", fault.message);
}

static bool read_sugar(struct config_eventing *config, const json_t *data, struct err *err)
{
    json_auto_t *namespaces = NULL, *triggers = NULL;
    if (!read_selector(data, "namespace-selector", &namespaces, err) ||
        !read_selector(data, "trigger-selector", &triggers, err))
        return false;
    replace(&config->sugar_namespaces, namespaces);
    replace(&config->sugar_triggers, triggers);
    return true;
}

static const struct eventing_map {
    const char *name;
    /* Changes the config only if it succeeds. NULL: it exists for the guides that patch it. */
    bool (*read)(struct config_eventing *config, const json_t *data, struct err *err);
    const char *first_key, *first_value;
} maps[] = {
    {"config-br-defaults", read_brokers, "default-br-config", default_brokers},
    {"default-ch-webhook", read_channels, "default-ch-config", default_channels},
    {.name = "config-features", .read = read_features},
    {.name = "config-ping-defaults", .read = read_ping},
    {.name = "config-sugar", .read = read_sugar},
    {"config-br-default-channel", NULL, "channel-template-spec", IN_MEMORY_CHANNEL("")},
    {.name = "config-imc-event-dispatcher"},
    {.name = "config-observability"},
    {.name = "config-tracing"},
};

static const struct eventing_map *find_map(const char *name)
{
    for (size_t i = 0; i < countof(maps); i++)
        if (maps[i].read && text_eq(maps[i].name, name))
            return &maps[i];
    return NULL;
}

bool config_eventing_knows(const char *name)
{
    return find_map(name) != NULL;
}

bool config_eventing_apply(struct config_eventing *config, const char *name, const json_t *data,
                           struct err *err)
{
    const struct eventing_map *map = find_map(name);
    return !map || map->read(config, data, err);
}

void config_eventing_init(struct config_eventing *config)
{
    *config = (struct config_eventing){0};
    for (size_t i = 0; i < countof(maps); i++) {
        struct err err = {0};
        config_eventing_apply(config, maps[i].name, NULL, &err);
        assert(err.code == ERR_NONE);
    }
}

void config_eventing_fini(struct config_eventing *config)
{
    json_decref(take(config->brokers));
    json_decref(take(config->channels));
    json_decref(take(config->sugar_namespaces));
    json_decref(take(config->sugar_triggers));
}

json_t *config_eventing_first_start(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < countof(maps); i++) {
        json_t *map = obj_new(KIND_CONFIG_MAP, EVENTING_NAMESPACE, maps[i].name);
        if (maps[i].first_key)
            obj_set(map, "data", json_pack("{s:s}", maps[i].first_key, maps[i].first_value));
        json_array_append_new(list, map);
    }
    return list;
}

static const json_t *namespace_level(const json_t *levels, const char *ns)
{
    return json_object_get(obj_get(levels, "namespaceDefaults"), ns);
}

const char *config_broker_class(const struct config_eventing *config, const char *ns)
{
    const char *name = obj_str(namespace_level(config->brokers, ns), "brokerClass");
    return name ?: obj_str(config->brokers, "clusterDefault.brokerClass") ?: BROKER_CLASS_DEFAULT;
}

const json_t *config_broker_defaults(const struct config_eventing *config, const char *ns,
                                     const char *class_name)
{
    const json_t *levels[] = {namespace_level(config->brokers, ns),
                              obj_get(config->brokers, "clusterDefault")};
    for (size_t i = 0; i < countof(levels); i++) {
        const json_t *of_class = json_object_get(obj_get(levels[i], "brokerClasses"), class_name);
        if (of_class)
            return of_class;
        if (obj_get(levels[i], "name") || obj_get(levels[i], "delivery"))
            return levels[i];
    }
    return NULL;
}

const json_t *config_channel_template(const struct config_eventing *config, const char *ns)
{
    return namespace_level(config->channels, ns) ?: obj_get(config->channels, "clusterDefault");
}
