/* The collector keeps no graph: the index knows each uid's dependents. A write queues the objects
 * whose fate it may have changed, and examining one decides from the present state alone. So a
 * start only has to queue what is being deleted and what has lost an owner. */
#include "cluster/local/collector.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/alarm.h"
#include "cluster/local/search.h"
#include "cluster/local/write.h"

enum {
    SLICE_NS = 1000000,
    RETRY_MS = 1000,
};

struct suspect {
    struct list link;
    enum kind_id kind;
    const char *key;
};

struct collector {
    struct local *local;
    struct list queue;
    struct map queued[KIND_COUNT]; /* key → struct suspect */
    struct alarm *alarm;
};

enum owner_state {
    OWNER_PRESENT,
    OWNER_WAITING, /* for its dependents to go */
    OWNER_GONE,
};

static void enqueue(struct collector *collector, const struct index_entry *entry)
{
    struct map *queued = &collector->queued[entry->kind];
    if (map_get(queued, entry->key))
        return;
    struct suspect *suspect = xmalloc(sizeof *suspect);
    suspect->kind = entry->kind;
    suspect->key = map_put(queued, entry->key, suspect);
    list_push_back(&collector->queue, &suspect->link);
    if (!alarm_armed(collector->alarm))
        alarm_start(collector->alarm, 0);
}

static void enqueue_term(struct collector *collector, const struct index_term *term)
{
    for (size_t i = 0; term && i < term->count; i++)
        enqueue(collector, term->entries[i]);
}

static void enqueue_survivors(struct collector *collector, const struct index_term *term)
{
    for (size_t i = 0; term && i < term->count; i++)
        if (!search_is_deleting(term->entries[i]))
            enqueue(collector, term->entries[i]);
}

static json_t *owners_of(const json_t *object)
{
    return obj_get(object, "metadata.ownerReferences");
}

/* NULL if there is no way to look for such an owner: of an unknown kind, or of a namespaced kind
 * when its dependent has no namespace. */
static const struct kind *owner_kind(const json_t *object, const json_t *reference)
{
    const struct kind *kind = kind_of(reference);
    return kind && (!kind->namespaced || *obj_namespace(object)) ? kind : NULL;
}

static const struct index_entry *find_owner(const struct local *local, const json_t *object,
                                            const json_t *reference)
{
    const struct kind *kind = owner_kind(object, reference);
    if (!kind)
        return NULL;
    const struct index_entry *owner =
        search_entry(local, kind->id, obj_namespace(object), obj_str(reference, "name"));
    return owner && text_eq(owner->uid, obj_str(reference, "uid")) ? owner : NULL;
}

static enum owner_state owner_state(struct local *local, const json_t *object,
                                    const json_t *reference)
{
    const struct index_entry *entry = find_owner(local, object, reference);
    if (!entry)
        return owner_kind(object, reference) ? OWNER_GONE : OWNER_PRESENT;
    json_auto_t *owner = search_is_deleting(entry) ? search_read(local, entry) : NULL;
    return obj_has_finalizer(owner, FINALIZER_FOREGROUND) ? OWNER_WAITING : OWNER_PRESENT;
}

static bool delete_object(struct local *local, enum kind_id kind, const json_t *object,
                          enum cluster_propagation propagation, struct err *err)
{
    json_auto_t *last =
        cluster_delete(&local->cluster, kind, obj_namespace(object), obj_name(object),
                       &(struct cluster_options){.propagation = propagation}, err);
    return last || err->code == ERR_FORBIDDEN; /* a fixed namespace stays, whoever owns it */
}

/* An object lives as long as any one of its owners. */
static bool follow_owners(struct local *local, enum kind_id kind, json_t *object, struct err *err)
{
    json_auto_t *present = json_array();
    bool awaited = false;
    obj_each(reference, owners_of(object)) {
        enum owner_state state = owner_state(local, object, reference);
        awaited |= state == OWNER_WAITING;
        if (state == OWNER_PRESENT)
            json_array_append(present, reference);
    }
    if (json_array_size(present) == json_array_size(owners_of(object)))
        return true;
    if (json_array_size(present)) {
        obj_set(object, "metadata.ownerReferences", take(present));
        return write_release(local, kind, object, err);
    }
    bool foreground = awaited && search_term(local, TERM_OWNER, obj_uid(object));
    return delete_object(local, kind, object, foreground ? CLUSTER_FOREGROUND : CLUSTER_BACKGROUND,
                         err);
}

static bool orphan_dependents(struct local *local, const char *uid, struct err *err)
{
    for (const struct index_term *term; (term = search_term(local, TERM_OWNER, uid));) {
        const struct index_entry *entry = term->entries[0];
        json_auto_t *dependent = search_read(local, entry);
        json_t *others = json_array();
        obj_each(reference, owners_of(dependent))
            if (!text_eq(obj_str(reference, "uid"), uid))
                json_array_append(others, reference);
        obj_set(dependent, "metadata.ownerReferences", others);
        if (!write_release(local, entry->kind, dependent, err))
            return false;
    }
    return true;
}

/* Fills `uids` with the object and every owner above it that is being deleted. */
static void find_deleting_ancestors(struct local *local, json_t *object, struct map *uids)
{
    json_auto_t *found = json_pack("[O]", object);
    map_put(uids, obj_uid(object), object);
    obj_each(child, found) {
        obj_each(reference, owners_of(child)) {
            const struct index_entry *owner = find_owner(local, child, reference);
            if (!search_is_deleting(owner) || map_get(uids, owner->uid))
                continue;
            map_put(uids, owner->uid, object);
            json_array_append_new(found, search_read(local, owner));
        }
    }
}

