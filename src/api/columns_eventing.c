/* The printer columns of Eventing's kinds. */
#include "api/columns.h"
#include "api/eventing_keys.h"
#include "api/object.h"

#define URL TEXT("URL", "status.address.url")
#define SINK TEXT("Sink", "status.sinkUri")

CELL(broker_class)
{
    return obj_text(obj_annotation(object, ANNOTATION_BROKER_CLASS));
}

const struct column broker_columns[] = {
    URL, AGE, READY, REASON, COMPUTED("Class", broker_class, .wide = true), {0}};

CELL(backlog_count)
{
    return json_incref(json_object_get(obj_get(object, "status.annotations"), ANNOTATION_BACKLOG));
}

CELL(failed_count)
{
    return json_incref(json_object_get(obj_get(object, "status.annotations"), ANNOTATION_FAILED));
}

#define COUNTS \
    COMPUTED("Backlog", backlog_count, .wide = true), COMPUTED("Failed", failed_count, .wide = true)

const struct column trigger_columns[] = {
    TEXT("Broker", "spec.broker"),
    TEXT("Subscriber_URI", "status.subscriberUri"),
    AGE,
    READY,
    REASON,
    COUNTS,
    {0},
};

const struct column addressable_columns[] = {URL, AGE, READY, REASON, {0}};

const struct column subscription_columns[] = {AGE, READY, REASON, COUNTS, {0}};

const struct column source_columns[] = {SINK, AGE, READY, REASON, {0}};

const struct column ping_source_columns[] = {
    SINK, TEXT("Schedule", "spec.schedule"), AGE, READY, REASON, {0}};

/* As Kubernetes shows a list in a column of text. */
static json_t *list_cell(const json_t *list)
{
    scoped(buf_fini) struct buf text = {0};
    if (list)
        obj_write(&text, list);
    return obj_text(text.data);
}

CELL(kafka_topics)
{
    return list_cell(obj_get(object, "spec.topics"));
}

CELL(kafka_servers)
{
    return list_cell(obj_get(object, "spec.bootstrapServers"));
}

const struct column kafka_source_columns[] = {
    COMPUTED("Topics", kafka_topics),
    COMPUTED("BootstrapServers", kafka_servers),
    READY,
    REASON,
    AGE,
    {0},
};

#define EVENT_TYPE_TAIL                                                                           \
    TEXT("Reference Name", "spec.reference.name"), TEXT("Reference Kind", "spec.reference.kind"), \
        TEXT("Description", "spec.description"), READY, REASON

const struct column event_type_columns[] = {
    TEXT("Type", "spec.type"),
    TEXT("Source", "spec.source"),
    TEXT("Schema", "spec.schema"),
    EVENT_TYPE_TAIL,
    {0},
};

static json_t *attribute_cell(const json_t *event_type, const char *name)
{
    const json_t *attribute = obj_find(obj_get(event_type, "spec.attributes"), "name", name);
    return obj_text(obj_str(attribute, "value"));
}

CELL(attribute_type)
{
    return attribute_cell(object, "type");
}

CELL(attribute_source)
{
    return attribute_cell(object, "source");
}

const struct column event_type_v1beta3_columns[] = {
    COMPUTED("Type", attribute_type),
    COMPUTED("Source", attribute_source),
    EVENT_TYPE_TAIL,
    {0},
};
