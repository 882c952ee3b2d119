#include "apiserver/scale.h"

#include "api/object.h"
#include "base/text.h"

static void add_requirement(struct buf *out, const json_t *requirement)
{
    const char *op = obj_str(requirement, "operator");
    bool in = text_eq(op, "In");
    buf_printf(out, "%s%s%s", out->len ? "," : "", text_eq(op, "DoesNotExist") ? "!" : "",
               obj_str(requirement, "key"));
    if (!in && !text_eq(op, "NotIn"))
        return;
    buf_add_text(out, in ? " in (" : " notin (");
    obj_each(value, obj_get(requirement, "values"))
        buf_printf(out, "%s%s", value_index ? "," : "", json_string_value(value));
    buf_add_char(out, ')');
}

static json_t *selector_text(const json_t *selector)
{
    scoped(buf_fini) struct buf out = {0};
    const json_t *labels = obj_get(selector, "matchLabels");
    obj_each_key(key, labels)
        buf_printf(&out, "%s%s=%s", out.len ? "," : "", key,
                   json_string_value(json_object_get(labels, key)));
    obj_each(requirement, obj_get(selector, "matchExpressions"))
        add_requirement(&out, requirement);
    return json_string(buf_slice(&out).data);
}

/* A KafkaSource's replicas are its consumers. */
static const char *count_path(const json_t *object, bool status)
{
    if (kind_of(object)->id == KIND_KAFKA_SOURCE)
        return status ? "status.consumers" : "spec.consumers";
    return status ? "status.replicas" : "spec.replicas";
}

json_t *scale_of(const json_t *object)
{
    static const char *const shared[] = {"metadata.name", "metadata.namespace", "metadata.uid",
                                         "metadata.resourceVersion", "metadata.creationTimestamp"};
    json_t *scale = json_pack("{s:s, s:s, s:{s:I}, s:{s:I, s:o}}", "apiVersion", "autoscaling/v1",
                              "kind", "Scale", "spec", "replicas",
                              (json_int_t)obj_int(object, count_path(object, false), 0), "status",
                              "replicas", (json_int_t)obj_int(object, count_path(object, true), 0),
                              "selector", selector_text(obj_get(object, "spec.selector")));
    for (size_t i = 0; i < countof(shared); i++)
        obj_set_str(scale, shared[i], obj_str(object, shared[i]));
    return scale;
}

bool scale_apply(json_t *object, const json_t *scale, struct err *err)
{
    const char *kind = obj_str(scale, "kind");
    if (!json_is_object(scale) || (kind && !text_eq(kind, "Scale")))
        return err_set(err, ERR_MALFORMED, "the body must be an autoscaling/v1 Scale");
    if (*obj_name(scale) && !text_eq(obj_name(scale), obj_name(object)))
        return err_set(err, ERR_MALFORMED, "the body names \"%s\", but the URL asks for \"%s\"",
                       obj_name(scale), obj_name(object));
    /* Go leaves a zero out. */
    obj_set(object, count_path(object, false),
            json_deep_copy(obj_get(scale, "spec.replicas")) ?: json_integer(0));
    obj_set_str(object, "metadata.uid", obj_uid(scale));
    obj_set_str(object, "metadata.resourceVersion", obj_resource_version(scale));
    return true;
}
