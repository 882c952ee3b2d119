#include "cluster/local/write.h"

#include <inttypes.h>

#include "api/admit.h"
#include "api/eventing_keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json_tree.h"
#include "base/text.h"
#include "cluster/local/collector.h"
#include "cluster/local/replay.h"
#include "cluster/local/search.h"
#include "cluster/local/trees.h"
#include "cluster/peek.h"

enum {
    GENERATED_CHARS = 5,
    GENERATED_PREFIX_MAX = 63 - GENERATED_CHARS,
    USUAL_BYTES = 4000,
    DELETION_BYTES = 256, /* what marking an object for deletion may add to it */
};

const char *const write_fixed_namespaces[] = {"default", "kube-system", SYSTEM_NAMESPACE,
                                              EVENTING_NAMESPACE, NULL};

/* One write on its way. */
struct edit {
    struct local *local;
    const struct kind *kind;
    const struct cluster_options *options;
    json_t *old; /* NULL on create; shared */
    json_t *next;
    bool sorted; /* `next` has its keys in order already */
};

static struct edit edit_of(struct cluster *cluster, enum kind_id kind,
                           const struct cluster_options *options)
{
    return (struct edit){.local = local_of(cluster), .kind = kind_get(kind), .options = options};
}

static void edit_fini(struct edit *edit)
{
    json_decref(edit->old);
    json_decref(edit->next);
}

/* Clients know these messages: `services.serving.knative.dev "x" not found`. */
static bool refuse(struct err *err, enum err_code code, const struct kind *kind, const char *name,
                   const char *what)
{
    return err_set(err, code, "%s%s%s \"%s\" %s", kind->plural, *kind->group ? "." : "",
                   kind->group, name, what);
}

static bool conflict(const struct edit *edit, const char *why, struct err *err)
{
    const struct kind *kind = edit->kind;
    return err_set(err, ERR_CONFLICT, "Operation cannot be fulfilled on %s%s%s \"%s\": %s",
                   kind->plural, *kind->group ? "." : "", kind->group, obj_name(edit->old), why);
}

static void copy_field(json_t *to, const json_t *from, const char *path)
{
    obj_set(to, path, obj_copy(obj_get(from, path)));
}

/* Takes from the caller's object only what a caller may set. */
static bool accept_object(struct edit *edit, const json_t *object, struct err *err)
{
    static const char *const own_fields[] = {
        "metadata.uid",
        "metadata.resourceVersion",
        "metadata.generation",
        "metadata.creationTimestamp",
        "metadata.deletionTimestamp",
        "metadata.deletionGracePeriodSeconds",
        "metadata.managedFields",
    };
    if (!json_is_object(object))
        return err_set(err, ERR_MALFORMED, "a %s must be a JSON object", edit->kind->name);
    json_t *next = edit->next = obj_copy(object);
    const struct kind *given = kind_find(obj_str(object, "apiVersion"), edit->kind->name);
    if (!given || given->id != edit->kind->id)
        obj_set_str(next, "apiVersion", edit->kind->api_version);
    obj_set_str(next, "kind", edit->kind->name);
    for (size_t i = 0; i < countof(own_fields); i++)
        copy_field(next, edit->old, own_fields[i]);
    if (!edit->kind->namespaced)
        obj_set(next, "metadata.namespace", NULL);
    if (edit->kind->has_status)
        copy_field(next, edit->old, "status");
    return true;
}

static bool admit_edit(const struct edit *edit, bool status, struct err *err)
{
    static const enum field_validation validations[] = {
        [CLUSTER_FIELDS_IGNORE] = FIELD_VALIDATION_IGNORE,
        [CLUSTER_FIELDS_WARN] = FIELD_VALIDATION_WARN,
        [CLUSTER_FIELDS_STRICT] = FIELD_VALIDATION_STRICT,
    };
    struct admit_request request = {
        .kind = edit->kind,
        .object = edit->next,
        .old = edit->old,
        .user = edit->options->user,
        .config = cluster_config(&edit->local->cluster),
        .field_validation = validations[edit->options->fields],
        .status = status,
        .warnings = edit->options->warnings,
    };
    if (!status)
        cluster_mutate(&edit->local->cluster, edit->kind->id, edit->next);
    err_fini(err);
    return admit(&request, err) &&
           (!edit->options->permit ||
            edit->options->permit(edit->options->permit_arg, edit->next, edit->old, err));
}

