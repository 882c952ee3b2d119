/* Subscription. */
#include "eventing/control/roster.h"

#define REFERENCES_RESOLVED "ReferencesResolved"
#define ADDED_TO_CHANNEL "AddedToChannel"
#define CHANNEL_READY "ChannelReady"

static const char *const dependents[] = {REFERENCES_RESOLVED, ADDED_TO_CHANNEL, CHANNEL_READY,
                                         OIDC_IDENTITY_CREATED, NULL};

/* The object that spec.channel names. */
static json_t *named_channel(struct pass *pass, const json_t *subscription, struct err *err)
{
    json_auto_t *channel = reference_get(pass, obj_get(subscription, "spec.channel"), err);
    if (channel && kind_of(channel) != kind_get(KIND_CHANNEL) &&
        kind_of(channel) != kind_get(KIND_IN_MEMORY_CHANNEL)) {
        err_set(err, ERR_INVALID,
                "spec.channel must name a Channel or an InMemoryChannel, not a %s",
                obj_str(channel, "kind"));
        return NULL;
    }
    return take(channel);
}

static void mark_references(const struct conditions *set, const struct err *of_channel,
                            const struct hop *hop)
{
    if (of_channel->code)
        mark_outcome(set, REFERENCES_RESOLVED, "ChannelReferenceFailed", of_channel);
    else if (hop->subscriber.err.code)
        mark_outcome(set, REFERENCES_RESOLVED, "SubscriberResolveFailed", &hop->subscriber.err);
    else if (hop->reply.err.code)
        mark_outcome(set, REFERENCES_RESOLVED, "ReplyResolveFailed", &hop->reply.err);
    else
        mark_outcome(set, REFERENCES_RESOLVED, "DeadLetterSinkResolveFailed",
                     &hop->dead_letter.err);

    json_t *physical = obj_ensure(set->object, "status.physicalSubscription");
    destination_write(&hop->subscriber.to, physical, "subscriber");
    destination_write(&hop->reply.to, physical, "reply");
    destination_write(&hop->dead_letter.to, physical, "deadLetterSink");
}

static bool reconcile(struct pass *pass, json_t *subscription, struct err *err)
{
    const struct conditions set = {subscription, dependents, pass->now_ms};
    scoped(err_fini) struct err of_channel = {0};
    json_auto_t *channel = named_channel(pass, subscription, &of_channel);
    json_auto_t *backing =
        pass_get(pass, KIND_IN_MEMORY_CHANNEL, pass->ns, member_topic_name(subscription));
    const json_t *topic = member_belongs(subscription, backing) ? backing : NULL;
    scoped(hop_fini) struct hop hop = {0};
    hop_resolve(pass, subscription, topic, &hop);

    mark_no_identity(&set);
    mark_references(&set, &of_channel, &hop);
    if (channel)
        conditions_propagate(&set, CHANNEL_READY, channel, CONDITION_READY);
    else
        conditions_mark_unknown(&set, CHANNEL_READY, "ChannelReferenceFailed", "%s",
                                of_channel.message);
    return roster_join(pass, &set, ADDED_TO_CHANNEL, topic, &hop, err);
}

const struct controller_type channel_subscription_controller = {
    .name = "subscription",
    .kind = KIND_SUBSCRIPTION,
    .reconcile = reconcile,
    .conditions = true,
    .dependents = dependents,
    .watches = CONTROLLER_WATCHES({KIND_SUBSCRIPTION, .map = roster_on_member}),
};
