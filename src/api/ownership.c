/* knap's controllers are not recorded, so a field without an owner may be theirs as well as a
 * default. Such a field goes only with the struct or the item that holds it. */
#include "api/ownership.h"

#include "api/admit.h"
#include "api/fieldset.h"
#include "api/managers.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define MANAGED_FIELDS "metadata.managedFields"
#define LAST_APPLIED "kubectl.kubernetes.io/last-applied-configuration"

enum {
    CONFLICTS_SHOWN_MAX = 100
};

/* The part of an object (NULL: an empty one) that this author can own. It shares its values. */
static json_t *ownable(const struct kind *kind, const struct author *author, const json_t *object)
{
    static const char *const owned_metadata[] = {"generateName", "labels", "annotations",
                                                 "ownerReferences", "finalizers"};
    if (text_eq(author->subresource, "status"))
        return json_pack("{s:O*}", "status", obj_get(object, "status"));
    json_t *part = json_copy((json_t *)object) ?: json_object(), *metadata = json_object();
    json_object_del(part, "apiVersion");
    json_object_del(part, "kind");
    if (kind->has_status)
        json_object_del(part, "status");
    for (size_t i = 0; i < countof(owned_metadata); i++)
        json_object_set(metadata, owned_metadata[i],
                        json_object_get(obj_get(object, "metadata"), owned_metadata[i]));
    json_object_set_new(part, "metadata", metadata);
    return part;
}

static json_t *fields_in(const struct kind *kind, const struct author *author, const json_t *object,
                         enum fieldset_reach reach)
{
    json_auto_t *part = ownable(kind, author, object);
    if (!json_object_size(obj_get(part, "metadata")))
        json_object_del(part, "metadata");
    return fieldset_of(shape_of_kind(kind), part, reach);
}

static json_t *stored_managers(const json_t *object)
{
    return managers_decode(obj_get(object, MANAGED_FIELDS)) ?: json_array();
}

static json_t *merge(struct shape shape, const json_t *live, const json_t *wanted);

/* From `at` on, the first part of `wanted` that `live` has too. */
static void *next_shared(json_t *wanted, void *at, const json_t *live)
{
    while (at && !json_object_get(live, json_object_iter_key(at)))
        at = json_object_iter_next(wanted, at);
    return at;
}

/* Adds the parts of `wanted` from `from` up to but without `to`. */
static void merge_run(struct shape shape, const json_t *live, json_t *wanted, void *from, void *to,
                      json_t *parts)
{
    for (void *at = from; at != to; at = json_object_iter_next(wanted, at)) {
        const char *name = json_object_iter_key(at);
        json_object_set_new(parts, name,
                            merge(shape_of_part(shape, name), json_object_get(live, name),
                                  json_object_iter_value(at)));
    }
}

/* The manifest's parts come in its order, and the others keep their places among them. */
static json_t *merge(struct shape shape, const json_t *live, const json_t *wanted)
{
    json_auto_t *had = shape_split(shape, live), *wants = shape_split(shape, wanted);
    if (!had || !wants)
        return json_incref((json_t *)(had && json_is_null(wanted) ? live : wanted));
    json_auto_t *parts = json_object();
    void *pending = json_object_iter(wants), *shared = next_shared(wants, pending, had);
    obj_each_key(name, had) {
        if (!json_object_get(wants, name)) {
            json_object_set(parts, name, json_object_get(had, name));
        } else if (shared && text_eq(name, json_object_iter_key(shared))) {
            void *end = json_object_iter_next(wants, shared);
            merge_run(shape, had, wants, pending, end, parts);
            pending = end;
            shared = next_shared(wants, pending, had);
        }
    }
    merge_run(shape, had, wants, pending, NULL, parts);
    return shape_join(shape, parts);
}

/* Whether a part that the author has owned, or owned something in, goes as a whole. */
static bool is_abandoned(struct shape shape, const char *name, const json_t *value,
                         const json_t *before, const json_t *kept)
{
    static const char *const frames[] = {"f:metadata", "f:spec", "f:status", "f:template", NULL};
    if (name[0] != 'f')
        return fieldset_has_self(before) && !fieldset_has_self(kept);
    json_auto_t *parts = kept ? NULL : shape_split(shape, value);
    bool holds_others =
        shape.form == SHAPE_MAP || shape.form == SHAPE_LIST || text_in(name, frames);
    return !kept && !(parts && holds_others);
}

