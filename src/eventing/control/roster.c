#include "eventing/control/roster.h"

#include "api/backlog.h"
#include "api/names.h"
#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "cloudevent/filter.h"

_Static_assert((int)BACKLOG_IN_FLIGHT_MAX <= (int)PLANE_MAX_IN_FLIGHT &&
                   (int)BACKLOG_EVENT_BYTES_MAX <= (int)PLANE_MAX_EVENT_BYTES,
               "admission lets pass only what the plane can do");

struct member {
    json_t *entry; /* as in a channel's spec.subscribers */
    struct ce_filter *filter;
    char *filter_type;
    struct subscriber_settings settings;
    bool paused;
};

struct roster {
    struct eventing_control *control;
    enum plane_topic_kind kind;
    char *ns, *name, *uid;
    struct topic_settings settings;
    struct map members; /* by UID */
    struct cluster_sync *sync;
    bool durable, loaded, changed;
};

static char *key_of(struct plane_topic_name name)
{
    return xasprintf("%d/%s/%s", name.kind, name.ns, name.name);
}

struct plane_topic_name roster_name(const struct roster *roster)
{
    return (struct plane_topic_name){roster->kind, roster->ns, roster->name};
}

static void member_free(void *arg)
{
    struct member *member = arg;
    if (!member)
        return;
    json_decref(member->entry);
    ce_filter_drop(&member->filter);
    free(member->filter_type);
    free(member);
}

void roster_free(void *arg)
{
    struct roster *roster = arg;
    if (!roster)
        return;
    if (roster->sync)
        cluster_sync_cancel(roster->sync);
    map_clear(&roster->members, member_free);
    free(roster->ns);
    free(roster->name);
    free(roster->uid);
    free(roster);
}

void roster_close(struct eventing_control *control, struct plane_topic_name name)
{
    scoped(free_drop) char *key = key_of(name);
    plane_remove_topic(control->plane, name);
    roster_free(map_remove(&control->rosters, key));
}

static void wake_topic(const struct roster *roster)
{
    controller_enqueue(roster->control->topics[roster->kind], roster->ns, roster->name);
}

static json_t *entry_new(const json_t *member, const struct hop *hop)
{
    json_t *entry = json_pack("{s:s, s:s, s:I, s:o*}", "name", obj_name(member), "uid",
                              obj_uid(member), "generation", (json_int_t)obj_generation(member),
                              "delivery", json_deep_copy(hop->delivery));
    const struct destination *sink = &hop->dead_letter.to;
    destination_write(&hop->subscriber.to, entry, "subscriber");
    destination_write(&hop->reply.to, entry, "reply");
    obj_set(entry, "delivery.deadLetterSink",
            sink->url ? json_pack("{s:s, s:s*}", "uri", sink->url, "CACerts", sink->ca_certs)
                      : NULL);
    return entry;
}

/* Admission has checked it, unless a knap with other rules stored it. It then passes nothing. */
static struct ce_filter *compile_filter(const json_t *member)
{
    scoped(err_fini) struct err err = {0};
    struct ce_filter *filter = ce_filter_new(obj_get(member, "spec"), &err);
    if (!err.code)
        return filter;
    log_warn("trigger", "%s/%s gets no event: %s", obj_namespace(member), obj_name(member),
             err.message);
    json_auto_t *nothing = json_pack("{s:[{s:s}]}", "filters", "cesql", "false");
    return ce_filter_new(nothing, &err);
}

static void roster_put(struct roster *roster, const json_t *object, const json_t *topic,
                       const struct hop *hop)
{
    struct member next = {.entry = entry_new(object, hop), .paused = !hop_is_resolved(hop)};
    subscriber_settings_read(obj_annotations(topic), &next.settings, NULL);
    subscriber_settings_read(obj_annotations(object), &next.settings, NULL);
    /* The generation in the entry stands for the filter. */
    struct member *old = map_get(&roster->members, obj_uid(object));
    if (old && json_equal(old->entry, next.entry) && old->paused == next.paused &&
        memcmp(&old->settings, &next.settings, sizeof next.settings) == 0) {
        json_decref(next.entry);
        return;
    }
    next.filter = compile_filter(object);
    next.filter_type = xstrdup(obj_str(object, "spec.filter.attributes.type"));
    member_free(old);
    map_put(&roster->members, obj_uid(object), xmemdup(&next, sizeof next));
    roster->changed = true;
    wake_topic(roster);
}

