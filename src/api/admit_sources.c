/* Eventing's sources, and KafkaSink. */
#include <inttypes.h>

#include "api/admission.h"
#include "api/eventing_keys.h"
#include "api/source_keys.h"
#include "base/alloc.h"
#include "base/cron.h"
#include "base/encode.h"
#include "base/random.h"

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

enum {
    /* An event has room for these beside its own attributes. */
    OVERRIDES_MAX = 32,
    OVERRIDE_BYTES_MAX = 16 * 1024,
    LIST_MAX = 256,
    KAFKA_TOPIC_MAX = 249,
    KAFKA_PARTITIONS_MAX = 100000,
};

static const char *header_value_fault(const char *text)
{
    for (; *text; text++)
        if (((unsigned char)*text < ' ' && *text != '\t') || *text == 0x7f)
            return "must not hold a line end or another control character";
    return NULL;
}

static void check_overrides(const struct spot *spec)
{
    struct spot extensions = spot_at(spec, "ceOverrides.extensions");
    size_t bytes = 0;
    obj_each_key(key, extensions.json) {
        struct spot value = spot_key(&extensions, key);
        if (!*key || key[strspn(key, LETTERS_AND_DIGITS)])
            refuse(&value, NULL, "invalid key: must hold only letters and digits");
        check_name(&value, NULL, header_value_fault);
        bytes += strlen(key) + json_string_length(value.json);
        if (text_in(key, WORDS("specversion", "id", "source", "type", "datacontenttype",
                               "dataschema", "subject", "time", "data")))
            caution(spec->admission,
                    "spec.ceOverrides.extensions.%s is not an extension, and "
                    "knap's sources leave it as it is",
                    key);
    }
    if (json_object_size(extensions.json) > OVERRIDES_MAX || bytes > OVERRIDE_BYTES_MAX)
        refuse(&extensions, NULL, "must have at most %d keys and %d bytes", OVERRIDES_MAX,
               OVERRIDE_BYTES_MAX);
}

static json_t *default_source(struct admission *a)
{
    json_t *spec = obj_ensure(a->object, "spec");
    default_destination(a, obj_get(spec, "sink"));
    default_authors(a);
    return spec;
}

static void check_source(const struct spot *spec)
{
    check_present(spec, "sink");
    check_destination(spec, "sink");
    check_overrides(spec);
}

static void check_list(const struct spot *spec, const char *field)
{
    if (check_present(spec, field) && json_array_size(obj_get(spec->json, field)) > LIST_MAX)
        refuse(spec, field, "must have at most %d items", LIST_MAX);
}

void ping_source_defaults(struct admission *a)
{
    default_text(default_source(a), "schedule", "* * * * *");
}

static void check_schedule(const struct spot *spec)
{
    const char *schedule = obj_str(spec->json, "schedule") ?: "";
    const char *zone_name = obj_str(spec->json, "timezone");
    scoped(err_fini) struct err err = {0};
    struct cron cron = {.zone_name = SLICE("")};
    bool parsed = cron_parse(schedule, &cron, &err);
    if (!parsed)
        refuse(spec, "schedule", "invalid value \"%.200s\": %s", schedule, err.message);
    if (zone_name && cron.zone_name.len)
        refuse(spec, "timezone", "must not be set when the schedule names a zone");

    scoped(free_drop) char *prefix = slice_dup(cron.zone_name);
    scoped(zone_drop) struct zone *zone = zone_load(zone_name ?: prefix, &err);
    int64_t next_s;
    if (!zone)
        refuse(spec, zone_name ? "timezone" : "schedule", "%s", err.message);
    else if (parsed && !cron_next(&cron, zone, 0, &next_s))
        caution(spec->admission, "spec.schedule names a day that never comes");
}