/* `value` without the fields that were in `before` and are not in `kept`. */
static json_t *withdraw(struct shape shape, json_t *value, const json_t *before, const json_t *kept)
{
    json_auto_t *parts = shape_split(shape, value);
    if (!parts)
        return json_incref(value);
    obj_each_key(name, before) {
        json_t *part = json_object_get(parts, name);
        if (!part)
            continue;
        struct shape inner = shape_of_part(shape, name);
        const json_t *was = json_object_get(before, name), *stays = json_object_get(kept, name);
        if (is_abandoned(inner, name, part, was, stays))
            json_object_del(parts, name);
        else
            json_object_set_new(parts, name, withdraw(inner, part, was, stays));
    }
    return shape_join(shape, parts);
}

/* kubectl may go back to client-side apply, which starts from this annotation. */
static void refresh_last_applied(json_t *object, const json_t *manifest)
{
    json_auto_t *copy = json_deep_copy(manifest);
    obj_set_annotation(copy, LAST_APPLIED, NULL);
    scoped(buf_fini) struct buf text = {0};
    obj_write(&text, copy);
    buf_add_char(&text, '\n');
    obj_set_annotation(object, LAST_APPLIED, text.data);
}

static bool is_kubectl(const struct author *author)
{
    return text_eq(author->name, "kubectl");
}

json_t *ownership_merge(const struct kind *kind, const json_t *live, const struct author *author)
{
    struct shape shape = shape_of_kind(kind);
    json_auto_t *managers = stored_managers(live);
    const json_t *own = managers_ensure(managers, kind, author);
    json_auto_t *kept = fields_in(kind, author, author->manifest, FIELDSET_STATED);
    obj_each(entry, managers)
        if (entry != own)
            fieldset_add(kept, manager_fields(entry));

    json_auto_t *merged = merge(shape, live, author->manifest);
    json_auto_t *rest = withdraw(shape, merged, manager_fields(own), kept);
    json_t *object = json_deep_copy(rest);
    if (is_kubectl(author) && !text_empty(obj_annotation(object, LAST_APPLIED)))
        refresh_last_applied(object, author->manifest);
    return object;
}

/* What a write does to the fields that its author can own. */
struct change {
    json_t *changed, *removed;
};

static void change_fini(struct change *change)
{
    json_decref(change->changed);
    json_decref(change->removed);
}

static struct change change_between(const struct ownership_write *write, const json_t *old,
                                    const json_t *next)
{
    struct shape shape = shape_of_kind(write->kind);
    json_auto_t *before = ownable(write->kind, write->author, old);
    json_auto_t *after = ownable(write->kind, write->author, next);
    return (struct change){fieldset_changed(shape, before, after),
                           fieldset_removed(shape, before, after)};
}

static json_t *touched_by(const struct change *change)
{
    json_t *touched = json_deep_copy(change->changed);
    fieldset_add(touched, change->removed);
    return touched;
}

/* The fields that still are as client-side apply left them. They are kubectl's under any name. */
static json_t *last_applied_fields(const struct ownership_write *write)
{
    const char *text = obj_annotation(write->old, LAST_APPLIED);
    json_auto_t *last = text && is_kubectl(write->author) ? json_loads(text, 0, NULL) : NULL;
    if (!json_is_object(last))
        return NULL;
    json_auto_t *stated = fields_in(write->kind, write->author, last, FIELDSET_STATED);
    admit_defaults(write->kind, last, write->old, write->config);
    scoped(change_fini) struct change since = change_between(write, last, write->old);
    json_auto_t *touched = touched_by(&since);
    return fieldset_without(stated, touched);
}

