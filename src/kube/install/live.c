#include "kube/install/live.h"

#include "api/object.h"
#include "base/text.h"
#include "kube/install/names.h"

static json_t *call(struct caller *caller, const char *method, enum kind_id kind, const char *ns,
                    const char *name, const json_t *body, struct err *err)
{
    scoped(buf_fini) struct buf path = {0};
    link_add_path(&path, kind, ns, name);
    err_fini(err);
    return caller_call(caller, method, path.data, body, err);
}

bool live_choose_storage(struct caller *caller, struct install *install, json_t **held,
                         struct err *err)
{
    *held = call(caller, "GET", KIND_STATEFUL_SET, SYSTEM_NAMESPACE, INSTALL_NAME, NULL, err);
    if (*held) {
        const json_t *claim = json_array_get(obj_get(*held, "spec.volumeClaimTemplates"), 0);
        install->claims = claim;
        install->storage_class = obj_str(claim, "spec.storageClassName");
        install->volume_size =
            obj_str(claim, "spec.resources.requests.storage") ?: install->volume_size;
        return true;
    }
    if (err->code != ERR_NOT_FOUND)
        return false;
    json_auto_t *classes = call(caller, "GET", KIND_STORAGE_CLASS, NULL, NULL, NULL, err);
    obj_each(class, obj_get(classes, "items"))
        if (text_eq(obj_annotation(class, "storageclass.kubernetes.io/is-default-class"), "true"))
            install->claims = true;
    return classes;
}

bool live_is_openshift(struct caller *caller)
{
    scoped(err_fini) struct err ignored = {0};
    json_auto_t *group = caller_call(caller, "GET", "/apis/security.openshift.io", NULL, &ignored);
    return group;
}

static bool apply(struct caller *caller, const json_t *object, struct err *err)
{
    enum kind_id kind = kind_of(object)->id;
    const char *ns = obj_namespace(object), *name = obj_name(object);
    json_auto_t *present = call(caller, "GET", kind, ns, name, NULL, err), *stored = NULL;
    if (present && kind == KIND_CONFIG_MAP)
        return true;
    if (present) {
        json_auto_t *patch = json_deep_copy(object);
        obj_set(patch, "spec.replicas", NULL);
        obj_set(patch, "spec.type", NULL);
        if (text_eq(obj_str(patch, "spec.conversion.strategy"), "None"))
            obj_set(patch, "spec.conversion.webhook", json_null());
        stored = call(caller, "PATCH", kind, ns, name, patch, err);
    } else if (err->code == ERR_NOT_FOUND) {
        stored = call(caller, "POST", kind, ns, NULL, object, err);
    }
    return stored || err_wrap(err, "%s %s", kind_get(kind)->name, name);
}

bool live_apply(struct caller *caller, const json_t *objects, struct err *err)
{
    obj_each(object, objects)
        if (!apply(caller, object, err))
            return false;
    return true;
}