/* Only the syntax matters, so a number of any size passes. */
static void check_json_object(const struct spot *spec, const char *field, struct slice text)
{
    json_error_t error;
    json_auto_t *value = json_loadb(
        text.data, text.len, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    if (!value)
        refuse(spec, field, "is not the JSON that contentType announces: line %d, column %d: %s",
               error.line, error.column, error.text);
    else if (!json_is_object(value) && !json_is_null(value))
        refuse(spec, field, "must be a JSON object when contentType is application/json");
}

static const char *media_type_fault(const char *text)
{
    const char *slash = memchr(text, '/', strcspn(text, "; "));
    return slash && slash != text && strcspn(slash + 1, "; ")
               ? header_value_fault(text)
               : "must be a media type, such as application/json";
}

static void check_payload(const struct spot *spec)
{
    const char *plain = obj_str(spec->json, "data"), *encoded = obj_str(spec->json, "dataBase64");
    const char *field = encoded ? "dataBase64" : "data";
    struct slice text = slice_of(encoded ?: plain);
    if (!text.len)
        return;
    check_name(spec, "contentType", media_type_fault);
    int64_t max = spec->admission->config->eventing.ping_data_max_size;
    scoped(buf_fini) struct buf decoded = {0};
    if (plain && encoded)
        check_choice(spec, WORDS("data", "dataBase64"));
    else if (max >= 0 && (int64_t)text.len > max)
        refuse(spec, field,
               "has %zu bytes, and data-max-size in ConfigMap config-ping-defaults of "
               "namespace " EVENTING_NAMESPACE " allows %" PRId64,
               text.len, max);
    else if (encoded && !base64_decode(&decoded, text))
        refuse(spec, field, "must be base64");
    else if (text_eq(obj_str(spec->json, "contentType"), "application/json"))
        check_json_object(spec, field, encoded ? buf_slice(&decoded) : text);
}

void ping_source_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    if (!admission_changes(a, "spec"))
        return;
    check_source(&spec);
    check_schedule(&spec);
    check_payload(&spec);
}

void api_server_source_defaults(struct admission *a)
{
    json_t *spec = default_source(a);
    default_text(spec, "mode", "Reference");
    default_text(spec, "serviceAccountName", "default");
}

static const char *api_version_fault(const char *text)
{
    return strchr(text, '/') == strrchr(text, '/') ? NULL : "must be VERSION or GROUP/VERSION";
}

static void check_type(const struct spot *type)
{
    check_present(type, "kind");
    check_name(type, "apiVersion", api_version_fault);
}

void api_server_source_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec"), owner = spot_at(&spec, "owner");
    check_source(&spec);
    check_word(&spec, "mode", WORDS("Reference", "Resource"));
    check_name(&spec, "serviceAccountName", name_fault_subdomain);
    check_list(&spec, "resources");
    spot_each(resource, &spec, "resources") {
        check_type(&resource);
        check_selector(&resource, "selector");
    }
    if (owner.json)
        check_type(&owner);
    check_selector(&spec, "namespaceSelector");
    check_eventing_gate(&spec, "filters", EVENTING_API_SERVER_SOURCE_FILTERS);
    check_filters(&spec);
}

void sink_binding_defaults(struct admission *a)
{
    json_t *subject = obj_get(default_source(a), "subject");
    if (subject)
        default_text(subject, "namespace", obj_str(a->object, "metadata.namespace"));
}

void sink_binding_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec"), subject = spot_at(&spec, "subject");
    check_source(&spec);
    if (!check_present(&spec, "subject"))
        return;
    check_type(&subject);
    check_present(&subject, "apiVersion");
    check_choice(&subject, WORDS("name", "selector"));
    check_name(&subject, "name", name_fault_path_segment);
    check_selector(&subject, "selector");
    if (!text_eq(obj_str(subject.json, "namespace"), obj_namespace(a->object)))
        refuse(&subject, "namespace", "must be the namespace of the SinkBinding");
}

void container_source_defaults(struct admission *a)
{
    default_source(a);
    spot_each(container, &a->root, "spec.template.spec.containers") {
        scoped(free_drop) char *suffix = xasprintf("-%zu", container.index);
        const char *parent = *obj_name(a->object) ? obj_name(a->object) : "source";
        default_text(container.json, "name", child_name(parent, suffix).text);
    }
}

void container_source_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    struct spot metadata = spot_at(&spec, "template.metadata");
    struct spot pod = spot_at(&spec, "template.spec");
    check_name(&a->root, "metadata.name", name_fault_label_value); /* it labels the pods */
    check_source(&spec);
    if (!admission_changes(a, "spec.template") || !check_present(&spec, "template.spec"))
        return;
    check_labels_and_annotations(&metadata);
    check_pod_spec(&pod, false);
    check_word(&pod, "restartPolicy", WORDS("Always"));
}

static bool is_topic(struct slice name)
{
    return name.len && name.len <= KAFKA_TOPIC_MAX && !slice_eq(name, SLICE(".")) &&
           !slice_eq(name, SLICE("..")) && strspn(name.data, LETTERS_AND_DIGITS "._-") >= name.len;
}

static const char *topic_fault(const char *text)
{
    return is_topic(slice_of(text))
               ? NULL
               : "must be a topic's name: up to 249 letters, digits, '.', '_' and '-'";
}

