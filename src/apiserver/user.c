#include "apiserver/user.h"

#include "api/object.h"
#include "apiserver/credentials.h"
#include "apiserver/rbac.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/encode.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "cluster/token.h"

#define GROUP_UNAUTHENTICATED "system:unauthenticated"
#define AUTHENTICATION_GROUP "authentication.k8s.io"

enum {
    DELETION_GRACE_S = 60 /* how long a finalizer can keep a deleted object's tokens alive */
};

json_t *user_admin(void)
{
    return json_pack("{s:s, s:[s, s]}", "username", ADMIN_USER, "groups", GROUP_MASTERS,
                     GROUP_AUTHENTICATED);
}

static json_t *account_groups(const char *ns)
{
    return json_pack("[s, s+, s]", "system:serviceaccounts", "system:serviceaccounts:", ns,
                     GROUP_AUTHENTICATED);
}

json_t *user_of_account(const char *ns, const char *name)
{
    return json_pack("{s:s+++, s:o}", "username", TOKEN_USER_PREFIX, ns, ":", name, "groups",
                     account_groups(ns));
}

/* `reference` is a claim's {name, uid}. A pod that is stopping may still use its token. */
static bool check_exists(struct cluster *cluster, enum kind_id kind, const char *ns,
                         const json_t *reference, struct err *err)
{
    json_auto_t *object = cluster_get(cluster, kind, ns, obj_str(reference, "name"));
    int64_t deleted_ms;
    bool overdue = time_parse(obj_str(object, "metadata.deletionTimestamp"), &deleted_ms) &&
                   (cluster_now_ms(cluster) - deleted_ms) / 1000 - DELETION_GRACE_S >
                       obj_int(object, "spec.terminationGracePeriodSeconds", 0);
    if (object && !overdue && text_eq(obj_uid(object), obj_str(reference, "uid")))
        return true;
    return err_set(err, ERR_UNAUTHORIZED, "the token's %s %s/%s has been deleted",
                   kind_get(kind)->name, ns, obj_str(reference, "name"));
}

json_t *user_of_token(struct cluster *cluster, const struct token_key *key, struct slice token,
                      const char *audience, struct err *err)
{
    json_auto_t *payload = token_verify(key, token, audience, cluster_now_ms(cluster), err);
    const json_t *claims = json_object_get(payload, "kubernetes.io");
    const json_t *pod = obj_get(claims, "pod"), *secret = obj_get(claims, "secret");
    const char *ns = obj_str(claims, "namespace") ?: "";
    if (!payload ||
        !check_exists(cluster, KIND_SERVICE_ACCOUNT, ns, obj_get(claims, "serviceaccount"), err) ||
        (pod && !check_exists(cluster, KIND_POD, ns, pod, err)) ||
        (secret && !check_exists(cluster, KIND_SECRET, ns, secret, err)))
        return NULL;
    json_t *user = json_pack("{s:s, s:s, s:o}", "username", obj_str(payload, "sub"), "uid",
                             obj_str(claims, "serviceaccount.uid"), "groups", account_groups(ns));
    if (pod)
        obj_set(user, "extra",
                json_pack("{s:[s], s:[s]}", "authentication.kubernetes.io/pod-name",
                          obj_str(pod, "name"), "authentication.kubernetes.io/pod-uid",
                          obj_str(pod, "uid")));
    return user;
}

struct disguise {
    struct cluster *cluster;
    json_t *held; /* the real user's rules outside namespaces */
    const json_t *real;
    json_t *user;
    char *account_ns; /* set if the user is a service account */
};

static void disguise_fini(struct disguise *d)
{
    json_decref(d->held);
    json_decref(d->user);
    free(d->account_ns);
}

static bool check_part(const struct disguise *d, struct access access, struct err *err)
{
    access.verb = "impersonate";
    return rules_allow(d->held, &access) || rbac_check(d->cluster, d->real, &access, err);
}

static bool set_once(struct disguise *d, const char *field, const char *value, struct err *err)
{
    if (obj_get(d->user, field))
        return err_set(err, ERR_MALFORMED, "only one %s can be impersonated at a time", field);
    obj_set_str(d->user, field, value);
    return true;
}

