#include "kube/webhook/review.h"

#include "api/admit.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/encode.h"
#include "base/text.h"
#include "kube/install/names.h"

static void add_operation(json_t *patch, const char *op, const struct buf *pointer, json_t *value)
{
    json_array_append_new(
        patch, json_pack("{s:s, s:s, s:O*}", "op", op, "path", pointer->data, "value", value));
}

/* RFC 6901. */
static void add_step(struct buf *pointer, const char *key)
{
    buf_add_char(pointer, '/');
    for (; *key; key++)
        if (*key == '~' || *key == '/')
            buf_add_text(pointer, *key == '~' ? "~0" : "~1");
        else
            buf_add_char(pointer, *key);
}

/* The RFC 6902 operations between two objects. Lists are replaced whole. */
static void add_differences(json_t *patch, struct buf *pointer, const json_t *from,
                            const json_t *to)
{
    size_t len = pointer->len;
    obj_each_key(key, from) {
        add_step(pointer, key);
        if (!json_object_get(to, key))
            add_operation(patch, "remove", pointer, NULL);
        buf_truncate(pointer, len);
    }
    obj_each_key(key, to) {
        json_t *was = json_object_get(from, key), *is = json_object_get(to, key);
        add_step(pointer, key);
        if (json_is_object(was) && json_is_object(is))
            add_differences(patch, pointer, was, is);
        else if (!obj_equal(was, is))
            add_operation(patch, "add", pointer, is);
        buf_truncate(pointer, len);
    }
}

static void set_patch(json_t *response, const json_t *from, const json_t *to)
{
    json_auto_t *patch = json_array();
    scoped(buf_fini) struct buf pointer = {0}, text = {0}, encoded = {0};
    add_differences(patch, &pointer, from, to);
    if (!json_array_size(patch))
        return;
    obj_write(&text, patch);
    base64_encode(&encoded, text.data, text.len);
    obj_set_str(response, "patchType", "JSONPatch");
    obj_set_str(response, "patch", encoded.data);
}

static void set_refusal(json_t *response, const json_t *object, const struct err *err)
{
    const struct kind *kind = kind_of(object);
    json_t *status = obj_ensure(response, "status");
    obj_set(response, "allowed", json_false());
    obj_set(status, "code", json_integer(err->cause_count ? 422 : 400));
    obj_set_str(status, "reason", err->cause_count ? "Invalid" : "BadRequest");
    obj_set_str(status, "message", err->message);
    if (!err->cause_count)
        return;
    obj_set(status, "details",
            json_pack("{s:s, s:s, s:s}", "group", kind->group, "kind", kind->name, "name",
                      obj_name(object)));
    for (size_t i = 0; i < err->cause_count; i++)
        json_array_append_new(obj_ensure_array(status, "details.causes"),
                              json_pack("{s:s, s:o*, s:o}", "reason", "FieldValueInvalid", "field",
                                        obj_text(err->causes[i].path), "message",
                                        obj_text(err->causes[i].message)));
}

static void copy_field(json_t *to, const json_t *from, const char *path)
{
    obj_set(to, path, json_deep_copy(obj_get(from, path)));
}

/* Warnings come from the validating call alone, so that a user sees each once. */
static void answer_admission(const struct reviewer *reviewer, const json_t *request, bool mutate,
                             json_t *response)
{
    const json_t *given = obj_get(request, "object");
    const struct kind *kind = kind_of(given);
    if (!kind)
        return;
    json_auto_t *object = json_deep_copy(given);
    if (mutate && reviewer->bind)
        reviewer->bind(reviewer->bind_arg, object);
    const struct admit_request admission = {
        .kind = kind,
        .object = object,
        .on_kubernetes = true,
        .old = obj_get(request, "oldObject"),
        .user = obj_str(request, "userInfo.username"),
        .config = reviewer->config,
        .field_validation = FIELD_VALIDATION_IGNORE, /* the API server has dealt with those */
        .warnings = mutate ? NULL : obj_ensure_array(response, "warnings"),
    };
    scoped(err_fini) struct err err = {0};
    if (!admit_inherited(&admission, &err)) {
        set_refusal(response, given, &err);
    } else if (mutate) {
        json_auto_t *result = json_deep_copy(given);
        copy_field(result, kind_present(kind, object), "spec");
        copy_field(result, object, "metadata.labels");
        copy_field(result, object, "metadata.annotations");
        set_patch(response, given, result);
    }
}

static void answer_binding(const struct reviewer *reviewer, const json_t *request, json_t *response)
{
    const json_t *given = obj_get(request, "object");
    const struct kind *kind = kind_of(given);
    /* A Job's template cannot change. */
    if (!reviewer->bind || !kind || (kind->id == KIND_JOB && obj_get(request, "oldObject")))
        return;
    json_auto_t *object = json_deep_copy(given);
    reviewer->bind(reviewer->bind_arg, object);
    set_patch(response, given, object);
}

static void answer_conversion(const struct reviewer *reviewer, const json_t *request,
                              json_t *response)
{
    const char *version = obj_str(request, "desiredAPIVersion");
    obj_set_str(response, "result.status", "Success");
    obj_each(object, obj_get(request, "objects")) {
        const struct kind *from = kind_of(object),
                          *to = kind_find(version, obj_str(object, "kind"));
        if (!from || !to || from->id != to->id) {
            obj_set(response, "convertedObjects", NULL);
            obj_set_str(response, "result.status", "Failure");
            obj_set_str(response, "result.message", "knap does not know that kind or version");
            return;
        }
        json_t *converted = kind_present(to, admit_stored_form(object, reviewer->config));
        json_auto_t *annotations = json_incref(obj_annotations(converted));
        copy_field(converted, object, "metadata");
        obj_set(converted, "metadata.annotations", take(annotations));
        json_array_append_new(obj_ensure_array(response, "convertedObjects"), converted);
    }
}

json_t *review_answer(const struct reviewer *reviewer, struct slice path, const json_t *review,
                      struct err *err)
{
    const json_t *request = obj_get(review, "request");
    bool convert = slice_eq(path, SLICE(WEBHOOK_PATH_CONVERT));
    json_auto_t *answer =
        json_pack("{s:s, s:s, s:{s:s}}", "apiVersion", obj_str(review, "apiVersion"), "kind",
                  obj_str(review, "kind"), "response", "uid", obj_str(request, "uid"));
    if (!answer) {
        err_set(err, ERR_MALFORMED, "a review needs apiVersion, kind and request.uid");
        return NULL;
    }
    json_t *response = obj_get(answer, "response");
    obj_set(response, "allowed", convert ? NULL : json_true());
    if (convert) {
        answer_conversion(reviewer, request, response);
    } else if (slice_eq(path, SLICE(WEBHOOK_PATH_DEFAULT))) {
        answer_admission(reviewer, request, true, response);
    } else if (slice_eq(path, SLICE(WEBHOOK_PATH_VALIDATE))) {
        answer_admission(reviewer, request, false, response);
    } else if (slice_eq(path, SLICE(WEBHOOK_PATH_BIND))) {
        answer_binding(reviewer, request, response);
    } else {
        err_set(err, ERR_NOT_FOUND, "there is no webhook at this path");
        return NULL;
    }
    return take(answer);
}