/* So that an empty list and none are the same object. */
static void normalize(const struct edit *edit)
{
    static const char *const collections[] = {"metadata.labels", "metadata.annotations",
                                              "metadata.finalizers", "metadata.ownerReferences"};
    for (size_t i = 0; i < countof(collections); i++) {
        const json_t *value = obj_get(edit->next, collections[i]);
        if (!json_object_size(value) && !json_array_size(value))
            obj_set(edit->next, collections[i], NULL);
    }
    if (edit->kind->id == KIND_NAMESPACE)
        obj_set_str(edit->next, "status.phase",
                    obj_deleting(edit->next) ? "Terminating" : "Active");
}

static bool record_owners(const struct edit *edit, const json_t *given, struct err *err)
{
    if (!edit->options->author.name)
        return true;
    normalize(edit);
    struct ownership_write write = {
        .kind = edit->kind,
        .author = &edit->options->author,
        .old = edit->old,
        .given = given,
        .next = edit->next,
        .config = cluster_config(&edit->local->cluster),
        .now_ms = cluster_now_ms(&edit->local->cluster),
    };
    return ownership_record(&write, err);
}

static bool is_released(const struct edit *edit)
{
    return obj_deleting(edit->next) && !obj_get(edit->next, "metadata.finalizers") &&
           (edit->kind->id != KIND_NAMESPACE ||
            !search_term(edit->local, TERM_NAMESPACE, obj_name(edit->next)));
}

static bool check_size(const struct edit *edit, size_t size, struct err *err)
{
    if (size <= (size_t)CLUSTER_OBJECT_MAX + (obj_deleting(edit->next) ? DELETION_BYTES : 0))
        return true;
    return err_set(err, ERR_TOO_LARGE, "%s \"%s\" takes %zu bytes, and the limit is %d",
                   edit->kind->name, obj_name(edit->next), size, CLUSTER_OBJECT_MAX);
}

static bool store_edit(const struct edit *edit, struct slice bytes, bool remove, struct err *err)
{
    struct local *local = edit->local;
    enum kind_id kind = edit->kind->id;
    const json_t *next = edit->next;

    /* While the disk fails, controllers carry on in memory so that services keep running. A client
     * could only be told of an unknown outcome, so it is refused before anything changes. */
    if (edit->options->user && !writer_healthy(local->store->writer, err))
        return false;
    scoped(free_drop) char *key = cluster_key(kind, obj_namespace(next), obj_name(next));
    scoped(buf_fini) struct buf terms = {0};
    search_terms(&terms, next);
    struct store_write write = {kind, key, obj_uid(next), buf_slice(&terms), bytes, remove};
    const struct index_entry *replaced = store_find(local->store, kind, key);
    if (replaced)
        trees_forget(local->trees, replaced->version);
    if (!store_write(local->store, &write, err))
        return false;
    if (!remove)
        trees_keep(local->trees, store_version(local->store), edit->next, bytes);

    json_t *after = remove ? NULL : edit->next;
    cluster_publish(&local->cluster, kind, edit->old, after);
    collector_note(local->collector, kind, edit->old, after);
    replay_wake(local, kind);
    return true;
}

/* The last step of every write. The result is shared. */
static json_t *commit(struct edit *edit, bool remove, struct err *err)
{
    normalize(edit);
    remove = remove || is_released(edit);
    if (!remove && obj_equal(edit->old, edit->next))
        return take(edit->next);

    if (!edit->options->dry_run)
        obj_set(edit->next, "metadata.resourceVersion",
                json_sprintf("%" PRIu64, store_version(edit->local->store) + 1));
    if (!edit->sorted) {
        json_auto_t *unsorted = edit->next;
        edit->next = obj_copy_sorted(unsorted);
    }
    scoped(buf_fini) struct buf bytes = {0};
    buf_reserve(&bytes, USUAL_BYTES);
    obj_write(&bytes, edit->next);
    /* As in Kubernetes, the record of owners gives way to the object, unless it is applied. */
    if (bytes.len > CLUSTER_OBJECT_MAX && !edit->options->author.manifest) {
        obj_set(edit->next, "metadata.managedFields", NULL);
        buf_truncate(&bytes, 0);
        obj_write(&bytes, edit->next);
    }
    if (!remove && !check_size(edit, bytes.len, err))
        return NULL;
    if (!edit->options->dry_run && !store_edit(edit, buf_slice(&bytes), remove, err))
        return NULL;
    return take(edit->next);
}