static bool add_name(struct disguise *d, const char *name, struct err *err)
{
    struct access access = {.group = "", .resource = "users", .name = name};
    if (!set_once(d, "username", name, err))
        return false;
    if (text_has_prefix(name, TOKEN_USER_PREFIX)) {
        struct slice account = slice_of(name + strlen(TOKEN_USER_PREFIX));
        struct slice ns = slice_cut(&account, ':');
        if (ns.len && account.len && !memchr(account.data, ':', account.len)) {
            access.resource = "serviceaccounts";
            access.ns = d->account_ns = slice_dup(ns);
            access.name = account.data;
        }
    }
    return check_part(d, access, err);
}

static bool add_extra(struct disguise *d, struct slice escaped_key, const char *value,
                      struct err *err)
{
    scoped(buf_fini) struct buf bytes = {0};
    if (!percent_decode(&bytes, escaped_key, false))
        return err_set(err, ERR_MALFORMED, "an Impersonate-Extra- field has a bad percent escape");
    scoped(free_drop) char *key = text_from_bytes(buf_slice(&bytes));
    scoped(free_drop) char *resource = xasprintf("userextras/%s", key);
    json_t *extra = obj_ensure(d->user, "extra");
    if (!json_object_get(extra, key))
        json_object_set_new(extra, key, json_array());
    json_array_append_new(json_object_get(extra, key), json_string(value));
    return check_part(
        d, (struct access){.group = AUTHENTICATION_GROUP, .resource = resource, .name = value},
        err);
}

/* `part` is what follows "impersonate-". */
static bool add_part(struct disguise *d, const char *part, const char *value, struct err *err)
{
    if (!*value)
        return err_set(err, ERR_MALFORMED, "the field impersonate-%s is empty", part);
    if (text_eq(part, "user"))
        return add_name(d, value, err);
    if (text_has_prefix(part, "extra-"))
        return add_extra(d, slice_of(part + strlen("extra-")), value, err);
    if (text_eq(part, "uid"))
        return set_once(d, "uid", value, err) &&
               check_part(d,
                          (struct access){
                              .group = AUTHENTICATION_GROUP, .resource = "uids", .name = value},
                          err);
    if (!text_eq(part, "group"))
        return err_set(err, ERR_MALFORMED,
                       "the field impersonate-%s is none of Impersonate-User, -Group, -Uid and "
                       "-Extra-KEY",
                       part);
    json_array_append_new(obj_ensure_array(d->user, "groups"), json_string(value));
    return check_part(d, (struct access){.group = "", .resource = "groups", .name = value}, err);
}

static void add_implied_groups(const struct disguise *d)
{
    if (d->account_ns && !obj_get(d->user, "groups"))
        obj_set(d->user, "groups", account_groups(d->account_ns));
    const char *implied = text_eq(obj_str(d->user, "username"), "system:anonymous")
                              ? GROUP_UNAUTHENTICATED
                              : GROUP_AUTHENTICATED;
    if (!obj_lists(d->user, "groups", implied) &&
        !obj_lists(d->user, "groups", GROUP_UNAUTHENTICATED))
        json_array_append_new(obj_ensure_array(d->user, "groups"), json_string(implied));
}

json_t *user_disguise(struct http_fields fields)
{
    const struct slice prefix = SLICE("impersonate-");
    json_t *disguise = json_array();
    for (size_t i = 0; i < fields.count; i++) {
        struct slice name = fields.items[i].name;
        if (!slice_eq_nocase((struct slice){name.data, MIN(name.len, prefix.len)}, prefix))
            continue;
        scoped(free_drop) char *part = text_from_bytes(slice_skip(name, prefix.len));
        scoped(free_drop) char *value = text_from_bytes(fields.items[i].value);
        for (char *c = part; *c; c++)
            *c = ascii_lower(*c);
        json_array_append_new(disguise, json_pack("{s:s, s:s}", "part", part, "value", value));
    }
    return disguise;
}

json_t *user_acting(struct cluster *cluster, json_t *user, const json_t *disguise, struct err *err)
{
    if (!json_array_size(disguise))
        return json_incref(user);
    scoped(disguise_fini) struct disguise d = {.cluster = cluster,
                                               .held = rbac_rules(cluster, user, NULL),
                                               .real = user,
                                               .user = json_object()};
    obj_each(field, disguise)
        if (!add_part(&d, obj_str(field, "part"), obj_str(field, "value"), err))
            return NULL;
    if (!obj_get(d.user, "username")) {
        err_set(err, ERR_MALFORMED, "impersonation needs a user: add --as, or Impersonate-User");
        return NULL;
    }
    add_implied_groups(&d);
    return take(d.user);
}