static void roster_drop(struct eventing_control *control, const json_t *object)
{
    enum plane_topic_kind kind = kind_of(object)->id == KIND_TRIGGER ? PLANE_BROKER : PLANE_CHANNEL;
    scoped(free_drop) char *key =
        key_of((struct plane_topic_name){kind, obj_namespace(object), member_topic_name(object)});
    struct roster *roster = map_get(&control->rosters, key);
    struct member *member = roster ? map_remove(&roster->members, obj_uid(object)) : NULL;
    if (!member)
        return;
    member_free(member);
    roster->changed = true;
    wake_topic(roster);
}

void roster_on_member(struct controller *controller, void *control,
                      const struct cluster_change *change)
{
    (void)controller;
    if (!change->after)
        roster_drop(control, change->before);
}

static void load(struct roster *roster, const struct pass *pass, const json_t *topic)
{
    struct cluster_query query = {.kind = KIND_SUBSCRIPTION, .ns = roster->ns};
    if (roster->kind == PLANE_BROKER) {
        query.kind = KIND_TRIGGER;
        query.label = name_fault_label_value(roster->name) ? NULL : LABEL_BROKER;
        query.value = roster->name;
    }
    /* Each member's own pass tracks its destinations. */
    struct pass untracked = *pass;
    untracked.controller = NULL;
    json_auto_t *candidates = cluster_list(pass->cluster, &query);
    obj_each(member, candidates) {
        if (!member_belongs(member, topic))
            continue;
        scoped(hop_fini) struct hop hop = {0};
        hop_resolve(&untracked, member, topic, &hop);
        roster_put(roster, member, topic, &hop);
    }
    roster->loaded = roster->changed = true;
}

static void on_synced(void *arg, const struct err *err)
{
    struct roster *roster = arg;
    roster->sync = NULL;
    roster->durable = !err;
    if (roster->durable)
        wake_topic(roster);
}

static struct roster *roster_new(struct eventing_control *control, struct plane_topic_name name,
                                 const json_t *topic)
{
    uint64_t version = UINT64_MAX;
    slice_to_u64(slice_of(obj_resource_version(topic)), UINT64_MAX, &version);
    struct roster *roster = xmalloc(sizeof *roster);
    *roster = (struct roster){
        .control = control,
        .kind = name.kind,
        .ns = xstrdup(name.ns),
        .name = xstrdup(name.name),
        .uid = xstrdup(obj_uid(topic)),
        .durable = version <= control->start_version,
    };
    return roster;
}

struct roster *roster_open(struct pass *pass, const json_t *topic)
{
    enum {
        SYNC_RETRY_MS = 1000
    };
    struct eventing_control *control = pass->context;
    struct plane_topic_name name = {kind_of(topic)->id == KIND_BROKER ? PLANE_BROKER
                                                                      : PLANE_CHANNEL,
                                    obj_namespace(topic), obj_name(topic)};
    scoped(free_drop) char *key = key_of(name);
    struct roster *roster = map_get(&control->rosters, key);
    if (roster && !text_eq(roster->uid, obj_uid(topic))) {
        roster_close(control, name);
        roster = NULL;
    }
    if (!roster) {
        roster = roster_new(control, name, topic);
        map_put(&control->rosters, key, roster);
    }
    if (!roster->durable) {
        roster->sync = roster->sync ?: cluster_sync(pass->cluster, on_synced, roster);
        pass_requeue_after(pass, SYNC_RETRY_MS);
        return NULL;
    }
    if (!roster->loaded)
        load(roster, pass, topic);

    struct topic_settings settings = {0};
    topic_settings_read(obj_annotations(topic), &settings, NULL);
    roster->changed |= memcmp(&settings, &roster->settings, sizeof settings) != 0;
    roster->settings = settings;
    return roster;
}