static bool check_namespace(const struct edit *edit, struct err *err)
{
    if (!edit->kind->namespaced)
        return true;
    const char *ns = obj_namespace(edit->next);
    if (!*ns) {
        err_fini(err);
        return err_add_cause(err, "metadata.namespace", "Required value");
    }
    const struct index_entry *entry = search_entry(edit->local, KIND_NAMESPACE, NULL, ns);
    if (!entry)
        return refuse(err, ERR_NOT_FOUND, kind_get(KIND_NAMESPACE), ns, "not found");
    if (!search_is_deleting(entry))
        return true;
    scoped(free_drop) char *why = xasprintf(
        "is forbidden: unable to create new content in namespace %s because it is being terminated",
        ns);
    return refuse(err, ERR_FORBIDDEN, edit->kind, obj_name(edit->next), why);
}

static bool name_is_taken(const struct edit *edit)
{
    return search_entry(edit->local, edit->kind->id, obj_namespace(edit->next),
                        obj_name(edit->next));
}

static void generate_name(const struct edit *edit)
{
    do {
        char suffix[GENERATED_CHARS + 1];
        random_name(suffix, GENERATED_CHARS);
        scoped(free_drop) char *name =
            xasprintf("%.*s%s", GENERATED_PREFIX_MAX,
                      obj_str(edit->next, "metadata.generateName") ?: "", suffix);
        obj_set_str(edit->next, "metadata.name", name);
    } while (name_is_taken(edit));
}

json_t *write_create(struct cluster *cluster, enum kind_id kind, const json_t *object,
                     const struct cluster_options *options, struct err *err)
{
    scoped(edit_fini) struct edit edit = edit_of(cluster, kind, options);
    if (!accept_object(&edit, object, err) || !check_namespace(&edit, err) ||
        !admit_edit(&edit, false, err))
        return NULL;
    if (!*obj_name(edit.next))
        generate_name(&edit);
    if (name_is_taken(&edit)) {
        refuse(err, ERR_EXISTS, edit.kind, obj_name(edit.next), "already exists");
        return NULL;
    }

    char uid[UUID_SIZE];
    random_uuid(uid);
    bool chosen = !options->user && strlen(obj_uid(object)) == UUID_SIZE - 1;
    obj_set_str(edit.next, "metadata.uid", chosen ? obj_uid(object) : uid);
    obj_set_str(edit.next, "metadata.creationTimestamp", time_format(cluster_now_ms(cluster)).text);
    if (edit.kind->custom || edit.kind->has_status)
        obj_set(edit.next, "metadata.generation", json_integer(1));
    return record_owners(&edit, object, err) ? commit(&edit, false, err) : NULL;
}

/* An empty or NULL precondition holds. */
static bool load_old(struct edit *edit, const char *ns, const char *name, const char *if_uid,
                     const char *if_version, struct err *err)
{
    edit->old = cluster_peek(&edit->local->cluster, edit->kind->id, ns, name);
    if (!edit->old)
        return refuse(err, ERR_NOT_FOUND, edit->kind, name, "not found");
    if (!text_empty(if_uid) && !text_eq(if_uid, obj_uid(edit->old)))
        return conflict(edit, "the UID differs, so the object was deleted and created again", err);
    if (!text_empty(if_version) && !text_eq(if_version, obj_resource_version(edit->old)))
        return conflict(edit,
                        "the object has been modified; please apply your changes to the latest "
                        "version and try again",
                        err);
    return true;
}

static bool load_old_of(struct edit *edit, const json_t *object, struct err *err)
{
    return load_old(edit, obj_namespace(object), obj_name(object), obj_uid(object),
                    obj_resource_version(object), err);
}

static bool check_finalizers(const struct edit *edit, struct err *err)
{
    const json_t *finalizers = obj_get(edit->next, "metadata.finalizers");
    obj_each(finalizer, finalizers)
        if (obj_deleting(edit->old) && !obj_has_finalizer(edit->old, json_string_value(finalizer)))
            return err_add_cause(err, "metadata.finalizers",
                                 "Forbidden: no new finalizers can be added if the object is being "
                                 "deleted, found new finalizer \"%s\"",
                                 json_string_value(finalizer));
    return true;
}

