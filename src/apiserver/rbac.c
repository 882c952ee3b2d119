/* Nothing is cached, so a right ends with the write that takes it away. The administrator's
 * requests read no role at all. */
#include "apiserver/rbac.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "cluster/token.h"

static bool is_master(const json_t *user)
{
    return obj_lists(user, "groups", GROUP_MASTERS);
}

static bool is_subject(const json_t *user, const json_t *subject, const char *binding_ns)
{
    const char *kind = obj_str(subject, "kind"), *name = obj_str(subject, "name"),
               *ns = obj_str(subject, "namespace");
    if (text_eq(kind, "Group"))
        return obj_lists(user, "groups", name);
    if (text_eq(kind, "User"))
        return text_eq(obj_str(user, "username"), name);
    scoped(free_drop) char *account =
        xasprintf(TOKEN_USER_PREFIX "%s:%s", text_empty(ns) ? binding_ns : ns, name);
    return text_eq(obj_str(user, "username"), account);
}

static bool binds(const json_t *binding, const json_t *user)
{
    const json_t *subjects = obj_get(binding, "subjects");
    obj_each(subject, subjects)
        if (is_subject(user, subject, obj_namespace(binding)))
            return true;
    return false;
}

static const struct kind *role_kind(const json_t *binding)
{
    return kind_get(text_eq(obj_str(binding, "roleRef.kind"), "Role") ? KIND_ROLE
                                                                      : KIND_CLUSTER_ROLE);
}

static json_t *role_of(struct cluster *cluster, const json_t *binding)
{
    return cluster_get(cluster, role_kind(binding)->id, obj_namespace(binding),
                       obj_str(binding, "roleRef.name"));
}

static void add_bound_rules(struct cluster *cluster, const json_t *user, enum kind_id kind,
                            const char *ns, json_t *rules)
{
    json_auto_t *bindings = cluster_list(cluster, &(struct cluster_query){.kind = kind, .ns = ns});
    obj_each(binding, bindings) {
        json_auto_t *role = binds(binding, user) ? role_of(cluster, binding) : NULL;
        json_array_extend(rules, obj_get(role, "rules"));
    }
}

json_t *rbac_rules(struct cluster *cluster, const json_t *user, const char *ns)
{
    json_t *rules = json_array();
    add_bound_rules(cluster, user, KIND_CLUSTER_ROLE_BINDING, NULL, rules);
    if (!text_empty(ns))
        add_bound_rules(cluster, user, KIND_ROLE_BINDING, ns, rules);
    return rules;
}

bool rbac_allows(struct cluster *cluster, const json_t *user, const struct access *access)
{
    if (is_master(user))
        return true;
    json_auto_t *rules = rbac_rules(cluster, user, access->resource ? access->ns : NULL);
    return rules_allow(rules, access);
}

/* Puts `services.serving.knative.dev "x" is forbidden: ` before the message. */
static bool forbid(struct err *err, const char *resource, const char *group, const char *name)
{
    scoped(free_drop) char *quoted = text_empty(name) ? xstrdup("") : xasprintf(" \"%s\"", name);
    return err_wrap(err, "%.*s%s%s%s is forbidden", (int)strcspn(resource, "/"), resource,
                    *group ? "." : "", group, quoted);
}

bool rbac_check(struct cluster *cluster, const json_t *user, const struct access *access,
                struct err *err)
{
    if (rbac_allows(cluster, user, access))
        return true;
    const char *who = obj_str(user, "username");
    if (!access->resource)
        return err_set(err, ERR_FORBIDDEN, "forbidden: User \"%s\" cannot %s path \"%s\"", who,
                       access->verb, access->path);
    scoped(free_drop) char *where = text_empty(access->ns)
                                        ? xstrdup("at the cluster scope")
                                        : xasprintf("in the namespace \"%s\"", access->ns);
    err_set(err, ERR_FORBIDDEN, "User \"%s\" cannot %s resource \"%s\" in API group \"%s\" %s", who,
            access->verb, access->resource, access->group, where);
    return forbid(err, access->resource, access->group, access->name);
}

static bool check_held(const json_t *user, const json_t *held, const json_t *wanted,
                       struct err *err)
{
    if (rules_cover(held, wanted, err))
        return true;
    scoped(buf_fini) struct buf groups = {0};
    obj_each(group, obj_get(user, "groups"))
        buf_printf(&groups, "%s\"%s\"", groups.len ? " " : "", json_string_value(group));
    return err_set(err, ERR_FORBIDDEN, "user \"%s\" (groups=[%s]) is attempting to grant %s",
                   obj_str(user, "username"), buf_slice(&groups).data, err->message);
}

static bool may(const json_t *held, const char *verb, const struct kind *kind, const char *name)
{
    return rules_allow(
        held, &(struct access){
                  .verb = verb, .group = RBAC_GROUP, .resource = kind->plural, .name = name});
}

static bool check_role(const json_t *user, const json_t *held, const struct kind *kind,
                       const json_t *role, struct err *err)
{
    if (may(held, "escalate", kind, obj_name(role)))
        return true;
    if (json_array_size(obj_get(role, "aggregationRule.clusterRoleSelectors")))
        return err_set(err, ERR_FORBIDDEN,
                       "must have cluster-admin privileges to use the aggregationRule");
    return check_held(user, held, obj_get(role, "rules"), err);
}

static bool check_binding(struct cluster *cluster, const json_t *user, const json_t *held,
                          const json_t *binding, struct err *err)
{
    const char *name = obj_str(binding, "roleRef.name");
    if (may(held, "bind", role_kind(binding), name))
        return true;
    json_auto_t *role = role_of(cluster, binding);
    if (!role) /* it could be made later, with any rules */
        return err_set(err, ERR_FORBIDDEN, "%s \"%s\" does not exist; create it first",
                       role_kind(binding)->name, name);
    return check_held(user, held, obj_get(role, "rules"), err);
}

bool rbac_check_grant(struct cluster *cluster, const json_t *user, const struct kind *kind,
                      const json_t *object, struct err *err)
{
    if (!text_eq(kind->group, RBAC_GROUP) || is_master(user))
        return true;
    json_auto_t *held = rbac_rules(cluster, user, obj_namespace(object));
    bool is_role = kind->id == KIND_ROLE || kind->id == KIND_CLUSTER_ROLE;
    return (is_role ? check_role(user, held, kind, object, err)
                    : check_binding(cluster, user, held, object, err)) ||
           forbid(err, kind->plural, kind->group, obj_name(object));
}
