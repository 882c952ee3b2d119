/* Channels and Subscriptions, and the flows that are made of them. */
#include "api/schema_tables.h"

#define DESTINATION(name, text) \
    NULLABLE(name, 0, OBJECT, .fields = destination_fields, .description = (text))
#define DELIVERY(text) \
    NULLABLE("delivery", 0, OBJECT, .fields = delivery_fields, .description = (text))
#define CHANNEL_TEMPLATE                                                      \
    NULLABLE("channelTemplate", 0, OBJECT, .fields = channel_template_fields, \
             .description = "The kind of channel to use. It never changes.")

static const struct field channel_template_fields[] = {
    FIELD("apiVersion", 0, STRING, .description = "messaging.knative.dev/v1."),
    FIELD("kind", 0, STRING, .description = "InMemoryChannel."),
    FIELD("spec", 0, OPAQUE, .description = "The spec of each channel."),
    {0},
};

static const struct field resolved_fields[] = {
    FIELD("subscriberUri", 0, STRING, .description = "The URL of the subscriber."),
    FIELD("subscriberCACerts", 0, STRING, .description = "The authorities to trust for it."),
    FIELD("subscriberAudience", 0, STRING, .description = "The audience of tokens for it."),
    FIELD("replyUri", 0, STRING, .description = "The URL that gets its replies."),
    FIELD("replyCACerts", 0, STRING, .description = "The authorities to trust for that."),
    FIELD("replyAudience", 0, STRING, .description = "The audience of tokens for that."),
    {0},
};

static const struct field subscriber_fields[] = {
    FIELD("name", 0, STRING, .description = "The Subscription's name."),
    FIELD("uid", 0, STRING, .description = "The Subscription's UID."),
    FIELD("generation", 0, INT64, .description = "The Subscription's generation."),
    INLINE(0, resolved_fields),
    DELIVERY("How events are delivered to it."),
    {0},
};

static const struct field subscriber_status_fields[] = {
    FIELD("uid", 0, STRING, .description = "The Subscription's UID."),
    FIELD("observedGeneration", 0, INT64, .description = "Its generation that is in force."),
    FIELD("ready", 0, STRING, .description = "True, False or Unknown."),
    FIELD("message", 0, STRING, .description = "Why it is not ready."),
    {0},
};

static const struct field channelable_spec_fields[] = {
    OBJECTS("subscribers", 0, subscriber_fields, .description = "Written for its Subscriptions."),
    DELIVERY("For the Subscriptions that have none of their own."),
    {0},
};

static const struct field channelable_status_fields[] = {
    INLINE(0, duck_status_fields),
    INLINE(0, address_status_fields),
    INLINE(0, delivery_status_fields),
    OBJECTS("subscribers", 0, subscriber_status_fields,
            .description = "The subscribers that get its events."),
    {0},
};

const struct field in_memory_channel_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, channelable_spec_fields, .description = "Who gets its events, and how."),
    OBJECT("status", 0, channelable_status_fields, .description = "Its readiness and address."),
    {0},
};

static const struct field channel_spec_fields[] = {
    CHANNEL_TEMPLATE,
    INLINE(0, channelable_spec_fields),
    {0},
};

static const struct field channel_status_fields[] = {
    INLINE(0, channelable_status_fields),
    OBJECT("channel", 0, kreference_fields, .description = "The channel behind it."),
    {0},
};

const struct field channel_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, channel_spec_fields, .description = "Its kind, and how it delivers."),
    OBJECT("status", 0, channel_status_fields, .description = "Its readiness and address."),
    {0},
};

static const struct field subscription_spec_fields[] = {
    OBJECT("channel", 0, kreference_fields,
           .description = "A channel of the same namespace. It never changes."),
    DESTINATION("subscriber", "Gets the events."),
    DESTINATION("reply", "Gets the subscriber's replies, which are dropped without it."),
    DELIVERY("Replaces the channel's, of which only the dead-letter sink is inherited."),
    {0},
};

static const struct field physical_subscription_fields[] = {
    INLINE(0, resolved_fields),
    INLINE(0, delivery_status_fields),
    {0},
};

static const struct field subscription_status_fields[] = {
    INLINE(0, duck_status_fields),
    OBJECT("physicalSubscription", 0, physical_subscription_fields,
           .description = "Its destinations as URLs."),
    {0},
};

const struct field subscription_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, subscription_spec_fields, .description = "Which channel's events go where."),
    OBJECT("status", 0, subscription_status_fields,
           .description = "Its readiness and resolved URLs."),
    {0},
};

static const struct field part_channel_fields[] = {
    OBJECT("channel", 0, kreference_fields, .description = "The channel."),
    OBJECT("ready", 0, condition_fields, .description = "Its condition Ready."),
    {0},
};

static const struct field part_subscription_fields[] = {
    OBJECT("subscription", 0, kreference_fields, .description = "The Subscription."),
    OBJECT("ready", 0, condition_fields, .description = "Its condition Ready."),
    {0},
};

static const struct field step_fields[] = {
    INLINE(0, destination_fields),
    DELIVERY("How events are delivered to this step."),
    {0},
};

static const struct field sequence_spec_fields[] = {
    OBJECTS("steps", 0, step_fields, .description = "In the order in which they are called."),
    CHANNEL_TEMPLATE,
    DESTINATION("reply", "Gets the replies of the last step."),
    {0},
};

static const struct field sequence_status_fields[] = {
    INLINE(0, duck_status_fields),
    INLINE(0, address_status_fields),
    OBJECTS("channelStatuses", 0, part_channel_fields,
            .description = "The channel before each step."),
    OBJECTS("subscriptionStatuses", 0, part_subscription_fields,
            .description = "The Subscription of each step."),
    {0},
};

const struct field sequence_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, sequence_spec_fields, .description = "Its steps."),
    OBJECT("status", 0, sequence_status_fields, .description = "Its readiness, address and parts."),
    {0},
};

static const struct field branch_fields[] = {
    DESTINATION("filter", "Its reply goes on to the subscriber. Without it, every event does."),
    OBJECT("subscriber", 0, destination_fields, .description = "Gets what the filter lets pass."),
    DESTINATION("reply", "Gets the subscriber's replies."),
    DELIVERY("How events are delivered to the subscriber."),
    {0},
};

static const struct field parallel_spec_fields[] = {
    OBJECTS("branches", 0, branch_fields, .description = "Each gets every event."),
    CHANNEL_TEMPLATE,
    DESTINATION("reply", "For the branches that have none of their own."),
    {0},
};

static const struct field branch_status_fields[] = {
    OBJECT("filterSubscriptionStatus", 0, part_subscription_fields,
           .description = "The Subscription of the filter."),
    OBJECT("filterChannelStatus", 0, part_channel_fields,
           .description = "The channel between filter and subscriber."),
    OBJECT("subscriberSubscriptionStatus", 0, part_subscription_fields,
           .description = "The Subscription of the subscriber."),
    {0},
};

static const struct field parallel_status_fields[] = {
    INLINE(0, duck_status_fields),
    INLINE(0, address_status_fields),
    OBJECT("ingressChannelStatus", 0, part_channel_fields,
           .description = "The channel that takes its events."),
    OBJECTS("branchStatuses", 0, branch_status_fields, .description = "The parts of each branch."),
    {0},
};

const struct field parallel_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, parallel_spec_fields, .description = "Its branches."),
    OBJECT("status", 0, parallel_status_fields, .description = "Its readiness, address and parts."),
    {0},
};
