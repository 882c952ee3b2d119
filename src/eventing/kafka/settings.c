#include "eventing/kafka/settings.h"

#include "api/eventing_keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"

#define ANNOTATION_EXTERNAL_TOPIC "kafka.eventing.knative.dev/external.topic"

enum credential {
    SASL_MECHANISM,
    SASL_USER,
    SASL_PASSWORD,
    TLS_CA,
    TLS_CERTIFICATE,
    TLS_KEY,
    CREDENTIAL_COUNT,
};

static const struct credential_row {
    const char *property;
    const char *source_field; /* of a KafkaSource */
    const char *sink_key;     /* in the Secret of a KafkaSink */
} rows[CREDENTIAL_COUNT] = {
    [SASL_MECHANISM] = {"sasl.mechanism", "spec.net.sasl.type", "sasl.mechanism"},
    [SASL_USER] = {"sasl.username", "spec.net.sasl.user", "user"},
    [SASL_PASSWORD] = {"sasl.password", "spec.net.sasl.password", "password"},
    [TLS_CA] = {"ssl.ca.pem", "spec.net.tls.caCert", "ca.crt"},
    [TLS_CERTIFICATE] = {"ssl.certificate.pem", "spec.net.tls.cert", "user.crt"},
    [TLS_KEY] = {"ssl.key.pem", "spec.net.tls.key", "user.key"},
};

struct credentials {
    bool sasl, tls;
    bool of_sink;
    char *values[CREDENTIAL_COUNT];
};

static void credentials_fini(struct credentials *credentials)
{
    for (size_t i = 0; i < CREDENTIAL_COUNT; i++)
        free(credentials->values[i]);
}

static bool uses(const struct credentials *credentials, enum credential which)
{
    return which < TLS_CA ? credentials->sasl : credentials->tls;
}

void kafka_settings_put(json_t *settings, const char *property, const char *value)
{
    json_object_set_new(obj_ensure(settings, "properties"), property, json_string_nocheck(value));
}

/* NULL if it is absent or empty. A value that `echo` wrote ends in a line end, which is meant only
 * where a password may hold one. */
static char *secret_value(const json_t *secret, const char *key, bool verbatim)
{
    scoped(buf_fini) struct buf value = {0};
    obj_data_value(secret, key, &value);
    struct slice text = verbatim ? buf_slice(&value) : slice_trim(buf_slice(&value));
    return text.len ? slice_dup(text) : NULL;
}

static bool require(const struct credentials *credentials, enum credential which, const char *why,
                    struct err *err)
{
    if (credentials->values[which])
        return true;
    if (credentials->of_sink)
        return err_set(err, ERR_INVALID, "%s needs the key \"%s\" in the Secret", why,
                       rows[which].sink_key);
    return err_set(err, ERR_INVALID, "%s needs %s", why, rows[which].source_field);
}

static bool check_credentials(struct credentials *credentials, struct err *err)
{
    char **values = credentials->values;
    if (credentials->sasl) {
        static const char *const known[] = {"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", NULL};
        values[SASL_MECHANISM] = values[SASL_MECHANISM] ?: xstrdup("PLAIN");
        /* The value is not quoted: it may be any key of any Secret, and a condition is no secret.
         */
        if (!text_in(values[SASL_MECHANISM], known))
            return err_set(err, ERR_UNSUPPORTED,
                           "the SASL mechanism must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512");
        if (!require(credentials, SASL_USER, "SASL", err) ||
            !require(credentials, SASL_PASSWORD, "SASL", err))
            return false;
    }
    return (!values[TLS_CERTIFICATE] && !values[TLS_KEY]) ||
           (require(credentials, TLS_CERTIFICATE, "a client's key", err) &&
            require(credentials, TLS_KEY, "a client's certificate", err));
}

