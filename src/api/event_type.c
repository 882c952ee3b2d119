/* EventType's v1beta3, whose spec is a list of attributes. The stored version has fields for three
 * of them, so a list that says more is kept in an annotation. */
#include "api/event_type.h"

#include "api/admission.h"
#include "base/alloc.h"

#define ANNOTATION_ATTRIBUTES PREFIX_KNAP "attributes"

static const struct {
    const char *name, *path;
    bool required;
} attribute_rows[] = {
    {"specversion", NULL, true},          {"id", NULL, true},
    {"type", "spec.type", true},          {"source", "spec.source", true},
    {"schemadata", "spec.schema", false},
};

json_t *event_type_reference(const json_t *event_type)
{
    const char *broker = obj_str(event_type, "spec.broker");
    if (obj_get(event_type, "spec.reference.name"))
        return json_deep_copy(obj_get(event_type, "spec.reference"));
    return broker ? json_pack("{s:s, s:s, s:s}", "apiVersion", kind_get(KIND_BROKER)->api_version,
                              "kind", "Broker", "name", broker)
                  : NULL;
}

/* Takes `list`, which may be NULL, and brings it in line with the fields of `stored`. */
static json_t *attributes_of(const json_t *stored, json_t *list)
{
    if (!json_is_array(list)) {
        json_decref(list);
        list = json_array();
    }
    for (size_t i = 0; i < countof(attribute_rows); i++) {
        const char *name = attribute_rows[i].name, *path = attribute_rows[i].path;
        const char *value = path ? obj_str(stored, path) : NULL;
        if (!obj_find(list, "name", name) && (value || attribute_rows[i].required))
            json_array_append_new(list, json_pack("{s:s, s:b}", "name", name, "required",
                                                  attribute_rows[i].required));
        if (path && obj_find(list, "name", name))
            obj_set_str(obj_find(list, "name", name), "value", value);
    }
    return list;
}

void event_type_to_v1beta3(json_t *object)
{
    json_t *kept = json_loads(obj_annotation(object, ANNOTATION_ATTRIBUTES) ?: "", 0, NULL);
    obj_set(object, "spec.attributes", attributes_of(object, kept));
    obj_set_annotation(object, ANNOTATION_ATTRIBUTES, NULL);
    if (obj_str(object, "spec.broker") && !obj_get(object, "spec.reference"))
        obj_set(object, "spec.reference", event_type_reference(object));
    for (const char *const *field = WORDS("type", "source", "schema", "schemaData", "broker");
         *field; field++)
        json_object_del(obj_get(object, "spec"), *field);
}

void event_type_from_v1beta3(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    json_auto_t *list = json_incref(obj_get(spec.json, "attributes"));
    spot_each(attribute, &spec, "attributes") {
        check_present(&attribute, "name");
        check_unique(&attribute, "name");
    }
    for (size_t i = 0; i < countof(attribute_rows); i++) {
        const json_t *attribute = obj_find(list, "name", attribute_rows[i].name);
        if (!attribute && attribute_rows[i].required)
            refuse(&spec, "attributes", "must include %s", attribute_rows[i].name);
        if (attribute_rows[i].path)
            obj_set_str(a->object, attribute_rows[i].path, obj_str(attribute, "value"));
    }
    obj_set(a->object, "spec.attributes", NULL);
    obj_set(a->object, "spec.schemaData", json_deep_copy(obj_get(a->old, "spec.schemaData")));
    json_auto_t *plain = attributes_of(a->object, NULL);
    scoped(free_drop) char *text = list && !json_equal(list, plain) ? obj_dump(list) : NULL;
    obj_set_annotation(a->object, ANNOTATION_ATTRIBUTES, text);
}
