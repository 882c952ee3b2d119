#include "serving/child.h"

#include "api/keys.h"
#include "api/object.h"
#include "api/route_policy.h"
#include "base/text.h"
#include "cluster/peek.h"

static bool is_dropped(const char *key, const char *const *dropped)
{
    for (; dropped && *dropped; dropped++)
        if (text_has_suffix(*dropped, "/") ? text_has_prefix(key, *dropped)
                                           : text_eq(key, *dropped))
            return true;
    return text_eq(key, ANNOTATION_LAST_APPLIED);
}

json_t *child_new(enum kind_id kind, const char *name, const json_t *parent,
                  const char *const *dropped)
{
    json_t *child = obj_new(kind, obj_namespace(parent), name);
    obj_each_key(key, obj_labels(parent))
        if (!is_dropped(key, dropped))
            obj_set_label(child, key, obj_label(parent, key));
    obj_each_key(key, obj_annotations(parent))
        if (!is_dropped(key, dropped))
            obj_set_annotation(child, key, obj_annotation(parent, key));
    return child;
}

static bool mark_not_owned(struct pass *pass, const struct conditions *set, const char *type,
                           enum kind_id kind, const char *name, struct err *err)
{
    pass_track(pass, kind, pass->ns, name);
    err_set(err, ERR_EXISTS, "There is an existing %s \"%s\" that we do not own.",
            kind_get(kind)->name, name);
    conditions_mark(set, type, CONDITION_FALSE, "NotOwned", err->message);
    return false;
}

json_t *child_apply(struct pass *pass, const struct conditions *set, const char *type,
                    const json_t *want, const char *const *keep, struct err *err)
{
    const struct kind *kind = kind_of(want);
    json_t *child = pass_apply_and_peek(pass, set->object, kind->id, want, keep, err);
    if (child)
        return child;
    if (err->code == ERR_EXISTS)
        mark_not_owned(pass, set, type, kind->id, obj_name(want), err);
    else if (err->code == ERR_INVALID || err->code == ERR_FORBIDDEN || err->code == ERR_TOO_LARGE)
        conditions_mark_false(set, type, "ChildRefused", "%s \"%s\" was refused: %s", kind->name,
                              obj_name(want), err->message);
    return NULL;
}

bool child_check_owner(struct pass *pass, const struct conditions *set, const char *type,
                       enum kind_id kind, const char *name, struct err *err)
{
    json_auto_t *child = cluster_peek(pass->cluster, kind, pass->ns, name);
    return !child || obj_controlled_by(child, set->object) ||
           mark_not_owned(pass, set, type, kind, name, err);
}

bool child_pass_key(struct pass *pass, const json_t *parent, enum kind_id kind, const char *name,
                    struct err *err)
{
    const char *secret = obj_annotation(parent, ANNOTATION_API_KEY_SECRET);
    json_auto_t *child = secret ? cluster_get(pass->cluster, kind, pass->ns, name) : NULL;
    if (!obj_controlled_by(child, parent) ||
        text_eq(obj_annotation(child, ANNOTATION_API_KEY_SECRET), secret))
        return true;
    obj_set_annotation(child, ANNOTATION_API_KEY_SECRET, secret);
    json_auto_t *stored = cluster_update(pass->cluster, kind, child, NULL, err);
    return stored != NULL;
}
