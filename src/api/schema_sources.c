/* Eventing's sources, and KafkaSink. */
#include "api/schema_tables.h"

static const struct field overrides_fields[] = {
    MAP("extensions", 0, STRING, .description = "Extension attributes to set on each event."),
    {0},
};

static const struct field source_spec_fields[] = {
    OBJECT("sink", 0, destination_fields, .description = "Where its events go."),
    OBJECT("ceOverrides", 0, overrides_fields, .description = "Changes to each event."),
    {0},
};

static const struct field event_attribute_fields[] = {
    FIELD("type", 0, STRING),
    FIELD("source", 0, STRING),
    {0},
};

static const struct field auth_status_fields[] = {
    FIELD("serviceAccountName", 0, STRING),
    STRINGS("serviceAccountNames", 0),
    {0},
};

static const struct field source_status_fields[] = {
    INLINE(0, duck_status_fields),
    FIELD("sinkUri", 0, STRING, .description = "The sink, resolved."),
    FIELD("sinkCACerts", 0, STRING, .description = "The authorities to trust for it."),
    FIELD("sinkAudience", 0, STRING, .description = "The audience that it asks for."),
    OBJECTS("ceAttributes", 0, event_attribute_fields,
            .description = "The types and sources of its events."),
    OBJECT("auth", 0, auth_status_fields, .description = "Its OIDC identity. knap makes none."),
    {0},
};

#define SCHEMA(spec_fields, what, status_fields)                                              \
    {                                                                                         \
        INLINE(0, object_head_fields), OBJECT("spec", 0, spec_fields, .description = (what)), \
            OBJECT("status", 0, status_fields, .description = "Whether it works."), {0},      \
    }

static const struct field ping_spec_fields[] = {
    INLINE(0, source_spec_fields),
    FIELD("schedule", 0, STRING,
          .description = "A cron line of five fields, or of six with seconds first."),
    FIELD("timezone", 0, STRING,
          .description = "An IANA name such as Europe/Berlin. The default is the machine's zone."),
    FIELD("contentType", 0, STRING, .description = "The media type of the payload."),
    FIELD("data", 0, STRING, .description = "The payload."),
    FIELD("dataBase64", 0, STRING, .description = "A binary payload, in place of data."),
    {0},
};

const struct field ping_source_schema[] =
    SCHEMA(ping_spec_fields, "What to send, when and where.", source_status_fields);

static const struct field type_fields[] = {
    FIELD("apiVersion", 0, STRING, .description = "Such as v1 or apps/v1."),
    FIELD("kind", 0, STRING, .description = "Such as Pod."),
    {0},
};

static const struct field watched_fields[] = {
    INLINE(0, type_fields),
    OBJECT("selector", 0, label_selector_fields, .description = "Only objects with these labels."),
    {0},
};

static const struct field api_server_spec_fields[] = {
    INLINE(0, source_spec_fields),
    OBJECTS("resources", 0, watched_fields, .description = "The kinds to watch."),
    OBJECT("owner", 0, type_fields, .description = "Only objects that one of this kind controls."),
    FIELD("mode", 0, STRING,
          .description = "Reference sends an object's name, and Resource the whole object."),
    FIELD("serviceAccountName", 0, STRING,
          .description = "The account that must be allowed to get, list and watch them."),
    NULLABLE("namespaceSelector", 0, OBJECT, .fields = label_selector_fields,
             .description = "The namespaces to watch: its own if absent, and all if empty."),
    OBJECTS("filters", 0, filter_fields, .description = "Only events that pass all of these."),
    {0},
};

static const struct field api_server_status_fields[] = {
    INLINE(0, source_status_fields),
    STRINGS("namespaces", 0, .description = "The namespaces that it watches."),
    {0},
};

const struct field api_server_source_schema[] =
    SCHEMA(api_server_spec_fields, "What to watch, and where to tell.", api_server_status_fields);

static const struct field subject_fields[] = {
    INLINE(0, type_fields),
    FIELD("namespace", 0, STRING, .description = "That of the binding."),
    FIELD("name", 0, STRING, .description = "One object."),
    NULLABLE("selector", 0, OBJECT, .fields = label_selector_fields,
             .description = "All objects with these labels, in place of name."),
    {0},
};

static const struct field binding_spec_fields[] = {
    INLINE(0, source_spec_fields),
    OBJECT("subject", 0, subject_fields, .description = "What has the pod template to bind."),
    {0},
};

static const struct field binding_status_fields[] = {
    INLINE(0, source_status_fields),
    FIELD("oidcTokenSecretName", 0, STRING, .description = "knap makes no such Secret."),
    {0},
};

const struct field sink_binding_schema[] =
    SCHEMA(binding_spec_fields, "Which containers are told of which sink.", binding_status_fields);