static json_t *content_of(json_t *object)
{
    json_t *content = json_copy(object);
    json_object_del(content, "metadata");
    json_object_del(content, "status");
    return content;
}

static void next_generation(const struct edit *edit)
{
    if (obj_generation(edit->old))
        obj_set(edit->next, "metadata.generation", json_integer(obj_generation(edit->old) + 1));
}

json_t *write_update(struct cluster *cluster, enum kind_id kind, const json_t *object,
                     const struct cluster_options *options, struct err *err)
{
    scoped(edit_fini) struct edit edit = edit_of(cluster, kind, options);
    if (!load_old_of(&edit, object, err) || !accept_object(&edit, object, err) ||
        !admit_edit(&edit, false, err) || !check_finalizers(&edit, err) ||
        !record_owners(&edit, object, err))
        return NULL;
    json_auto_t *was = content_of(edit.old);
    json_auto_t *is = content_of(edit.next);
    if (!json_equal(was, is))
        next_generation(&edit);
    return commit(&edit, false, err);
}

/* Most writes are a controller's status. They leave the rest of the object alone, and share it. */
static json_t *write_own_status(struct edit *edit, const json_t *object, struct err *err)
{
    edit->next = json_object();
    copy_field(edit->next, object, "status");
    if (!admit_edit(edit, true, err))
        return NULL;
    json_auto_t *admitted = edit->next;
    edit->next = json_copy(edit->old);
    obj_set(edit->next, "metadata", json_copy(obj_get(edit->old, "metadata")));
    obj_set(edit->next, "status", obj_copy_sorted(obj_get(admitted, "status")));
    edit->sorted = true;
    return commit(edit, false, err);
}

json_t *write_status(struct cluster *cluster, enum kind_id kind, const json_t *object,
                     const struct cluster_options *options, struct err *err)
{
    scoped(edit_fini) struct edit edit = edit_of(cluster, kind, options);
    if (!load_old_of(&edit, object, err))
        return NULL;
    if (!options->user && !options->author.name && !options->permit)
        return write_own_status(&edit, object, err);
    edit.next = obj_copy(edit.old);
    copy_field(edit.next, object, "status");
    return admit_edit(&edit, true, err) && record_owners(&edit, object, err)
               ? commit(&edit, false, err)
               : NULL;
}

static void mark_deleted(const struct edit *edit)
{
    int64_t now_ms = cluster_now_ms(&edit->local->cluster);
    obj_set_str(edit->next, "metadata.deletionTimestamp", time_format(now_ms).text);
    obj_set(edit->next, "metadata.deletionGracePeriodSeconds", json_integer(0));
    next_generation(edit);
}

json_t *write_delete(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name,
                     const struct cluster_options *options, struct err *err)
{
    scoped(edit_fini) struct edit edit = edit_of(cluster, kind, options);
    if (!load_old(&edit, ns, name ?: "", options->if_uid, options->if_version, err))
        return NULL;
    if (kind == KIND_NAMESPACE && text_in(name, write_fixed_namespaces)) {
        refuse(err, ERR_FORBIDDEN, edit.kind, name,
               "is forbidden: this namespace may not be deleted");
        return NULL;
    }
    if (obj_deleting(edit.old))
        return obj_copy(edit.old);

    edit.next = obj_copy(edit.old);
    if (options->propagation != CLUSTER_BACKGROUND)
        obj_add_finalizer(edit.next, options->propagation == CLUSTER_ORPHAN ? FINALIZER_ORPHAN
                                                                            : FINALIZER_FOREGROUND);
    bool held = kind == KIND_NAMESPACE || obj_get(edit.next, "metadata.finalizers");
    if (held)
        mark_deleted(&edit);
    json_auto_t *shared = commit(&edit, !held, err);
    json_t *last = obj_copy(shared);
    if (last && !cluster_has(cluster, kind, ns, name))
        obj_set(last, "metadata.deletionTimestamp", NULL);
    return last;
}

bool write_release(struct local *local, enum kind_id kind, const json_t *object, struct err *err)
{
    scoped(edit_fini) struct edit edit = edit_of(&local->cluster, kind, &cluster_no_options);
    edit.next = obj_copy(object);
    json_auto_t *result = load_old_of(&edit, object, err) ? commit(&edit, false, err) : NULL;
    return result != NULL;
}