/* A dependent that is also an ancestor does not count, or a cycle would wait for ever. */
static bool is_blocked(struct local *local, json_t *object, const struct index_term *dependents)
{
    scoped(map_fini) struct map ancestors = {0};
    find_deleting_ancestors(local, object, &ancestors);
    for (size_t i = 0; dependents && i < dependents->count; i++) {
        if (map_get(&ancestors, dependents->entries[i]->uid))
            continue;
        json_auto_t *dependent = search_read(local, dependents->entries[i]);
        const json_t *reference = obj_find(owners_of(dependent), "uid", obj_uid(object));
        if (obj_bool(reference, "blockOwnerDeletion", false))
            return true;
    }
    return false;
}

static bool advance_deletion(struct collector *collector, enum kind_id kind, json_t *object,
                             struct err *err)
{
    struct local *local = collector->local;
    if (obj_remove_finalizer(object, FINALIZER_ORPHAN) &&
        !orphan_dependents(local, obj_uid(object), err))
        return false;
    if (obj_has_finalizer(object, FINALIZER_FOREGROUND)) {
        const struct index_term *dependents = search_term(local, TERM_OWNER, obj_uid(object));
        enqueue_survivors(collector, dependents);
        if (!is_blocked(local, object, dependents))
            obj_remove_finalizer(object, FINALIZER_FOREGROUND);
    }
    if (kind == KIND_NAMESPACE)
        enqueue_survivors(collector, search_term(local, TERM_NAMESPACE, obj_name(object)));
    return write_release(local, kind, object, err);
}

static const struct index_entry *find_namespace(const struct local *local, const json_t *object)
{
    return search_entry(local, KIND_NAMESPACE, NULL, obj_namespace(object));
}

static bool examine(struct collector *collector, const struct index_entry *entry, struct err *err)
{
    struct local *local = collector->local;
    json_auto_t *object = search_read(local, entry);
    if (obj_deleting(object))
        return advance_deletion(collector, entry->kind, object, err);
    if (search_is_deleting(find_namespace(local, object)))
        return delete_object(local, entry->kind, object, CLUSTER_BACKGROUND, err);
    return follow_owners(local, entry->kind, object, err);
}

static void on_due(void *arg)
{
    struct collector *collector = arg;
    struct store *store = collector->local->store;
    int64_t end_ns = clock_mono_ns() + SLICE_NS;
    struct suspect *suspect;
    while ((suspect = list_first(&collector->queue, struct suspect, link))) {
        if (clock_mono_ns() > end_ns) {
            alarm_start(collector->alarm, 0);
            return;
        }
        enum kind_id kind = suspect->kind;
        scoped(free_drop) char *key = xstrdup(suspect->key);
        list_remove(&suspect->link);
        free(map_remove(&collector->queued[kind], key));

        scoped(err_fini) struct err err = {0};
        const struct index_entry *entry = store_find(store, kind, key);
        if (!entry || examine(collector, entry, &err))
            continue;
        log_debug("collector", "%s %s: %s", kind_get(kind)->name, key, err.message);
        if ((entry = store_find(store, kind, key)))
            enqueue(collector, entry);
        alarm_start(collector->alarm, RETRY_MS);
        return;
    }
}

static bool has_lost_owner(struct local *local, const json_t *object)
{
    obj_each(reference, owners_of(object))
        if (owner_state(local, object, reference) != OWNER_PRESENT)
            return true;
    return false;
}

void collector_note(struct collector *collector, enum kind_id kind, const json_t *before,
                    const json_t *after)
{
    struct local *local = collector->local;
    bool owners_changed = !obj_equal(owners_of(before), owners_of(after));
    if (owners_changed) {
        obj_each(reference, owners_of(before)) {
            const struct index_entry *owner = find_owner(local, before, reference);
            if (search_is_deleting(owner))
                enqueue(collector, owner);
        }
    }
    if (!after) {
        enqueue_survivors(collector, search_term(local, TERM_OWNER, obj_uid(before)));
        const struct index_entry *ns = find_namespace(local, before);
        if (search_is_deleting(ns))
            enqueue(collector, ns);
    } else if (obj_deleting(after) || (owners_changed && has_lost_owner(local, after))) {
        enqueue(collector, search_entry(local, kind, obj_namespace(after), obj_name(after)));
    }
}

static void enqueue_orphans(struct collector *collector)
{
    const struct index *index = &collector->local->store->index;
    scoped(map_fini) struct map owned = {0}; /* uid → term, until its owner turns up */
    map_foreach(slot, &index->terms)
        if (text_has_prefix(slot->key, TERM_OWNER))
            map_put(&owned, slot->key + strlen(TERM_OWNER), slot->value);
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        map_foreach(slot, &index->kinds[kind])
            map_remove(&owned, ((const struct index_entry *)slot->value)->uid);
    map_foreach(slot, &owned)
        enqueue_term(collector, slot->value);
}

struct collector *collector_new(struct local *local)
{
    struct collector *collector = xcalloc(1, sizeof *collector);
    collector->local = local;
    list_init(&collector->queue);
    collector->alarm = alarm_new(&local->cluster, on_due, collector);
    enqueue_term(collector, search_term(local, TERM_DELETING, ""));
    enqueue_orphans(collector);
    return collector;
}

void collector_free(struct collector *collector)
{
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        map_clear(&collector->queued[kind], free);
    alarm_free(collector->alarm);
    free(collector);
}
