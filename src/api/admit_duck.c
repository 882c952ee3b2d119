/* References, Destinations, DeliverySpecs and filters, which Eventing's kinds share. */
#include "api/admission.h"
#include "api/backlog.h"
#include "api/delivery.h"
#include "api/eventing_keys.h"
#include "api/schema_tables.h"
#include "base/alloc.h"
#include "base/uri.h"

static admit_filter_check_fn *filter_check;

void admit_set_filter_check(admit_filter_check_fn *check)
{
    filter_check = check;
}

/* The schema ends at the first level, and a misspelt filter below it would pass every event. */
static void warn_of_unknown_dialects(const struct spot *filter)
{
    obj_each_key(key, filter->json) {
        scoped(free_drop) char *path =
            schema_find(filter_fields, key) ? NULL : spot_path(filter, key);
        if (path)
            caution(filter->admission, "unknown field \"%s\"", path);
    }
    struct spot negated = spot_at(filter, "not");
    if (negated.json)
        warn_of_unknown_dialects(&negated);
    for (const char *const *list = WORDS("all", "any"); *list; list++)
        spot_each(item, filter, *list)
            warn_of_unknown_dialects(&item);
}

void check_filters(const struct spot *spec)
{
    scoped(err_fini) struct err err = {0};
    if (filter_check && spec->json && !filter_check(spec->json, &err)) {
        refuse(spec, err.path, "%s", err.message);
        return;
    }
    spot_each(filter, spec, "filters")
        warn_of_unknown_dialects(&filter);
}

void default_authors(struct admission *a)
{
    const char *user = a->request->user, *group = a->request->kind->group;
    if (!user)
        return;
    scoped(free_drop) char *creator = xasprintf("%s/creator", group);
    scoped(free_drop) char *modifier = xasprintf("%s/lastModifier", group);
    obj_set_annotation(a->object, creator, a->old ? obj_annotation(a->old, creator) : user);
    obj_set_annotation(a->object, modifier,
                       admission_changes(a, "spec") ? user : obj_annotation(a->old, modifier));
}

void check_eventing_gate(const struct spot *spot, const char *field, enum eventing_feature feature)
{
    struct admission *a = spot->admission;
    if (a->request->user && obj_get(spot->json, field) && !a->config->eventing.features[feature] &&
        admission_changes(a, "spec"))
        refuse(spot, field,
               "must not be set while its feature flag is off: set %s: enabled in ConfigMap "
               "config-features of namespace " EVENTING_NAMESPACE,
               eventing_feature_key(feature));
}

void default_destination(struct admission *a, json_t *destination)
{
    if (obj_get(destination, "ref") && *obj_namespace(a->object))
        default_text(destination, "ref.namespace", obj_namespace(a->object));
}

void default_delivery(struct admission *a, json_t *delivery)
{
    default_destination(a, obj_get(delivery, "deadLetterSink"));
}

void check_kreference(const struct spot *up, const char *field)
{
    struct spot ref = spot_at(up, field);
    if (!ref.json)
        return;
    check_present(&ref, "kind");
    check_present(&ref, "name");
    check_name(&ref, "name", name_fault_path_segment);
    check_name(&ref, "namespace", name_fault_label);
    check_eventing_gate(&ref, "group", EVENTING_KREFERENCE_GROUP);
    if (!obj_get(ref.json, "group"))
        check_present(&ref, "apiVersion");
}

static const char *relative_uri_fault(const char *text)
{
    struct uri uri = uri_split(slice_of(text));
    if (uri.scheme.data || uri.authority.data)
        return "must be relative, such as /orders, when there is a ref";
    return uri_fault(text);
}

void check_destination(const struct spot *up, const char *field)
{
    struct spot destination = field ? spot_at(up, field) : *up;
    if (!destination.json)
        return;
    bool has_ref = obj_get(destination.json, "ref") != NULL;
    if (!has_ref && !obj_get(destination.json, "uri"))
        refuse(&destination, NULL, "expected at least one of ref, uri, got none");
    check_kreference(&destination, "ref");
    check_name(&destination, "uri", has_ref ? relative_uri_fault : uri_fault_http);
    const char *ca_certs = obj_str(destination.json, "CACerts");
    if (ca_certs && !strstr(ca_certs, "-----BEGIN CERTIFICATE-----"))
        refuse(&destination, "CACerts", "must hold certificates in PEM form");
}

void check_delivery(const struct spot *up, const char *field)
{
    struct spot delivery = spot_at(up, field);
    scoped(err_fini) struct err faults = {0};
    delivery_spec_parse(delivery.json, &(struct delivery_spec){0}, &faults);
    refuse_all(&delivery, &faults);
    check_destination(&delivery, "deadLetterSink");
    check_eventing_gate(&delivery, "timeout", EVENTING_DELIVERY_TIMEOUT);
    check_eventing_gate(&delivery, "retryAfterMax", EVENTING_DELIVERY_RETRY_AFTER);
}

void check_backlog_settings(struct admission *a, bool of_topic)
{
    struct spot annotations = spot_at(&a->root, "metadata.annotations");
    scoped(err_fini) struct err faults = {0};
    if (of_topic)
        topic_settings_read(annotations.json, &(struct topic_settings){0}, &faults);
    subscriber_settings_read(annotations.json, &(struct subscriber_settings){0}, &faults);
    refuse_all(&annotations, &faults);
    obj_each_key(key, annotations.json) {
        const char *meant = subscriber_settings_nearest(key) ?: topic_settings_nearest(key);
        if (meant && !text_eq(meant, key))
            caution(a, "annotation %s has no effect: did you mean %s?", key, meant);
        else if (!of_topic && topic_settings_nearest(key))
            caution(a, "annotation %s has no effect here: put it on the Broker or the channel",
                    key);
    }
}
