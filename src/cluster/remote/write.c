#include "cluster/remote/write.h"

#include "api/admit.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/uri.h"
#include "cluster/local/search.h"
#include "cluster/remote/caller.h"
#include "cluster/remote/mirror.h"

enum {
    UNCONDITIONAL_TRIES = 4
};

/* The mirror was behind. The next pass would fail in the same way if it did not catch up. */
static void catch_up(struct remote *remote, enum kind_id kind, const char *key)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *known = search_read(&remote->mirror, store_find(remote->mirror.store, kind, key));
    json_auto_t *fresh = mirror_fetch(remote, kind, key, &err);
    if (known && err.code == ERR_NOT_FOUND)
        mirror_forget(remote, kind, key, obj_uid(known));
}

/* Whether the API server has removed an object of which it answered with this state. */
static bool is_gone(enum kind_id kind, const json_t *object)
{
    return obj_deleting(object) && kind != KIND_NAMESPACE &&
           !json_array_size(obj_get(object, "metadata.finalizers")) &&
           !obj_int(object, "metadata.deletionGracePeriodSeconds", 0);
}

static json_t *send_object(struct remote *remote, enum kind_id kind, const char *method,
                           const char *suffix, const json_t *object,
                           const struct cluster_options *options, struct err *err)
{
    bool create = text_eq(method, "POST");
    scoped(buf_fini) struct buf path = {0};
    link_add_path(&path, kind, obj_namespace(object), create ? NULL : obj_name(object));
    buf_add_text(&path, suffix);
    uri_add_query(&path, "fieldManager", options->author.name);
    uri_add_query(&path, "dryRun", options->dry_run ? "All" : NULL);
    uri_add_query(&path, "fieldValidation",
                  options->fields == CLUSTER_FIELDS_STRICT ? "Strict" : "Ignore");
    json_t *stored = caller_call(remote->caller, method, path.data, object, err);
    scoped(free_drop) char *key = cluster_key(kind, obj_namespace(object), obj_name(object));
    if (!stored) {
        if (create ? err->code == ERR_EXISTS
                   : err->code == ERR_CONFLICT || err->code == ERR_NOT_FOUND)
            catch_up(remote, kind, key);
        return NULL;
    }
    mirror_trim(kind, stored);
    if (options->dry_run)
        return stored;
    /* The answer to an update that lets an object go may still show the finalizers. */
    if (!create && !*suffix && obj_deleting(stored) && is_gone(kind, object))
        mirror_forget(remote, kind, key, obj_uid(stored));
    else
        mirror_put(remote, kind, stored);
    return stored;
}

/* knap's own account skips its webhooks, so that no write of a cold start waits for them, and
 * knap can start while they are down. So what they would do is done here. */
static bool admit_own(struct cluster *cluster, enum kind_id kind, json_t *object, const json_t *old,
                      const struct cluster_options *options, struct err *err)
{
    cluster_mutate(cluster, kind, object);
    const struct admit_request request = {
        .kind = kind_get(kind),
        .object = object,
        .old = old,
        .user = options->user,
        .config = cluster_config(cluster),
        .field_validation = options->fields == CLUSTER_FIELDS_STRICT ? FIELD_VALIDATION_STRICT
                                                                     : FIELD_VALIDATION_IGNORE,
        .warnings = options->warnings,
    };
    return (!request.kind->custom && kind != KIND_CONFIG_MAP) || admit_inherited(&request, err);
}

json_t *remote_create(struct cluster *cluster, enum kind_id kind, const json_t *object,
                      const struct cluster_options *options, struct err *err)
{
    json_auto_t *next = json_deep_copy(object);
    mirror_trim(kind, next);
    obj_set(next, "metadata.resourceVersion", NULL);
    return admit_own(cluster, kind, next, NULL, options, err)
               ? send_object(remote_of(cluster), kind, "POST", "", next, options, err)
               : NULL;
}

