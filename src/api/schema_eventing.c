/* The kinds of the group eventing.knative.dev. */
#include "api/schema_tables.h"

static const struct field broker_spec_fields[] = {
    NULLABLE("config", 0, OBJECT, .fields = kreference_fields,
             .description = "The settings of its class. It never changes."),
    NULLABLE("delivery", 0, OBJECT, .fields = delivery_fields,
             .description = "For the Triggers that have none of their own."),
    {0},
};

static const struct field broker_status_fields[] = {
    INLINE(0, duck_status_fields),
    INLINE(0, address_status_fields),
    INLINE(0, delivery_status_fields),
    {0},
};

const struct field broker_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, broker_spec_fields, .description = "How its events are delivered."),
    OBJECT("status", 0, broker_status_fields, .description = "Its readiness and address."),
    {0},
};

static const struct field attribute_filter_fields[] = {
    MAP("attributes", 0, STRING,
        .description = "Attributes that must have these values. An empty value stands for any."),
    {0},
};

static const struct field trigger_spec_fields[] = {
    FIELD("broker", 0, STRING, .description = "A Broker of the same namespace. It never changes."),
    NULLABLE("filter", 0, OBJECT, .fields = attribute_filter_fields,
             .description = "Which events are delivered, unless there are filters."),
    OBJECTS("filters", 0, filter_fields, .description = "Filters that an event must all pass."),
    OBJECT("subscriber", 0, destination_fields, .description = "Gets the events."),
    NULLABLE("delivery", 0, OBJECT, .fields = delivery_fields,
             .description =
                 "Replaces the Broker's, of which only the dead-letter sink is inherited."),
    {0},
};

static const struct field trigger_status_fields[] = {
    INLINE(0, duck_status_fields),
    INLINE(0, delivery_status_fields),
    FIELD("subscriberUri", 0, STRING, .description = "The URL of the subscriber."),
    FIELD("subscriberCACerts", 0, STRING, .description = "The authorities to trust for it."),
    FIELD("subscriberAudience", 0, STRING, .description = "The audience of tokens for it."),
    {0},
};

const struct field trigger_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, trigger_spec_fields, .description = "Which events go where."),
    OBJECT("status", 0, trigger_status_fields, .description = "Its readiness and resolved URLs."),
    {0},
};

static const struct field event_type_common_fields[] = {
    NULLABLE("reference", 0, OBJECT, .fields = kreference_fields,
             .description = "The Broker or other object that has such events."),
    FIELD("description", 0, STRING, .description = "What the events mean, for people."),
    {0},
};

static const struct field event_type_spec_fields[] = {
    INLINE(0, event_type_common_fields),
    FIELD("type", 0, STRING, .description = "The events' attribute type."),
    FIELD("source", 0, STRING, .description = "The events' attribute source."),
    FIELD("schema", 0, STRING, .description = "The URL of a schema of their data."),
    FIELD("schemaData", 0, STRING, .description = "That schema itself."),
    FIELD("broker", 0, STRING, .description = "The older way to give a Broker as the reference."),
    {0},
};

const struct field event_type_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, event_type_spec_fields, .description = "What the events look like."),
    OBJECT("status", 0, duck_status_fields, .description = "Whether its reference exists."),
    {0},
};

static const struct field event_attribute_fields[] = {
    FIELD("name", 0, STRING, .description = "The attribute."),
    NULLABLE("required", 0, BOOL, .description = "Whether every such event has it."),
    FIELD("value", 0, STRING, .description = "Its value, where {braces} mark what varies."),
    {0},
};

static const struct field event_type_v1beta3_spec_fields[] = {
    INLINE(0, event_type_common_fields),
    OBJECTS("attributes", 0, event_attribute_fields,
            .description = "Must include type, source, specversion and id."),
    {0},
};

const struct field event_type_v1beta3_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, event_type_v1beta3_spec_fields, .description = "What the events look like."),
    OBJECT("status", 0, duck_status_fields, .description = "Whether its reference exists."),
    {0},
};
