/* The shapes that Knative's kinds share. */
#include "api/schema_tables.h"

const struct field kreference_fields[] = {
    FIELD("apiVersion", 0, STRING,
          .description = "The target's API version, such as serving.knative.dev/v1."),
    FIELD("kind", 0, STRING, .description = "The target's kind, such as Service."),
    FIELD("name", 0, STRING, .description = "The target's name."),
    FIELD("namespace", 0, STRING,
          .description = "By default that of the object that refers to it."),
    FIELD("group", 0, STRING,
          .description = "In place of apiVersion. The feature flag is kreference-group."),
    FIELD("address", 0, STRING, .description = "Which of the target's addresses is meant."),
    {0},
};

const struct field destination_fields[] = {
    NULLABLE("ref", 0, OBJECT, .fields = kreference_fields,
             .description = "An object that has an address, or a core Service."),
    FIELD("uri", 0, STRING,
          .description = "An absolute URL, or one relative to the address of ref."),
    FIELD("CACerts", 0, STRING, .description = "The authorities to trust for it, in PEM form."),
    FIELD("audience", 0, STRING, .description = "The audience that a token for it must have."),
    {0},
};

const struct field delivery_fields[] = {
    NULLABLE("deadLetterSink", 0, OBJECT, .fields = destination_fields,
             .description = "Gets an event that could not be delivered."),
    NULLABLE("retry", 0, INT32, .description = "How many attempts may follow the first."),
    FIELD("backoffPolicy", 0, STRING, .description = "linear or exponential."),
    FIELD("backoffDelay", 0, STRING,
          .description = "The unit of the waits between attempts, such as PT0.2S."),
    FIELD("timeout", 0, STRING, .description = "How long one attempt may take, such as PT30S."),
    FIELD("retryAfterMax", 0, STRING,
          .description =
              "The longest Retry-After to respect. The feature flag is delivery-retryafter."),
    FIELD("format", 0, STRING, .description = "binary or json."),
    {0},
};

/* A schema cannot hold itself, so check_filters sees to the types of nested filters. */
const struct field filter_fields[] = {
    MAP("exact", 0, STRING, .description = "Attributes that must have these values."),
    MAP("prefix", 0, STRING, .description = "Attributes that must start so."),
    MAP("suffix", 0, STRING, .description = "Attributes that must end so."),
    FIELD("all", 0, OPAQUE, .flags = FIELD_LIST, .description = "Filters that must all pass."),
    FIELD("any", 0, OPAQUE, .flags = FIELD_LIST, .description = "Filters of which one must pass."),
    FIELD("not", 0, OPAQUE, .description = "A filter that must fail."),
    FIELD("cesql", 0, STRING, .description = "A CloudEvents SQL expression that must be true."),
    {0},
};

const struct field duck_status_fields[] = {
    FIELD("observedGeneration", 0, INT64,
          .description = "The generation that this status describes."),
    OBJECTS("conditions", 0, condition_fields, .description = "Whether it works and, if not, why."),
    MAP("annotations", 0, STRING, .description = "Notes from its controller."),
    {0},
};

const struct field duck_address_fields[] = {
    FIELD("name", 0, STRING, .description = "Tells one address from another."),
    FIELD("url", 0, STRING, .description = "The cluster-local URL."),
    FIELD("CACerts", 0, STRING, .description = "The authorities to trust for it, in PEM form."),
    FIELD("audience", 0, STRING, .description = "The audience that a token for it must have."),
    {0},
};

const struct field address_status_fields[] = {
    OBJECT("address", 0, duck_address_fields, .description = "Where it takes events."),
    OBJECTS("addresses", 0, duck_address_fields, .description = "All its addresses."),
    {0},
};

const struct field delivery_status_fields[] = {
    FIELD("deadLetterSinkUri", 0, STRING, .description = "The URL of the dead-letter sink."),
    FIELD("deadLetterSinkCACerts", 0, STRING, .description = "The authorities to trust for it."),
    FIELD("deadLetterSinkAudience", 0, STRING, .description = "The audience of tokens for it."),
    {0},
};