/* A custom resource takes no update without a version, so that one is given the latest. */
static json_t *replace_once(struct cluster *cluster, enum kind_id kind, bool status,
                            const json_t *object, const struct cluster_options *options,
                            struct err *err)
{
    json_auto_t *next = json_deep_copy(object);
    json_auto_t *old = cluster_get(cluster, kind, obj_namespace(next), obj_name(next));
    mirror_trim(kind, next);
    if (old && !*obj_resource_version(next))
        obj_set_str(next, "metadata.resourceVersion", obj_resource_version(old));
    if (mirror_version(old) > mirror_version(next)) {
        err_set(err, ERR_CONFLICT, "%s \"%s\" has changed since it was read", kind_get(kind)->name,
                obj_name(next));
        return NULL;
    }
    if (!status && !admit_own(cluster, kind, next, old, options, err))
        return NULL;
    return send_object(remote_of(cluster), kind, "PUT", status ? "/status" : "", next, options,
                       err);
}

static json_t *replace(struct cluster *cluster, enum kind_id kind, bool status,
                       const json_t *object, const struct cluster_options *options, struct err *err)
{
    for (int tries = *obj_resource_version(object) ? 1 : UNCONDITIONAL_TRIES;; tries--) {
        json_t *stored = replace_once(cluster, kind, status, object, options, err);
        if (stored || err->code != ERR_CONFLICT || tries == 1)
            return stored;
        err_fini(err);
    }
}

json_t *remote_update(struct cluster *cluster, enum kind_id kind, const json_t *object,
                      const struct cluster_options *options, struct err *err)
{
    return replace(cluster, kind, false, object, options, err);
}

json_t *remote_update_status(struct cluster *cluster, enum kind_id kind, const json_t *object,
                             const struct cluster_options *options, struct err *err)
{
    return replace(cluster, kind, true, object, options, err);
}

json_t *remote_delete(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name,
                      const struct cluster_options *options, struct err *err)
{
    static const char *const policies[] = {
        [CLUSTER_BACKGROUND] = "Background",
        [CLUSTER_FOREGROUND] = "Foreground",
        [CLUSTER_ORPHAN] = "Orphan",
    };
    if (text_empty(name)) { /* or it would delete the whole collection */
        err_set(err, ERR_NOT_FOUND, "a %s needs a name", kind_get(kind)->name);
        return NULL;
    }
    struct remote *remote = remote_of(cluster);
    json_auto_t *body =
        json_pack("{s:s, s:s, s:s, s:{s:s*, s:s*}}", "apiVersion", "v1", "kind", "DeleteOptions",
                  "propagationPolicy", policies[options->propagation], "preconditions", "uid",
                  options->if_uid, "resourceVersion", options->if_version);
    if (options->dry_run)
        obj_set(body, "dryRun", json_pack("[s]", "All"));
    scoped(buf_fini) struct buf path = {0};
    link_add_path(&path, kind, ns, name);
    scoped(free_drop) char *key = cluster_key(kind, ns, name);
    json_auto_t *known = search_read(&remote->mirror, store_find(remote->mirror.store, kind, key));
    json_auto_t *last = caller_call(remote->caller, "DELETE", path.data, body, err);
    if (!last && known && err->code == ERR_NOT_FOUND) {
        /* To the caller it existed until now, and it is gone as it asked. */
        err_fini(err);
        mirror_forget(remote, kind, key, obj_uid(known));
        return take(known);
    }
    if (!last)
        return NULL;

    if (text_eq(obj_str(last, "kind"), "Status")) {
        if (!options->dry_run)
            mirror_forget(remote, kind, key, obj_str(last, "details.uid") ?: obj_uid(known));
        return known ? take(known) : obj_new(kind, ns, name);
    }
    mirror_trim(kind, last);
    if (!options->dry_run && (!obj_deleting(last) || is_gone(kind, last)))
        mirror_forget(remote, kind, key, obj_uid(last));
    else if (!options->dry_run)
        mirror_put(remote, kind, last);
    return take(last);
}
