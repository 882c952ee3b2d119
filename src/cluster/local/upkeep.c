#include "cluster/local/upkeep.h"

#include "api/config.h"
#include "api/eventing_keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "cluster/controller.h"
#include "cluster/local/write.h"

struct upkeep {
    struct local *local;
    struct controller *accounts, *events;

    /* The keys of the Events as of `listed_version`, the stalest first, each ending in NUL. */
    struct buf listed;
    struct slice listed_left;
    uint64_t listed_version;
};

static bool ensure(struct cluster *cluster, enum kind_id kind, const json_t *object,
                   struct err *err)
{
    if (cluster_has(cluster, kind, obj_namespace(object), obj_name(object)))
        return true;
    /* An earlier knap let Eventing's namespace be deleted, which may not have finished. */
    json_auto_t *ns = cluster_get(cluster, KIND_NAMESPACE, NULL, obj_namespace(object));
    if (obj_deleting(ns))
        return true;
    json_auto_t *stored = cluster_create(cluster, kind, object, NULL, err);
    return stored || err_wrap(err, "create %s %s", kind_get(kind)->name, obj_name(object));
}

static bool ensure_account(struct cluster *cluster, const char *ns, struct err *err)
{
    json_auto_t *account = obj_new(KIND_SERVICE_ACCOUNT, ns, "default");
    return ensure(cluster, KIND_SERVICE_ACCOUNT, account, err);
}

static bool reconcile_namespace(struct pass *pass, json_t *ns, struct err *err)
{
    pass_track(pass, KIND_SERVICE_ACCOUNT, obj_name(ns), "default");
    return ensure_account(pass->cluster, obj_name(ns), err);
}

static int compare_versions(const void *left, const void *right)
{
    const struct index_entry *const *a = left, *const *b = right;
    return ((*a)->version > (*b)->version) - ((*a)->version < (*b)->version);
}

static void list_events(struct upkeep *upkeep)
{
    const struct store *store = upkeep->local->store;
    const struct map *events = &store->index.kinds[KIND_EVENT];
    scoped(free_drop) const struct index_entry **entries = xcalloc(events->count, sizeof(void *));
    size_t count = 0;
    map_foreach(slot, events)
        entries[count++] = slot->value;
    qsort(entries, count, sizeof(void *), compare_versions);
    buf_truncate(&upkeep->listed, 0);
    for (size_t i = 0; i < count; i++)
        buf_add(&upkeep->listed, entries[i]->key, strlen(entries[i]->key) + 1);
    upkeep->listed_left = buf_slice(&upkeep->listed);
    upkeep->listed_version = store_version(store);
}

/* There must be one. An Event written after the list is fresher than all that are left on it. */
static bool remove_stalest_event(struct upkeep *upkeep, struct err *err)
{
    for (;;) {
        if (!upkeep->listed_left.len)
            list_events(upkeep);
        const char *key = record_next_term(&upkeep->listed_left);
        const struct index_entry *entry = store_find(upkeep->local->store, KIND_EVENT, key);
        if (!entry || entry->version > upkeep->listed_version)
            continue;
        scoped(free_drop) char *ns = cluster_key_namespace(key);
        return cluster_remove(&upkeep->local->cluster, KIND_EVENT, ns, cluster_key_name(key), err);
    }
}

static bool reconcile_event(struct pass *pass, json_t *event, struct err *err)
{
    struct upkeep *upkeep = pass->context;
    int64_t last_ms = 0;
    time_parse(obj_str(event, "lastTimestamp"), &last_ms);
    int64_t left_ms = MAX(last_ms, obj_created_ms(event)) + UPKEEP_EVENT_LIFE_MS - pass->now_ms;
    if (left_ms <= 0)
        return cluster_remove(pass->cluster, KIND_EVENT, pass->ns, pass->name, err);
    pass_requeue_after(pass, left_ms);
    return upkeep->local->store->index.kinds[KIND_EVENT].count <= UPKEEP_EVENTS_MAX ||
           remove_stalest_event(upkeep, err);
}

static const struct controller_type account_controller = {
    .name = "serviceaccount-controller",
    .kind = KIND_NAMESPACE,
    .reconcile = reconcile_namespace,
};

static const struct controller_type event_controller = {
    .name = "event-expiry",
    .kind = KIND_EVENT,
    .edits_only_status = true,
    .reconcile = reconcile_event,
};

static json_t *definition_new(const struct kind *kind, const char *label)
{
    scoped(free_drop) char *name = xasprintf("%s.%s", kind->plural, kind->group);
    json_t *definition = obj_new(KIND_CUSTOM_RESOURCE_DEFINITION, NULL, name);
    obj_set_label(definition, label, "true");
    obj_set(definition, "spec",
            json_pack("{s:s, s:s, s:{s:s, s:s}, s:[{s:s, s:b, s:b}]}", "group", kind->group,
                      "scope", "Namespaced", "names", "kind", kind->name, "plural", kind->plural,
                      "versions", "name", kind->version, "served", true, "storage", true));
    return definition;
}

/* kn finds the kinds of sources and of channels by the labels of their definitions. */
static bool ensure_definitions(struct cluster *cluster, struct err *err)
{
    for (enum kind_id id = KIND_FIRST_EVENTING; id < KIND_FIRST_STORED; id++) {
        const struct kind *kind = kind_get(id);
        bool source = text_in("sources", kind->categories);
        if (!source && id != KIND_IN_MEMORY_CHANNEL)
            continue;
        json_auto_t *definition =
            definition_new(kind, source ? "duck.knative.dev/source" : ANNOTATION_SUBSCRIBABLE);
        if (!ensure(cluster, KIND_CUSTOM_RESOURCE_DEFINITION, definition, err))
            return false;
    }
    return true;
}

/* These writes come in one turn of the loop, so they reach the disk together or not at all. */
static bool bootstrap(struct cluster *cluster, struct err *err)
{
    bool first_start = !cluster_has(cluster, KIND_NAMESPACE, NULL, SYSTEM_NAMESPACE);
    for (const char *const *name = write_fixed_namespaces; *name; name++) {
        json_auto_t *ns = obj_new(KIND_NAMESPACE, NULL, *name);
        if (!ensure(cluster, KIND_NAMESPACE, ns, err) || !ensure_account(cluster, *name, err))
            return false;
    }
    /* Eventing's say only what the defaults are, so any start may write those that are missing. */
    json_auto_t *maps = first_start ? config_first_start() : json_array();
    json_auto_t *eventing_maps = config_eventing_first_start();
    json_array_extend(maps, eventing_maps);
    obj_each(map, maps)
        if (!ensure(cluster, KIND_CONFIG_MAP, map, err))
            return false;
    return ensure_definitions(cluster, err);
}

struct upkeep *upkeep_new(struct local *local, struct err *err)
{
    if (!bootstrap(&local->cluster, err))
        return NULL;
    struct upkeep *upkeep = xcalloc(1, sizeof *upkeep);
    upkeep->local = local;
    upkeep->accounts = controller_new(&local->cluster, &account_controller, local);
    upkeep->events = controller_new(&local->cluster, &event_controller, upkeep);
    return upkeep;
}

void upkeep_free(struct upkeep *upkeep)
{
    if (!upkeep)
        return;
    controller_free(upkeep->accounts);
    controller_free(upkeep->events);
    buf_fini(&upkeep->listed);
    free(upkeep);
}