static struct plane_subscriber subscriber_of(const struct member *member)
{
    const json_t *entry = member->entry, *sink = obj_get(entry, "delivery.deadLetterSink");
    struct plane_subscriber subscriber = {
        .uid = obj_str(entry, "uid"),
        .name = obj_str(entry, "name"),
        .filter = member->filter,
        .filter_type = member->filter_type,
        .paused = member->paused,
        .target = {obj_str(entry, "subscriberUri"), obj_str(entry, "subscriberCACerts")},
        .reply = {obj_str(entry, "replyUri"), obj_str(entry, "replyCACerts")},
        .policy.dead_letter = {obj_str(sink, "uri"), obj_str(sink, "CACerts")},
        .ordered = member->settings.ordered,
        .max_in_flight = (uint32_t)member->settings.max_in_flight,
        .max_backlog = member->settings.max_backlog,
        .max_backlog_bytes = member->settings.max_backlog_bytes,
        .overflow = member->settings.reject ? PLANE_REJECT : PLANE_DROP_OLDEST,
    };
    scoped(err_fini) struct err checked_by_admission = {0};
    delivery_spec_parse(obj_get(entry, "delivery"), &subscriber.policy.spec, &checked_by_admission);
    return subscriber;
}

static int compare_members(const void *a, const void *b)
{
    const struct member *const *first = a, *const *second = b;
    return strcmp(obj_str((*first)->entry, "name"), obj_str((*second)->entry, "name"));
}

/* Ends with NULL. The caller frees the array. */
static const struct member **sorted_members(const struct roster *roster)
{
    const struct member **members = xcalloc(roster->members.count + 1, sizeof(struct member *));
    size_t count = 0;
    map_foreach(slot, &roster->members)
        members[count++] = slot->value;
    qsort(members, count, sizeof(struct member *), compare_members);
    return members;
}

bool roster_flush(struct roster *roster, struct err *err)
{
    if (!roster->changed)
        return true;
    scoped(free_drop) const struct member **members = sorted_members(roster);
    scoped(free_drop) struct plane_subscriber *subscribers =
        xcalloc(roster->members.count + 1, sizeof *subscribers);
    for (size_t i = 0; members[i]; i++)
        subscribers[i] = subscriber_of(members[i]);
    struct name_text service = channel_service_name(roster->name);
    const struct plane_topic topic = {
        .name = roster_name(roster),
        .uid = roster->uid,
        .service = roster->kind == PLANE_CHANNEL ? service.text : NULL,
        .retention_ms = roster->settings.retention_ms,
        .quota_bytes = roster->settings.quota_bytes,
        .max_event_bytes = roster->settings.max_event_bytes,
        .subscribers = subscribers,
        .subscriber_count = roster->members.count,
    };
    roster->changed = !plane_put_topic(roster->control->plane, &topic, err);
    return !roster->changed;
}

bool roster_join(struct pass *pass, const struct conditions *set, const char *type,
                 const json_t *topic, const struct hop *hop, struct err *err)
{
    if (!topic)
        roster_drop(pass->context, set->object);
    struct roster *roster = topic ? roster_open(pass, topic) : NULL;
    if (!roster) {
        conditions_mark_unknown(set, type, "NotSubscribed", "%s takes no events yet.",
                                member_topic_name(set->object));
        forget_backlog(set->object);
        return true;
    }
    roster_put(roster, set->object, topic, hop);
    bool ok = roster_flush(roster, err);
    mark_outcome(set, type, "NotSubscribed", err);
    const struct member *member = map_get(&roster->members, obj_uid(set->object));
    mark_backlog(pass, set, roster_name(roster), member->settings.reject);
    return ok;
}

json_t *roster_subscribers(const struct roster *roster)
{
    scoped(free_drop) const struct member **members = sorted_members(roster);
    json_t *list = json_array();
    for (size_t i = 0; members[i]; i++)
        json_array_append_new(list, json_deep_copy(members[i]->entry));
    return list;
}
