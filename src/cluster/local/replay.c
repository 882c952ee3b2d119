#include "cluster/local/replay.h"

#include <inttypes.h>

#include "api/object.h"
#include "base/alloc.h"
#include "cluster/alarm.h"
#include "cluster/local/search.h"

struct replay {
    struct cluster_watch watch;
    struct list link; /* parked or woken, or neither while its owner reads */
    struct local *local;
    struct cluster_query query;
    uint64_t version; /* everything up to here has been told */

    bool listing;
    struct buf keys; /* of the initial events, each ending in NUL */
    struct slice keys_left;

    struct record *lent; /* holds the bytes of the last event */
    void (*on_more)(void *arg);
    void *arg;
};

static void on_woken(void *arg)
{
    struct local *local = arg;
    struct replay *replay;
    while ((replay = list_first(&local->woken_watches, struct replay, link))) {
        list_remove(&replay->link);
        replay->on_more(replay->arg);
    }
}

void replay_init(struct local *local)
{
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        list_init(&local->parked_watches[kind]);
    list_init(&local->woken_watches);
    local->watch_alarm = alarm_new(&local->cluster, on_woken, local);
}

void replay_fini(struct local *local)
{
    alarm_free(local->watch_alarm);
}

void replay_wake(struct local *local, enum kind_id kind)
{
    list_foreach(replay, &local->parked_watches[kind], struct replay, link) {
        list_remove(&replay->link);
        list_push_back(&local->woken_watches, &replay->link);
        if (!alarm_armed(local->watch_alarm))
            alarm_start(local->watch_alarm, 0);
    }
}

static bool add_key(void *keys, const struct cluster_item *item)
{
    buf_add(keys, item->key, strlen(item->key) + 1);
    return true;
}

struct cluster_watch *replay_open(struct cluster *cluster, const struct cluster_query *query,
                                  uint64_t since, void (*on_more)(void *arg), void *arg)
{
    struct replay *replay = xmalloc(sizeof *replay);
    *replay = (struct replay){
        .watch = {cluster->ops},
        .local = local_of(cluster),
        .query = {query->kind, xstrdup(query->ns), xstrdup(query->name), xstrdup(query->label),
                  xstrdup(query->value), xstrdup(query->owner_uid), query->labels, query->fields,
                  NULL},
        .version = since ?: cluster_version(cluster),
        .listing = since == 0,
        .on_more = on_more,
        .arg = arg,
    };
    list_init(&replay->link);
    if (replay->listing)
        cluster_scan_names(cluster, &replay->query, add_key, &replay->keys);
    replay->keys_left = buf_slice(&replay->keys);
    return &replay->watch;
}

void replay_close(struct cluster_watch *watch)
{
    struct replay *replay = container_of(watch, struct replay, watch);
    list_remove(&replay->link);
    free((char *)replay->query.ns);
    free((char *)replay->query.name);
    free((char *)replay->query.label);
    free((char *)replay->query.value);
    free((char *)replay->query.owner_uid);
    buf_fini(&replay->keys);
    record_unref(replay->lent);
    free(replay);
}

/* Takes `record`. */
static bool lend(struct replay *replay, enum cluster_event_type type, struct record *record,
                 struct cluster_event *event)
{
    replay->lent = record;
    *event = (struct cluster_event){type, record->version, record->bytes};
    return true;
}

static bool mark(const struct replay *replay, enum cluster_event_type type,
                 struct cluster_event *event)
{
    *event = (struct cluster_event){type, replay->version, SLICE("")};
    return true;
}

static bool expire(const struct replay *replay, struct err *err)
{
    return err_set(err, ERR_EXPIRED, "too old resource version: %" PRIu64 " (%" PRIu64 ")",
                   replay->version, replay->local->store->history.lost[replay->query.kind]);
}

/* The object as it was when the watch opened, or NULL if that is no longer known. */
static struct record *read_initial(struct replay *replay, const char *key)
{
    struct store *store = replay->local->store;
    enum kind_id kind = replay->query.kind;
    const struct index_entry *entry = store_find(store, kind, key);
    if (entry && entry->version <= replay->version)
        return store_read(store, entry);
    if (!history_reaches(&store->history, kind, replay->version))
        return NULL;
    const struct history_change *change = history_next(&store->history, kind, replay->version);
    while (strcmp(change->key, key) != 0)
        change = history_next(&store->history, kind, change->after->version);
    return record_ref(change->before);
}

static bool next_initial(struct replay *replay, struct cluster_event *event, struct err *err)
{
    const char *key = record_next_term(&replay->keys_left);
    if (!key) {
        replay->listing = false;
        buf_fini(&replay->keys);
        return mark(replay, CLUSTER_SYNCED, event);
    }
    struct record *record = read_initial(replay, key);
    return record ? lend(replay, CLUSTER_ADDED, record, event) : expire(replay, err);
}

/* An object that leaves a query is reported as it last matched, but with the new version, from
 * which a client resumes. */
static struct record *restamp(const struct record *record, uint64_t version)
{
    json_auto_t *object = cluster_parse(record->bytes);
    obj_set(object, "metadata.resourceVersion", json_sprintf("%" PRIu64, version));
    scoped(free_drop) char *text = obj_dump(object);
    return record_new(version, SLICE(""), slice_of(text));
}

bool replay_next(struct cluster_watch *watch, struct cluster_event *event, struct err *err)
{
    struct replay *replay = container_of(watch, struct replay, watch);
    const struct history *history = &replay->local->store->history;
    const struct cluster_query *query = &replay->query;
    list_remove(&replay->link);
    record_drop(&replay->lent);
    if (replay->listing)
        return next_initial(replay, event, err);
    if (!history_reaches(history, query->kind, replay->version))
        return expire(replay, err);

    const struct history_change *change;
    while ((change = history_next(history, query->kind, replay->version))) {
        replay->version = change->after->version;
        bool was = change->before && search_matches(query, change->key, change->before);
        if (!change->removed && search_matches(query, change->key, change->after))
            return lend(replay, was ? CLUSTER_MODIFIED : CLUSTER_ADDED, record_ref(change->after),
                        event);
        if (was)
            return lend(replay, CLUSTER_DELETED,
                        change->removed ? record_ref(change->after)
                                        : restamp(change->before, replay->version),
                        event);
    }
    replay->version = MAX(replay->version, history->latest);
    list_push_back(&replay->local->parked_watches[query->kind], &replay->link);
    return mark(replay, CLUSTER_CAUGHT_UP, event);
}