/* In the words of Kubernetes, which kubectl and helm print as they are. */
static bool check_conflicts(const json_t *managers, const json_t *own, const json_t *contested,
                            struct err *err)
{
    scoped(buf_fini) struct buf list = {0};
    size_t count = 0;
    obj_each(entry, managers) {
        json_auto_t *common =
            fieldset_common(manager_fields(entry), entry == own ? NULL : contested);
        json_auto_t *paths = fieldset_paths(common, CONFLICTS_SHOWN_MAX - err->cause_count);
        count += fieldset_count(common);
        scoped(free_drop) char *who = manager_describe(entry);
        obj_each(path, paths) {
            if (path_index == 0)
                buf_printf(&list, "%sconflicts with %s:", list.len ? "\n" : "", who);
            buf_printf(&list, "\n- %s", json_string_value(path));
            err_add_cause(err, json_string_value(path), "conflict with %s", who);
        }
    }
    if (count == 0)
        return true;
    free(err->message);
    err->message = count == 1 ? xasprintf("Apply failed with 1 conflict: %s: %s",
                                          err->causes[0].message, err->causes[0].path)
                              : xasprintf("Apply failed with %zu conflicts: %s", count, list.data);
    err->code = ERR_CONFLICT;
    return false;
}

static void disown(const json_t *managers, const json_t *fields)
{
    obj_each(entry, managers)
        manager_set_fields(entry, fieldset_without(manager_fields(entry), fields));
}

static void stamp(json_t *entry, const struct ownership_write *write)
{
    obj_set_str(entry, "time", time_format(write->now_ms).text);
}

static bool record_apply(const struct ownership_write *write, json_t *managers,
                         const struct change *change, struct err *err)
{
    const struct author *author = write->author;
    json_t *own = managers_ensure(managers, write->kind, author);
    /* Admission drops a false or a zero, so a removal can be what the manifest asks for. */
    json_auto_t *touched = touched_by(change);
    json_auto_t *atoms = fields_in(write->kind, author, author->manifest, FIELDSET_ATOMS);
    json_auto_t *taken = fieldset_common(touched, atoms);
    if (!author->force) {
        json_auto_t *inherited = last_applied_fields(write);
        json_auto_t *contested = fieldset_without(taken, inherited);
        if (!check_conflicts(managers, own, contested, err))
            return false;
    }
    json_t *stated = fields_in(write->kind, author, author->manifest, FIELDSET_STATED);
    if (json_object_size(touched) || !json_equal(stated, manager_fields(own)))
        stamp(own, write);
    fieldset_add(taken, change->removed);
    disown(managers, taken);
    manager_set_fields(own, stated);
    return true;
}

static void record_update(const struct ownership_write *write, json_t *managers,
                          const struct change *change)
{
    /* On Kubernetes a webhook sets the defaults of a custom kind, and they belong to nobody. */
    json_auto_t *given = fields_in(write->kind, write->author,
                                   write->kind->custom ? write->given : write->next, FIELDSET_ALL);
    json_auto_t *taken = fieldset_common(change->changed, given);
    disown(managers, taken);
    disown(managers, change->removed);
    if (json_object_size(taken)) {
        json_t *own = managers_ensure(managers, write->kind, write->author);
        fieldset_add(manager_fields(own), taken);
        stamp(own, write);
    }
}

bool ownership_record(const struct ownership_write *write, struct err *err)
{
    /* An update may edit the record itself, and a list of one empty entry clears it. */
    const struct author *author = write->author;
    const json_t *edited =
        author->manifest || author->subresource ? NULL : obj_get(write->given, MANAGED_FIELDS);
    const json_t *first = json_array_get(edited, 0);
    if (json_array_size(edited) == 1 && json_is_object(first) && !json_object_size(first)) {
        obj_set(write->next, MANAGED_FIELDS, NULL);
        return true;
    }
    json_auto_t *managers = (first ? managers_decode(edited) : NULL) ?: stored_managers(write->old);
    scoped(change_fini) struct change change = change_between(write, write->old, write->next);
    if (!author->manifest)
        record_update(write, managers, &change);
    else if (!record_apply(write, managers, &change, err))
        return false;
    obj_set(write->next, MANAGED_FIELDS, managers_encode(managers));
    return true;
}
