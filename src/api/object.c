#include "api/object.h"

#include "base/clock.h"
#include "base/encode.h"
#include "base/text.h"

json_t *obj_new(enum kind_id kind, const char *ns, const char *name)
{
    const struct kind *row = kind_get(kind);
    return json_pack("{s:s, s:s, s:{s:o*, s:o*}}", "apiVersion", row->api_version, "kind",
                     row->name, "metadata", "name", obj_text(name), "namespace",
                     row->namespaced ? obj_text(ns) : NULL);
}

const char *obj_name(const json_t *object)
{
    return obj_str(object, "metadata.name") ?: "";
}

const char *obj_namespace(const json_t *object)
{
    return obj_str(object, "metadata.namespace") ?: "";
}

const char *obj_uid(const json_t *object)
{
    return obj_str(object, "metadata.uid") ?: "";
}

const char *obj_resource_version(const json_t *object)
{
    return obj_str(object, "metadata.resourceVersion") ?: "";
}

int64_t obj_generation(const json_t *object)
{
    return obj_int(object, "metadata.generation", 0);
}

int64_t obj_created_ms(const json_t *object)
{
    int64_t ms;
    return time_parse(obj_str(object, "metadata.creationTimestamp"), &ms) ? ms : 0;
}

bool obj_deleting(const json_t *object)
{
    return obj_str(object, "metadata.deletionTimestamp") != NULL;
}

bool obj_observed(const json_t *object)
{
    return object && obj_int(object, "status.observedGeneration", 0) == obj_generation(object);
}

json_t *obj_labels(const json_t *object)
{
    return obj_get(object, "metadata.labels");
}

json_t *obj_annotations(const json_t *object)
{
    return obj_get(object, "metadata.annotations");
}

const char *obj_label(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(obj_labels(object), key));
}

const char *obj_annotation(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(obj_annotations(object), key));
}

static void set_entry(json_t *object, const char *path, const char *key, const char *value)
{
    if (value) {
        json_object_set_new(obj_ensure(object, path), key, obj_text(value));
        return;
    }
    json_t *map = obj_get(object, path);
    if (json_object_del(map, key) == 0 && json_object_size(map) == 0)
        obj_set(object, path, NULL);
}

void obj_set_label(json_t *object, const char *key, const char *value)
{
    set_entry(object, "metadata.labels", key, value);
}

void obj_set_annotation(json_t *object, const char *key, const char *value)
{
    set_entry(object, "metadata.annotations", key, value);
}

json_t *obj_controller(const json_t *object)
{
    const json_t *owners = obj_get(object, "metadata.ownerReferences");
    obj_each(owner, owners)
        if (obj_bool(owner, "controller", false))
            return owner;
    return NULL;
}

bool obj_controlled_by(const json_t *object, const json_t *owner)
{
    const json_t *controller = obj_controller(object);
    return controller && text_eq(obj_str(controller, "uid"), obj_uid(owner));
}

json_t *obj_owner_reference(const json_t *owner)
{
    return json_pack("{s:s*, s:s*, s:s, s:s, s:b, s:b}", "apiVersion", obj_str(owner, "apiVersion"),
                     "kind", obj_str(owner, "kind"), "name", obj_name(owner), "uid", obj_uid(owner),
                     "controller", true, "blockOwnerDeletion", true);
}

void obj_set_controller(json_t *object, const json_t *owner)
{
    obj_set(object, "metadata.ownerReferences", json_pack("[o]", obj_owner_reference(owner)));
}

bool obj_has_finalizer(const json_t *object, const char *finalizer)
{
    const json_t *finalizers = obj_get(object, "metadata.finalizers");
    obj_each(item, finalizers)
        if (text_eq(json_string_value(item), finalizer))
            return true;
    return false;
}

bool obj_add_finalizer(json_t *object, const char *finalizer)
{
    if (obj_has_finalizer(object, finalizer))
        return false;
    json_array_append_new(obj_ensure_array(object, "metadata.finalizers"), obj_text(finalizer));
    return true;
}

bool obj_remove_finalizer(json_t *object, const char *finalizer)
{
    if (!obj_has_finalizer(object, finalizer))
        return false;
    json_t *finalizers = obj_get(object, "metadata.finalizers");
    for (size_t i = json_array_size(finalizers); i-- > 0;)
        if (text_eq(json_string_value(json_array_get(finalizers, i)), finalizer))
            json_array_remove(finalizers, i);
    if (json_array_size(finalizers) == 0)
        obj_set(object, "metadata.finalizers", NULL);
    return true;
}

bool obj_data_value(const json_t *object, const char *key, struct buf *out)
{
    bool encoded = text_eq(obj_str(object, "kind"), "Secret");
    const json_t *value = json_object_get(obj_get(object, "data"), key);
    if (!value) {
        value = json_object_get(obj_get(object, "binaryData"), key);
        encoded = true;
    }
    if (!json_is_string(value))
        return false;
    struct slice text = {json_string_value(value), json_string_length(value)};
    buf_add_slice(out, encoded ? SLICE("") : text);
    return !encoded || base64_decode(out, text);
}
