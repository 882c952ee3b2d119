/* Broker, Trigger and EventType. */
#include "api/admission.h"
#include "api/eventing_keys.h"
#include "base/uri.h"

static json_t *pick(const json_t *from, const char *const *fields)
{
    json_t *picked = json_object();
    for (; *fields; fields++)
        obj_set(picked, *fields, json_deep_copy(obj_get(from, *fields)));
    return picked;
}

/* What cannot change is taken from the stored object, so that new defaults do not block an update
 * that leaves it out. */
void broker_defaults(struct admission *a)
{
    const struct config_eventing *config = &a->config->eventing;
    const char *ns = obj_namespace(a->object);
    if (text_empty(obj_annotation(a->object, ANNOTATION_BROKER_CLASS)))
        obj_set_annotation(a->object, ANNOTATION_BROKER_CLASS,
                           obj_annotation(a->old, ANNOTATION_BROKER_CLASS)
                               ?: config_broker_class(config, ns));
    const json_t *defaults =
        config_broker_defaults(config, ns, obj_annotation(a->object, ANNOTATION_BROKER_CLASS));
    const json_t *reference = a->old ? obj_get(a->old, "spec.config") : defaults;
    if (!obj_get(a->object, "spec.config") && obj_get(reference, "name"))
        obj_set(a->object, "spec.config",
                pick(reference, WORDS("apiVersion", "kind", "name", "namespace")));
    if (obj_get(a->object, "spec.config") && *ns)
        default_text(a->object, "spec.config.namespace", ns);
    if (!obj_get(a->object, "spec.delivery") && obj_get(defaults, "delivery"))
        obj_set(a->object, "spec.delivery",
                pick(obj_get(defaults, "delivery"),
                     WORDS("deadLetterSink", "retry", "backoffPolicy", "backoffDelay")));
    default_delivery(a, obj_get(a->object, "spec.delivery"));
    default_authors(a);
}

void broker_validate(struct admission *a)
{
    struct spot annotations = spot_at(&a->root, "metadata.annotations");
    const char *class_name = obj_annotation(a->object, ANNOTATION_BROKER_CLASS);
    if (a->old && !text_eq(class_name, obj_annotation(a->old, ANNOTATION_BROKER_CLASS)))
        refuse(&annotations, ANNOTATION_BROKER_CLASS, "annotation value is immutable");
    bool in_kafka = a->request->on_kubernetes && text_eq(class_name, BROKER_CLASS_KAFKA);
    if (!in_kafka && !text_eq(class_name, BROKER_CLASS_DEFAULT))
        caution(a,
                "the Broker class %s has no effect: knap keeps the events of this Broker in its "
                "own log",
                class_name);
    check_kreference(&a->root, "spec.config");
    check_immutable(a, "spec.config");
    check_delivery(&a->root, "spec.delivery");
    check_backlog_settings(a, true);
}

void trigger_defaults(struct admission *a)
{
    const char *broker = obj_str(a->object, "spec.broker");
    if (broker && !name_fault_label_value(broker))
        obj_set_label(a->object, LABEL_BROKER, broker);
    obj_ensure(a->object, "spec.filter");
    default_destination(a, obj_get(a->object, "spec.subscriber"));
    default_delivery(a, obj_get(a->object, "spec.delivery"));
    default_authors(a);
}

static void check_dependency(struct admission *a)
{
    struct spot annotations = spot_at(&a->root, "metadata.annotations");
    const char *text = obj_annotation(a->object, ANNOTATION_DEPENDENCY);
    scoped(err_fini) struct err unsaid = {0};
    json_auto_t *ref = text ? obj_parse(slice_of(text), &unsaid) : NULL;
    const char *ns = obj_str(ref, "namespace");
    if (text && (text_empty(obj_str(ref, "apiVersion")) || text_empty(obj_str(ref, "kind")) ||
                 text_empty(obj_str(ref, "name"))))
        refuse(&annotations, ANNOTATION_DEPENDENCY,
               "must be a JSON object with apiVersion, kind and name");
    else if (!text_empty(ns) && !text_eq(ns, obj_namespace(a->object)))
        refuse(&annotations, ANNOTATION_DEPENDENCY,
               "must name an object in the Trigger's own namespace");
}

void trigger_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    check_present(&spec, "broker");
    check_name(&spec, "broker", name_fault_subdomain);
    check_immutable(a, "spec.broker");
    check_present(&spec, "subscriber");
    check_destination(&spec, "subscriber");
    check_delivery(&spec, "delivery");
    check_filters(&spec);
    check_dependency(a);
    check_backlog_settings(a, false);
    if (obj_get(spec.json, "filters") && obj_get(spec.json, "filter.attributes"))
        caution(a, "spec.filter has no effect, since spec.filters replaces it");
}

void event_type_defaults(struct admission *a)
{
    if (obj_get(a->object, "spec.reference.name") && *obj_namespace(a->object))
        default_text(a->object, "spec.reference.namespace", obj_namespace(a->object));
    default_authors(a);
}

void event_type_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    check_present(&spec, "type");
    check_name(&spec, "schema", uri_fault);
    if (!schema_is_zero(obj_get(spec.json, "reference")))
        check_kreference(&spec, "reference");
}