static const struct field container_spec_fields[] = {
    INLINE(0, source_spec_fields),
    OBJECT("template", 0, pod_template_fields, .description = "The pod that sends to K_SINK."),
    {0},
};

const struct field container_source_schema[] =
    SCHEMA(container_spec_fields, "What to run, and its sink.", source_status_fields);

static const struct field secret_key_fields[] = {
    INLINE(0, name_reference_fields),
    FIELD("key", 0, STRING, .description = "The key whose value is taken."),
    NULLABLE("optional", 0, BOOL, .description = "Whether it may be absent."),
    {0},
};

static const struct field secret_value_fields[] = {
    OBJECT("secretKeyRef", 0, secret_key_fields, .description = "One key of a Secret."),
    {0},
};

#define SECRET_VALUE(name_, what) OBJECT(name_, 0, secret_value_fields, .description = (what))

static const struct field sasl_fields[] = {
    FIELD("enable", 0, BOOL, .description = "Whether to use SASL."),
    SECRET_VALUE("user", "The user's name."),
    SECRET_VALUE("password", "The user's password."),
    SECRET_VALUE("type", "PLAIN, the default, SCRAM-SHA-256 or SCRAM-SHA-512."),
    SECRET_VALUE("tokenProvider", "For OAUTHBEARER, which knap lacks."),
    SECRET_VALUE("roleARN", "For OAUTHBEARER, which knap lacks."),
    SECRET_VALUE("awsRegion", "For OAUTHBEARER, which knap lacks."),
    {0},
};

static const struct field tls_fields[] = {
    FIELD("enable", 0, BOOL, .description = "Whether to use TLS."),
    SECRET_VALUE("cert", "The client's certificate, in PEM form."),
    SECRET_VALUE("key", "The client's private key, in PEM form."),
    SECRET_VALUE("caCert", "The authorities to trust, in place of the system's."),
    {0},
};

static const struct field net_fields[] = {
    OBJECT("sasl", 0, sasl_fields, .description = "How to log in."),
    OBJECT("tls", 0, tls_fields, .description = "How to encrypt."),
    {0},
};

static const struct field kafka_source_spec_fields[] = {
    INLINE(0, source_spec_fields),
    STRINGS("bootstrapServers", 0, .description = "Kafka brokers, as HOST:PORT."),
    OBJECT("net", 0, net_fields, .description = "SASL and TLS."),
    STRINGS("topics", 0, .description = "The topics to read."),
    FIELD("consumerGroup", 0, STRING, .description = "Holds its offsets. It never changes."),
    NULLABLE("consumers", 0, INT32, .description = "0 stops it. One reads all partitions at once."),
    FIELD("initialOffset", 0, STRING,
          .description = "Where a new group starts: latest or earliest."),
    FIELD("ordering", 0, STRING,
          .description = "ordered sends one record of a partition at a time; unordered, many."),
    OBJECT("delivery", 0, delivery_fields, .description = "Retries, and the dead-letter sink."),
    {0},
};

static const struct field kafka_source_status_fields[] = {
    INLINE(0, source_status_fields),
    INLINE(0, delivery_status_fields),
    FIELD("consumers", 0, INT32, .description = "spec.consumers while it is in its group."),
    FIELD("selector", 0, STRING),
    FIELD("claims", 0, STRING, .description = "The partitions that it reads."),
    {0},
};

const struct field kafka_source_schema[] = SCHEMA(
    kafka_source_spec_fields, "What to read, and where to send it.", kafka_source_status_fields);

static const struct field secret_fields[] = {
    OBJECT("ref", 0, name_reference_fields, .description = "A Secret of the same namespace."),
    {0},
};

static const struct field kafka_auth_fields[] = {
    OBJECT("secret", 0, secret_fields,
           .description = "Has the keys protocol, sasl.mechanism, user, password, ca.crt, user.crt "
                          "and user.key."),
    {0},
};

static const struct field kafka_sink_spec_fields[] = {
    STRINGS("bootstrapServers", 0, .description = "Kafka brokers, as HOST:PORT."),
    FIELD("topic", 0, STRING, .description = "The topic to write. It never changes."),
    NULLABLE("numPartitions", 0, INT32,
             .description = "With replicationFactor, creates the topic if it is absent."),
    NULLABLE("replicationFactor", 0, INT32, .description = "For a topic that is created."),
    FIELD("contentMode", 0, STRING,
          .description = "binary puts attributes in headers; structured writes one JSON value."),
    OBJECT("auth", 0, kafka_auth_fields, .description = "SASL and TLS."),
    {0},
};

static const struct field kafka_sink_status_fields[] = {
    INLINE(0, duck_status_fields),
    INLINE(0, address_status_fields),
    {0},
};

const struct field kafka_sink_schema[] = SCHEMA(
    kafka_sink_spec_fields, "Where the events that it gets are written.", kafka_sink_status_fields);
