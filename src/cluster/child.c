/* The part of controller.h that writes children. */
#include "api/admit.h"
#include "api/object.h"
#include "base/text.h"
#include "cluster/backend.h"
#include "cluster/filled.h"
#include "cluster/remote.h"
#include "cluster/visit.h"

#define LABELS "metadata.labels."
#define ANNOTATIONS "metadata.annotations."

static void keep_field(json_t *next, const json_t *have, const char *path)
{
    if (text_has_prefix(path, LABELS)) {
        const char *key = path + strlen(LABELS);
        obj_set_label(next, key, obj_label(have, key));
    } else if (text_has_prefix(path, ANNOTATIONS)) {
        const char *key = path + strlen(ANNOTATIONS);
        obj_set_annotation(next, key, obj_annotation(have, key));
    } else {
        obj_set(next, path, json_deep_copy(obj_get(have, path)));
    }
}

/* `have` as it would be stored if it were updated to `want`. */
static json_t *merge(const struct pass *pass, enum kind_id kind, const json_t *have,
                     const json_t *want, const char *const *keep)
{
    static const char *const stored[] = {"apiVersion", "kind", "metadata", "status"};
    static const char *const wanted[] = {"metadata.labels", "metadata.annotations"};
    json_t *next = json_deep_copy(want);
    for (size_t i = 0; i < countof(stored); i++)
        keep_field(next, have, stored[i]);
    for (size_t i = 0; i < countof(wanted); i++) {
        const json_t *map = obj_get(want, wanted[i]);
        obj_set(next, wanted[i], json_object_size(map) ? json_deep_copy(map) : NULL);
    }
    for (; keep && *keep; keep++)
        keep_field(next, have, *keep);
    cluster_mutate(pass->cluster, kind, next);
    admit_defaults(kind_get(kind), next, have, pass->config);
    return next;
}

static json_t *create(struct pass *pass, const json_t *owner, enum kind_id kind, const char *ns,
                      const json_t *want, struct err *err)
{
    json_auto_t *child = json_deep_copy(want);
    obj_set_str(child, "metadata.namespace", ns);
    obj_set_controller(child, owner);
    json_t *stored = cluster_create(pass->cluster, kind, child, NULL, err);
    if (!stored)
        err_wrap(err, "create %s \"%s\"", kind_get(kind)->name, obj_name(want));
    return stored;
}

static json_t *update(struct pass *pass, enum kind_id kind, json_t *have, const json_t *want,
                      const char *const *keep, struct err *err)
{
    json_auto_t *next = merge(pass, kind, have, want, keep);
    bool filled = cluster_is_remote(pass->cluster) && !kind_get(kind)->custom;
    if (obj_deleting(have) || (filled ? filled_equal(next, have) : json_equal(next, have)))
        return json_incref(have);
    json_t *stored = cluster_update(pass->cluster, kind, next, NULL, err);
    if (!stored)
        err_wrap(err, "update %s \"%s\"", kind_get(kind)->name, obj_name(want));
    return stored;
}

/* Whether the child is of an earlier object of the owner's name, and about to be collected. */
static bool is_left_over(const json_t *child, const json_t *owner)
{
    const json_t *reference = obj_controller(child);
    return reference && !obj_deleting(child) && kind_of(reference) == kind_of(owner) &&
           text_eq(obj_str(reference, "name"), obj_name(owner));
}

json_t *pass_apply_child(struct pass *pass, const json_t *owner, enum kind_id kind,
                         const json_t *want, const char *const *keep, struct err *err)
{
    const char *ns = *obj_namespace(want) ? obj_namespace(want) : obj_namespace(owner);
    json_auto_t *have = cluster_get(pass->cluster, kind, ns, obj_name(want));
    if (have && !obj_controlled_by(have, owner)) {
        pass_track(pass, kind, ns, obj_name(want)); /* to take the name as soon as it is free */
        err_set(err, is_left_over(have, owner) ? ERR_CONFLICT : ERR_EXISTS,
                "%s \"%s\" exists, and %s \"%s\" does not own it", kind_get(kind)->name,
                obj_name(want), obj_str(owner, "kind"), obj_name(owner));
        return NULL;
    }
    json_t *child =
        have ? update(pass, kind, have, want, keep, err) : create(pass, owner, kind, ns, want, err);
    if (child)
        map_put(&visit_of(pass)->applied, obj_uid(child), pass);
    return child;
}

bool pass_prune_children(struct pass *pass, const json_t *owner, enum kind_id kind, struct err *err)
{
    json_auto_t *children = cluster_list_owned(pass->cluster, kind, owner);
    obj_each(child, children)
        if (obj_controlled_by(child, owner) && !map_get(&visit_of(pass)->applied, obj_uid(child)) &&
            !cluster_remove(pass->cluster, kind, obj_namespace(child), obj_name(child), err))
            return false;
    return true;
}