/* An item may hold several, joined by commas. */
static void add_items(json_t *items, const char *text)
{
    for (struct slice rest = slice_of(text); rest.len;) {
        struct slice item = slice_trim(slice_cut(&rest, ','));
        json_auto_t *value = json_stringn(item.data, item.len);
        bool listed = false;
        obj_each(earlier, items)
            listed |= json_equal(earlier, value);
        if (!listed)
            json_array_append(items, value);
    }
}

static json_t *settings_new(const json_t *object, struct credentials *credentials, struct err *err)
{
    if (!check_credentials(credentials, err))
        return NULL;
    json_t *settings = json_pack("{s:s, s:[]}", "uid", obj_uid(object), "topics");
    add_items(obj_get(settings, "topics"), obj_str(object, "spec.topic"));
    obj_each(topic, obj_get(object, "spec.topics"))
        add_items(obj_get(settings, "topics"), json_string_value(topic));

    scoped(buf_fini) struct buf servers = {0};
    obj_each(server, obj_get(object, "spec.bootstrapServers"))
        buf_printf(&servers, "%s%s", servers.len ? "," : "", json_string_value(server));
    kafka_settings_put(settings, "bootstrap.servers", buf_slice(&servers).data);
    scoped(free_drop) char *id = xasprintf("knap.%s.%s", obj_namespace(object), obj_name(object));
    kafka_settings_put(settings, "client.id", id);

    static const char *const protocols[2][2] = {{"plaintext", "ssl"},
                                                {"sasl_plaintext", "sasl_ssl"}};
    kafka_settings_put(settings, "security.protocol",
                       protocols[credentials->sasl][credentials->tls]);
    for (size_t i = 0; i < CREDENTIAL_COUNT; i++)
        if (credentials->values[i])
            kafka_settings_put(settings, rows[i].property, credentials->values[i]);
    return settings;
}

static bool read_reference(struct pass *pass, const json_t *source, enum credential which,
                           char **value, struct err *err)
{
    const json_t *ref = obj_get(obj_get(source, rows[which].source_field), "secretKeyRef");
    const char *name = obj_str(ref, "name"), *key = obj_str(ref, "key");
    if (!name || !key)
        return true;
    json_auto_t *secret = pass_get(pass, KIND_SECRET, pass->ns, name);
    *value = secret_value(secret, key, which == SASL_PASSWORD);
    if (*value || obj_bool(ref, "optional", false))
        return true;
    if (!secret)
        return err_set(err, ERR_NOT_FOUND, "%s: Secret \"%s\" does not exist",
                       rows[which].source_field, name);
    return err_set(err, ERR_NOT_FOUND, "%s: Secret \"%s\" has no value for the key \"%s\"",
                   rows[which].source_field, name, key);
}

json_t *kafka_source_settings(struct pass *pass, const json_t *source, struct err *err)
{
    scoped(credentials_fini) struct credentials credentials = {
        .sasl = obj_bool(source, "spec.net.sasl.enable", false),
        .tls = obj_bool(source, "spec.net.tls.enable", false),
    };
    for (enum credential i = 0; i < CREDENTIAL_COUNT; i++)
        if (uses(&credentials, i) && !read_reference(pass, source, i, &credentials.values[i], err))
            return NULL;
    return settings_new(source, &credentials, err);
}

static bool read_secret(const json_t *secret, struct credentials *credentials, struct err *err)
{
    static const char *const protocols[] = {"PLAINTEXT", "SASL_PLAINTEXT", "SSL", "SASL_SSL", NULL};
    scoped(free_drop) char *protocol = secret_value(secret, "protocol", false);
    if (!text_in(protocol, protocols))
        return err_set(err, ERR_INVALID,
                       "the key \"protocol\" of Secret \"%s\" must be PLAINTEXT, SASL_PLAINTEXT, "
                       "SSL or SASL_SSL",
                       obj_name(secret));
    credentials->sasl = text_has_prefix(protocol, "SASL");
    credentials->tls = text_has_suffix(protocol, "SSL");
    scoped(free_drop) char *skip = secret_value(secret, "user.skip", false);
    size_t count = text_eq(skip, "true") ? TLS_CERTIFICATE : CREDENTIAL_COUNT;
    for (enum credential i = 0; i < count; i++)
        if (uses(credentials, i))
            credentials->values[i] = secret_value(secret, rows[i].sink_key, i == SASL_PASSWORD);
    return true;
}