/* Like upstream, an item of the two lists below may hold several, joined by commas. */
static const char *topics_fault(const char *text)
{
    struct slice rest = slice_of(text);
    do {
        if (!is_topic(slice_trim(slice_cut(&rest, ','))))
            return topic_fault("");
    } while (rest.len);
    return NULL;
}

static const char *servers_fault(const char *text)
{
    struct slice rest = slice_of(text);
    do {
        struct slice server = slice_trim(slice_cut(&rest, ','));
        const char *end = server.data + server.len, *colon = memrchr(server.data, ':', server.len);
        uint64_t port;
        if (!colon || colon == server.data ||
            strspn(server.data, LETTERS_AND_DIGITS "._-:[]") < server.len ||
            !slice_to_u64((struct slice){colon + 1, end - colon - 1}, UINT16_MAX, &port) || !port)
            return "must be HOST:PORT, such as kafka.example.com:9092";
    } while (rest.len);
    return NULL;
}

static void check_servers(const struct spot *spec)
{
    check_list(spec, "bootstrapServers");
    spot_each(server, spec, "bootstrapServers")
        check_name(&server, NULL, servers_fault);
}

void kafka_source_defaults(struct admission *a)
{
    json_t *spec = default_source(a);
    char uuid[UUID_SIZE];
    random_uuid(uuid);
    scoped(free_drop) char *group = xasprintf("knative-kafka-source-%s", uuid);
    default_text(spec, "consumerGroup", obj_str(a->old, "spec.consumerGroup") ?: group);
    default_int(spec, "consumers", 1);
    default_text(spec, "initialOffset", "latest");
    default_text(spec, "ordering", "ordered");
    if (!obj_get(spec, "delivery"))
        obj_set(
            spec, "delivery",
            json_pack("{s:i, s:s, s:s, s:s*}", "retry", 10, "backoffPolicy", "exponential",
                      "backoffDelay", "PT0.3S", "timeout",
                      a->config->eventing.features[EVENTING_DELIVERY_TIMEOUT] ? "PT600S" : NULL));
    default_delivery(a, obj_get(spec, "delivery"));
}

static void check_net(const struct spot *spec)
{
    for (const char *const *path = WORDS("net.sasl.user", "net.sasl.password", "net.sasl.type",
                                         "net.tls.cert", "net.tls.key", "net.tls.caCert");
         *path; path++) {
        struct spot value = spot_at(spec, *path), ref = spot_at(&value, "secretKeyRef");
        if (!obj_get(ref.json, "name"))
            continue;
        check_name(&ref, "name", name_fault_subdomain);
        check_present(&ref, "key");
    }
}

static void check_metadata_word(struct admission *a, const char *map, const char *key,
                                const char *const *words)
{
    struct spot values = spot_at(&a->root, map), value = spot_key(&values, key);
    check_word(&value, NULL, words);
}

void kafka_source_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    check_source(&spec);
    check_servers(&spec);
    check_net(&spec);
    check_list(&spec, "topics");
    spot_each(topic, &spec, "topics")
        check_name(&topic, NULL, topics_fault);
    check_name(&spec, "consumerGroup", header_value_fault);
    check_immutable(a, "spec.consumerGroup");
    check_range(&spec, "consumers", 0, INT32_MAX);
    check_word(&spec, "initialOffset", WORDS("latest", "earliest"));
    check_word(&spec, "ordering", WORDS("ordered", "unordered"));
    check_delivery(&spec, "delivery");
    check_metadata_word(a, "metadata.labels", LABEL_KAFKA_KEY_TYPE,
                        WORDS("string", "int", "float", "byte-array"));
    check_metadata_word(a, "metadata.annotations", ANNOTATION_ON_FAILURE, WORDS("hold", "skip"));
}

void kafka_sink_defaults(struct admission *a)
{
    default_text(a->object, "spec.contentMode", "binary");
    default_authors(a);
}

void kafka_sink_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    check_servers(&spec);
    check_present(&spec, "topic");
    check_name(&spec, "topic", topic_fault);
    check_word(&spec, "contentMode", WORDS("binary", "structured"));
    check_range(&spec, "numPartitions", 1, KAFKA_PARTITIONS_MAX);
    check_range(&spec, "replicationFactor", 1, INT16_MAX);
    check_name(&spec, "auth.secret.ref.name", name_fault_subdomain);
    check_immutable(a, "spec.topic");
    check_immutable(a, "spec.numPartitions");
    check_immutable(a, "spec.replicationFactor");
    if (!obj_get(spec.json, "numPartitions") != !obj_get(spec.json, "replicationFactor"))
        caution(a, "the topic is created only if both spec.numPartitions and "
                   "spec.replicationFactor are set");
}
