#include "api/admit.h"

#include <stdio.h>

#include "api/admission.h"
#include "api/upstream.h"

enum {
    ANNOTATIONS_MAX_BYTES = 256 * 1024
};

/* The prefix of an annotation's key may be in any case. */
static const char *annotation_key_fault(const char *key)
{
    char lower[DNS_NAME_MAX + DNS_LABEL_MAX + 3] = "";
    for (size_t i = 0; key[i] && i < sizeof lower - 1; i++)
        lower[i] = ascii_lower(key[i]);
    return name_fault_qualified(lower);
}

void check_labels_and_annotations(const struct spot *metadata)
{
    check_labels(metadata, "labels");
    struct spot annotations = spot_at(metadata, "annotations");
    size_t size = 0;
    obj_each_key(key, annotations.json) {
        const char *fault = annotation_key_fault(key);
        if (fault)
            refuse(&annotations, key, "invalid key: %s", fault);
        if (text_has_prefix(key, "run.googleapis.com/"))
            caution(metadata->admission, "annotation %s has no effect: only Cloud Run has it", key);
        size += strlen(key) + json_string_length(json_object_get(annotations.json, key));
    }
    if (size > ANNOTATIONS_MAX_BYTES)
        refuse(&annotations, NULL, "must have at most %d bytes in all", ANNOTATIONS_MAX_BYTES);
}

static void check_object_name(const struct spot *metadata, enum name_rule rule)
{
    static const char *(*const faults[])(const char *) = {
        [NAME_SUBDOMAIN] = name_fault_subdomain,
        [NAME_LABEL] = name_fault_label,
        [NAME_LABEL_1035] = name_fault_label_1035,
        [NAME_PATH_SEGMENT] = name_fault_path_segment,
    };
    const char *prefix = obj_str(metadata->json, "generateName");
    if (obj_get(metadata->json, "name")) {
        check_name(metadata, "name", faults[rule]);
    } else if (!prefix) {
        refuse(metadata, "name", "name or generateName is required");
    } else {
        struct name_text sample;
        snprintf(sample.text, sizeof sample.text, "%.58sxxxxx", prefix);
        if (faults[rule](sample.text))
            refuse(metadata, "generateName", "invalid value \"%s\": %s", prefix,
                   faults[rule](sample.text));
    }
}

static void check_owners(const struct spot *metadata)
{
    size_t controllers = 0;
    spot_each(owner, metadata, "ownerReferences") {
        for (const char *const *field = WORDS("apiVersion", "kind", "name", "uid"); *field; field++)
            check_present(&owner, *field);
        if (obj_bool(owner.json, "controller", false) && controllers++)
            refuse(&owner, "controller", "only one owner can be the controller");
    }
}

static void check_metadata(struct admission *admission)
{
    struct spot metadata = spot_at(&admission->root, "metadata");
    check_object_name(&metadata, admission->request->kind->name_rule);
    check_name(&metadata, "namespace", name_fault_label);
    check_labels_and_annotations(&metadata);
    check_owners(&metadata);
    spot_each(finalizer, &metadata, "finalizers") {
        const char *name = json_string_value(finalizer.json);
        check_name(&finalizer, NULL, name_fault_qualified);
        if (admission->request->user && obj_deleting(admission->old) &&
            !obj_has_finalizer(admission->old, name))
            refuse(&finalizer, NULL,
                   "no finalizer can be added to an object that is being deleted");
    }
}

static void warn_of_no_effect(struct admission *admission)
{
    const struct admit_request *request = admission->request;
    const char *why = request->warnings ? upstream_no_effect(request->object, request->kind) : NULL;
    if (why)
        caution(admission, "%s", why);
}

static bool run(const struct admit_request *request, bool judge, struct err *err)
{
    if (!json_is_object(request->object))
        return err_set(err, ERR_MALFORMED, "a %s must be an object", request->kind->name);
    struct admission admission = {
        .request = request,
        .config = request->config,
        .object = request->object,
        .old = request->old,
        .root = {.admission = &admission, .index = SIZE_MAX, .json = request->object},
        .err = err,
    };
    const struct kind *stored = kind_get(request->kind->id), *given = kind_of(request->object);
    if (given && given->id == stored->id && given != stored) {
        prune(&admission, given->schema);
        obj_set_str(request->object, "apiVersion", stored->api_version);
        if (given->to_stored)
            given->to_stored(&admission);
    } else {
        prune(&admission, stored->schema);
    }
    if (!request->status && stored->set_defaults)
        stored->set_defaults(&admission);
    if (!request->status && judge) {
        check_metadata(&admission);
        warn_of_no_effect(&admission);
        if (stored->validate)
            stored->validate(&admission);
    }

    scoped(buf_fini) struct buf unknown = admission.unknown;
    if (unknown.len)
        return err_set(err, ERR_MALFORMED, ADMIT_STRICT_ERROR "%s%s%s", unknown.data,
                       err->message ? "; also invalid: " : "", err->message ?: "");
    return err->cause_count == 0;
}

bool admit(const struct admit_request *request, struct err *err)
{
    return run(request, true, err);
}

json_t *admit_stored_form(const json_t *object, const struct config *config)
{
    if (!kind_of(object))
        return NULL;
    scoped(err_fini) struct err ignored = {0};
    const struct admit_request request = {
        .kind = kind_of(object),
        .object = json_deep_copy(object),
        .config = config,
        .field_validation = FIELD_VALIDATION_IGNORE,
        .status = true,
    };
    run(&request, false, &ignored);
    return request.object;
}

bool admit_inherited(const struct admit_request *request, struct err *err)
{
    json_auto_t *old = admit_stored_form(request->old, request->config);
    struct admit_request pruned = *request;
    pruned.old = old;
    if (!admit(&pruned, err))
        return false;
    if (old && kind_of(old) == kind_of(request->old) &&
        obj_equal(obj_get(request->object, "spec"), obj_get(old, "spec")))
        obj_set(request->object, "spec", json_deep_copy(obj_get(request->old, "spec")));
    return true;
}

void admit_defaults(const struct kind *kind, json_t *object, const json_t *old,
                    const struct config *config)
{
    scoped(err_fini) struct err ignored = {0};
    const struct admit_request request = {
        .kind = kind,
        .object = object,
        .old = old,
        .config = config,
        .field_validation = FIELD_VALIDATION_IGNORE,
    };
    run(&request, false, &ignored);
}
