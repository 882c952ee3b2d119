/* InMemoryChannel, which is a topic, and Channel, which stands in front of one. */
#include "base/alloc.h"
#include "base/text.h"
#include "eventing/control/roster.h"

#define SERVICE_READY "ServiceReady"
#define ENDPOINTS_READY "EndpointsReady"
#define CHANNEL_SERVICE_READY "ChannelServiceReady"
#define BACKING_CHANNEL_READY "BackingChannelReady"

static const char *const backing_dependents[] = {
    SERVICE_READY, ENDPOINTS_READY,           CHANNEL_SERVICE_READY,
    ADDRESSABLE,   DEAD_LETTER_SINK_RESOLVED, EVENT_POLICIES_READY,
    NULL};
static const char *const channel_dependents[] = {
    BACKING_CHANNEL_READY, ADDRESSABLE, DEAD_LETTER_SINK_RESOLVED, EVENT_POLICIES_READY, NULL};

static json_t *subscriber_statuses(const json_t *subscribers)
{
    json_t *list = json_array_size(subscribers) ? json_array() : NULL;
    obj_each(subscriber, subscribers)
        json_array_append_new(list, json_pack("{s:O, s:O, s:s}", "uid", obj_get(subscriber, "uid"),
                                              "observedGeneration",
                                              obj_get(subscriber, "generation"), "ready", "True"));
    return list;
}

/* Upstream's way from a Subscription to its channel leads through these lists. Here they are a
 * record for clients, so that no edit of them can cost a backlog. */
static bool list_subscribers(struct pass *pass, json_t *channel, const struct roster *roster,
                             struct err *err)
{
    json_auto_t *subscribers = roster_subscribers(roster);
    obj_set(channel, "status.subscribers", subscriber_statuses(subscribers));
    json_t *listed = json_array_size(subscribers) ? subscribers : NULL;
    if (obj_equal(listed, obj_get(channel, "spec.subscribers")))
        return true;
    obj_set(channel, "spec.subscribers", json_incref(listed));
    json_auto_t *stored = cluster_update(pass->cluster, pass->kind, channel, NULL, err);
    if (stored)
        obj_set(channel, "metadata", json_incref(obj_get(stored, "metadata")));
    return stored != NULL;
}

static bool reconcile_backing(struct pass *pass, json_t *channel, struct err *err)
{
    if (pass_muted(pass)) {
        struct roster *roster = roster_open(pass, channel);
        return !roster || roster_flush(roster, err);
    }
    const struct conditions set = {channel, backing_dependents, pass->now_ms};
    conditions_mark_true(&set, SERVICE_READY);
    mark_no_policies(&set);
    resolve_dead_letter_sink(pass, &set);

    json_auto_t *want = host_service_new(pass, channel_service_name(pass->name).text);
    json_auto_t *service = pass_apply_child(pass, channel, KIND_CORE_SERVICE, want, NULL, err);
    mark_outcome(&set, CHANNEL_SERVICE_READY, "ChannelServiceFailed", err);
    if (!service) {
        mark_address(&set, NULL);
        return false;
    }
    struct roster *roster = roster_open(pass, channel);
    if (!roster)
        return true;

    bool ok = roster_flush(roster, err);
    mark_outcome(&set, ENDPOINTS_READY, "ChannelFailure", err);
    if (!ok)
        return false;
    scoped(free_drop) char *url =
        xasprintf("http://%s.%s." CLUSTER_SERVICE_DOMAIN, obj_name(service), pass->ns);
    mark_address(&set, url);
    mark_log(pass, &set, roster_name(roster));
    return list_subscribers(pass, channel, roster, err);
}

static void backing_gone(struct pass *pass)
{
    roster_close(pass->context, (struct plane_topic_name){PLANE_CHANNEL, pass->ns, pass->name});
}

const struct controller_type in_memory_channel_controller = {
    .name = "inmemorychannel",
    .kind = KIND_IN_MEMORY_CHANNEL,
    .reconcile = reconcile_backing,
    .gone = backing_gone,
    .conditions = true,
    .dependents = backing_dependents,
    .owns = CONTROLLER_OWNS(KIND_CORE_SERVICE),
};

json_t *backing_channel_apply(struct pass *pass, const json_t *owner, const char *name,
                              struct err *err)
{
    static const char *const keep[] = {"spec.subscribers", NULL};
    const json_t *delivery =
        obj_get(owner, "spec.delivery") ?: obj_get(owner, "spec.channelTemplate.spec.delivery");
    json_auto_t *want = obj_new(KIND_IN_MEMORY_CHANNEL, pass->ns, name);
    obj_set(want, "spec.delivery", json_deep_copy(delivery));
    obj_each_key(key, obj_annotations(owner))
        if (text_has_prefix(key, PREFIX_KNAP))
            obj_set_annotation(want, key, obj_annotation(owner, key));
    return pass_apply_child(pass, owner, KIND_IN_MEMORY_CHANNEL, want, keep, err);
}

static bool reconcile_channel(struct pass *pass, json_t *channel, struct err *err)
{
    static const char *const mirrored[] = {"status.subscribers", "status.deadLetterSinkUri",
                                           "status.deadLetterSinkCACerts",
                                           "status.deadLetterSinkAudience"};
    const struct conditions set = {channel, channel_dependents, pass->now_ms};
    mark_no_policies(&set);
    json_auto_t *backing = backing_channel_apply(pass, channel, pass->name, err);
    obj_set(channel, "status.channel", reference_to(backing));
    for (size_t i = 0; i < countof(mirrored); i++)
        obj_set(channel, mirrored[i], json_deep_copy(obj_get(backing, mirrored[i])));
    mark_address(&set, obj_str(backing, "status.address.url"));
    if (!backing) {
        mark_outcome(&set, BACKING_CHANNEL_READY, "ChannelFailure", err);
        return false;
    }
    conditions_propagate(&set, DEAD_LETTER_SINK_RESOLVED, backing, DEAD_LETTER_SINK_RESOLVED);
    conditions_propagate(&set, BACKING_CHANNEL_READY, backing, CONDITION_READY);
    if (condition_get(backing, LOG_HAS_ROOM))
        conditions_propagate(&set, LOG_HAS_ROOM, backing, LOG_HAS_ROOM);
    return true;
}

const struct controller_type channel_controller = {
    .name = "channel",
    .kind = KIND_CHANNEL,
    .reconcile = reconcile_channel,
    .conditions = true,
    .dependents = channel_dependents,
    .owns = CONTROLLER_OWNS(KIND_IN_MEMORY_CHANNEL),
};