static json_t *settings_with_secret(struct pass *pass, const json_t *object, const char *ns,
                                    struct err *err)
{
    scoped(credentials_fini) struct credentials credentials = {.of_sink = true};
    const char *name = obj_str(object, "spec.auth.secret.ref.name");
    json_auto_t *secret = name ? pass_get(pass, KIND_SECRET, ns, name) : NULL;
    if (name && !secret) {
        err_set(err, ERR_NOT_FOUND, "Secret \"%s\" does not exist", name);
        return NULL;
    }
    return !secret || read_secret(secret, &credentials, err)
               ? settings_new(object, &credentials, err)
               : NULL;
}

json_t *kafka_sink_settings(struct pass *pass, const json_t *sink, struct err *err)
{
    return settings_with_secret(pass, sink, pass->ns, err);
}

static const char *config_value(const json_t *config, const char *key)
{
    const char *value = json_string_value(json_object_get(obj_get(config, "data"), key));
    return text_empty(value) ? NULL : value;
}

static bool read_count(const json_t *config, const char *key, json_t *settings, const char *member,
                       struct err *err)
{
    uint64_t count;
    if (!slice_to_u64(slice_trim(slice_of(config_value(config, key))), INT16_MAX, &count) || !count)
        return err_set(err, ERR_INVALID, "ConfigMap \"%s\" needs a positive number for %s",
                       obj_name(config), key);
    obj_set(settings, member, json_integer((json_int_t)count));
    return true;
}

static json_t *broker_config(struct pass *pass, const json_t *broker, struct err *err)
{
    const json_t *ref = obj_get(broker, "spec.config");
    const char *name = ref ? obj_str(ref, "name") ?: "" : "kafka-broker-config";
    const char *ns = ref ? obj_str(ref, "namespace") : EVENTING_NAMESPACE;
    ns = text_empty(ns) ? pass->ns : ns;
    bool fits = !ref || text_eq(obj_str(ref, "kind"), "ConfigMap");
    json_auto_t *config = fits ? pass_get(pass, KIND_CONFIG_MAP, ns, name) : NULL;
    if (config_value(config, "bootstrap.servers"))
        return take(config);
    err_set(err, ERR_INVALID,
            "the Broker's spec.config must name a ConfigMap with bootstrap.servers, and %s/%s is "
            "none",
            ns, name);
    return NULL;
}

json_t *kafka_broker_settings(struct pass *pass, const json_t *broker, struct err *err)
{
    json_auto_t *config = broker_config(pass, broker, err);
    if (!config)
        return NULL;
    const char *external = obj_annotation(broker, ANNOTATION_EXTERNAL_TOPIC);
    scoped(free_drop) char *own = xasprintf("knative-broker-%s-%s", pass->ns, obj_name(broker));
    json_auto_t *as_sink =
        json_pack("{s:O, s:{s:s, s:[s]}}", "metadata", obj_get(broker, "metadata"), "spec", "topic",
                  external ?: own, "bootstrapServers", config_value(config, "bootstrap.servers"));
    obj_set_str(as_sink, "spec.auth.secret.ref.name", config_value(config, "auth.secret.ref.name"));
    json_auto_t *settings = settings_with_secret(pass, as_sink, obj_namespace(config), err);
    if (!settings)
        return NULL;
    if (json_array_size(obj_get(settings, "topics")) != 1) {
        err_set(err, ERR_INVALID, ANNOTATION_EXTERNAL_TOPIC " must name one topic");
        return NULL;
    }
    obj_set_str(settings, "broker", obj_name(broker));
    return external ||
                   (read_count(config, "default.topic.partitions", settings, "partitions", err) &&
                    read_count(config, "default.topic.replication.factor", settings, "replicas",
                               err))
               ? take(settings)
               : NULL;
}
