/* The part of controller.h that writes children. */
#include "api/admit.h"
#include "api/object.h"
#include "base/json_tree.h"
#include "base/text.h"
#include "cluster/backend.h"
#include "cluster/filled.h"
#include "cluster/peek.h"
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
        obj_set(next, path, obj_copy(obj_get(have, path)));
    }
}

/* `have` as it would be stored if it were updated to `want`. */
static json_t *merge(const struct pass *pass, enum kind_id kind, const json_t *have,
                     const json_t *want, const char *const *keep)
{
    static const char *const stored[] = {"apiVersion", "kind", "metadata"};
    static const char *const wanted[] = {"metadata.labels", "metadata.annotations"};
    json_t *next = obj_copy(want);
    obj_set(next, "status", NULL);
    for (size_t i = 0; i < countof(stored); i++)
        keep_field(next, have, stored[i]);
    for (size_t i = 0; i < countof(wanted); i++) {
        const json_t *map = obj_get(want, wanted[i]);
        obj_set(next, wanted[i], json_object_size(map) ? obj_copy(map) : NULL);
    }
    for (; keep && *keep; keep++)
        keep_field(next, have, *keep);
    cluster_mutate(pass->cluster, kind, next);
    admit_defaults(kind_get(kind), next, have, pass->config);
    obj_set(next, "status", json_incref(obj_get(have, "status")));
    return next;
}

static json_t *create(struct pass *pass, const json_t *owner, enum kind_id kind, const char *ns,
                      const json_t *want, struct err *err)
{
    json_auto_t *child = obj_copy(want);
    obj_set_str(child, "metadata.namespace", ns);
    obj_set_controller(child, owner);
    json_t *stored =
        pass->cluster->ops->create(pass->cluster, kind, child, &cluster_no_options, err);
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
    json_t *stored =
        pass->cluster->ops->update(pass->cluster, kind, next, &cluster_no_options, err);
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

json_t *pass_apply_and_peek(struct pass *pass, const json_t *owner, enum kind_id kind,
                            const json_t *want, const char *const *keep, struct err *err)
{
    const char *ns = *obj_namespace(want) ? obj_namespace(want) : obj_namespace(owner);
    json_auto_t *have = cluster_peek(pass->cluster, kind, ns, obj_name(want));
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

json_t *pass_apply_child(struct pass *pass, const json_t *owner, enum kind_id kind,
                         const json_t *want, const char *const *keep, struct err *err)
{
    json_auto_t *shared = pass_apply_and_peek(pass, owner, kind, want, keep, err);
    return obj_copy(shared);
}

static bool add_name(void *names, const struct cluster_item *item)
{
    json_array_append_new(names, json_pack("{s:s, s:s}", "ns", item->ns, "name", item->name));
    return true;
}

bool pass_prune_children(struct pass *pass, const json_t *owner, enum kind_id kind, struct err *err)
{
    const struct cluster_query owned = {
        .kind = kind, .ns = obj_namespace(owner), .owner_uid = obj_uid(owner)};
    json_auto_t *names = json_array();
    cluster_scan_names(pass->cluster, &owned, add_name, names);
    obj_each(item, names) {
        const char *ns = obj_str(item, "ns"), *name = obj_str(item, "name");
        json_auto_t *child = cluster_peek(pass->cluster, kind, ns, name);
        if (obj_controlled_by(child, owner) && !map_get(&visit_of(pass)->applied, obj_uid(child)) &&
            !cluster_remove(pass->cluster, kind, ns, name, err))
            return false;
    }
    return true;
}
