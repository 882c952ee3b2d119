#include "cluster/remote/write.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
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
    link_add_query(&path, "fieldManager", options->author.name);
    link_add_query(&path, "dryRun", options->dry_run ? "All" : NULL);
    link_add_query(&path, "fieldValidation",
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

static json_t *prepare(struct cluster *cluster, enum kind_id kind, const json_t *object,
                       bool status)
{
    json_t *copy = json_deep_copy(object);
    mirror_trim(kind, copy);
    if (!status)
        cluster_mutate(cluster, kind, copy);
    return copy;
}

json_t *remote_create(struct cluster *cluster, enum kind_id kind, const json_t *object,
                      const struct cluster_options *options, struct err *err)
{
    json_auto_t *next = prepare(cluster, kind, object, false);
    obj_set(next, "metadata.resourceVersion", NULL);
    return send_object(remote_of(cluster), kind, "POST", "", next, options, err);
}

/* A custom resource takes no update without a version, so that one is given the latest. */
static json_t *replace(struct cluster *cluster, enum kind_id kind, bool status,
                       const json_t *object, const struct cluster_options *options, struct err *err)
{
    json_auto_t *next = prepare(cluster, kind, object, status);
    bool conditional = *obj_resource_version(object);
    for (int tries = conditional ? 1 : UNCONDITIONAL_TRIES;; tries--) {
        json_auto_t *old =
            conditional ? NULL : cluster_get(cluster, kind, obj_namespace(next), obj_name(next));
        if (old)
            obj_set_str(next, "metadata.resourceVersion", obj_resource_version(old));
        json_t *stored = send_object(remote_of(cluster), kind, "PUT", status ? "/status" : "", next,
                                     options, err);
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
