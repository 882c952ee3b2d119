/* Sequence and Parallel, which are made of channels and Subscriptions.
 *
 * A pass makes a channel together with its Subscriptions, and a channel has no address before it
 * has read those. So no event enters a channel that leads nowhere, even while steps are added. */
#include <stdio.h>

#include "eventing/control/reconcilers.h"
#include "eventing/plane/totals.h"

#define CHANNELS_READY "ChannelsReady"
#define SUBSCRIPTIONS_READY "SubscriptionsReady"

enum {
    DRAIN_LOOK_MS = 5000
};

static const char *const dependents[] = {CHANNELS_READY, SUBSCRIPTIONS_READY, ADDRESSABLE,
                                         EVENT_POLICIES_READY, NULL};

/* One pass over a flow. */
struct build {
    struct pass *pass;
    json_t *flow;
    json_t *channels, *subscriptions; /* as stored; the first channel takes the flow's events */
    struct err *err;
};

static struct name_text part_name(const struct build *build, const char *infix, size_t index)
{
    char suffix[64];
    snprintf(suffix, sizeof suffix, "%s-%zu", infix, index);
    return child_name(build->pass->name, suffix);
}

static json_t *channel_reference(const char *name)
{
    const struct kind *kind = kind_get(KIND_IN_MEMORY_CHANNEL);
    return json_pack("{s:s, s:s, s:s}", "apiVersion", kind->api_version, "kind", kind->name, "name",
                     name);
}

static json_t *channel_destination(const char *name)
{
    return json_pack("{s:o}", "ref", channel_reference(name));
}

/* Takes `part`, adds it to `parts`, and returns its entry for the flow's status, or NULL. */
static json_t *add_part(json_t *parts, const char *key, json_t *part)
{
    if (!part)
        return NULL;
    json_array_append_new(parts, part);
    json_t *ready = json_deep_copy(condition_get(part, CONDITION_READY))
                        ?: json_pack("{s:s, s:s, s:s}", "type", CONDITION_READY, "status",
                                     "Unknown", "reason", "NoReady");
    return json_pack("{s:o, s:o}", key, reference_to(part), "ready", ready);
}

static json_t *add_channel(struct build *build, const char *name)
{
    if (build->err->code)
        return NULL;
    return add_part(build->channels, "channel",
                    backing_channel_apply(build->pass, build->flow, name, build->err));
}

/* Of the last three, only `subscriber` may not be NULL. */
static json_t *add_subscription(struct build *build, const char *name, const char *channel,
                                const json_t *subscriber, const json_t *reply,
                                const json_t *delivery)
{
    if (build->err->code)
        return NULL;
    json_auto_t *want = obj_new(KIND_SUBSCRIPTION, build->pass->ns, name);
    obj_set(want, "spec.channel", channel_reference(channel));
    obj_set(want, "spec.subscriber", json_deep_copy(subscriber));
    obj_set(want, "spec.reply", json_deep_copy(reply));
    obj_set(want, "spec.delivery", json_deep_copy(delivery));
    return add_part(
        build->subscriptions, "subscription",
        pass_apply_child(build->pass, build->flow, KIND_SUBSCRIPTION, want, NULL, build->err));
}

static void build_sequence(struct build *build)
{
    const json_t *steps = obj_get(build->flow, "spec.steps");
    json_t *channels = json_array(), *subscriptions = json_array();
    obj_each(step, steps) {
        struct name_text name = part_name(build, "-kn-sequence", step_index);
        json_auto_t *subscriber = json_deep_copy(step);
        json_object_del(subscriber, "delivery");
        json_auto_t *reply =
            step_index + 1 < json_array_size(steps)
                ? channel_destination(part_name(build, "-kn-sequence", step_index + 1).text)
                : json_incref(obj_get(build->flow, "spec.reply"));
        json_array_append_new(channels, add_channel(build, name.text));
        json_array_append_new(subscriptions,
                              add_subscription(build, name.text, name.text, subscriber, reply,
                                               obj_get(step, "delivery")));
    }
    obj_set(build->flow, "status.channelStatuses", channels);
    obj_set(build->flow, "status.subscriptionStatuses", subscriptions);
}

static json_t *build_branch(struct build *build, const char *ingress, const json_t *branch,
                            size_t index)
{
    struct name_text name = part_name(build, "-kn-parallel", index);
    json_auto_t *onward = channel_destination(name.text);
    const json_t *filter = obj_get(branch, "filter");
    const json_t *reply = obj_get(branch, "reply") ?: obj_get(build->flow, "spec.reply");
    json_t *status = json_object();
    obj_set(status, "filterChannelStatus", add_channel(build, name.text));
    obj_set(status, "subscriberSubscriptionStatus",
            add_subscription(build, name.text, name.text, obj_get(branch, "subscriber"), reply,
                             obj_get(branch, "delivery")));
    obj_set(status, "filterSubscriptionStatus",
            add_subscription(build, part_name(build, "-kn-parallel-filter", index).text, ingress,
                             filter ?: onward, filter ? onward : NULL, NULL));
    return status;
}

static void build_parallel(struct build *build)
{
    struct name_text ingress = child_name(build->pass->name, "-kn-parallel");
    obj_set(build->flow, "status.ingressChannelStatus", add_channel(build, ingress.text));
    json_t *statuses = json_array();
    obj_each(branch, obj_get(build->flow, "spec.branches"))
        json_array_append_new(statuses, build_branch(build, ingress.text, branch, branch_index));
    obj_set(build->flow, "status.branchStatuses", statuses);
}

/* Names the first part that has failed, or else the first that is not ready. */
static void mark_parts(const struct conditions *set, const char *type, const char *reason,
                       const json_t *parts)
{
    const json_t *worst = NULL;
    obj_each(part, parts)
        if (!obj_ready(part) && (!worst || (obj_failed(part) && !obj_failed(worst))))
            worst = part;
    const char *why = condition_message(worst, CONDITION_READY);
    if (!worst)
        conditions_mark_true(set, type);
    else
        (obj_failed(worst) ? conditions_mark_false : conditions_mark_unknown)(
            set, type, reason, "%s %s is not ready%s%s", obj_str(worst, "kind"), obj_name(worst),
            *why ? ": " : "", why);
}

/* Just after a start nobody knows yet, and then it may. */
static bool may_hold_events(const struct pass *pass, const json_t *subscription,
                            const char *channel)
{
    const struct eventing_control *control = pass->context;
    const struct plane_topic_name topic = {PLANE_CHANNEL, pass->ns, channel};
    struct plane_subscriber_state state;
    if (!plane_read_subscriber(control->plane, topic, obj_uid(subscription), &state))
        return cluster_has(pass->cluster, KIND_IN_MEMORY_CHANNEL, pass->ns, channel);
    const json_t *others = obj_get(totals_find(control->elsewhere, topic), "subscribers");
    totals_add_subscriber(&state, obj_find(others, "name", obj_name(subscription)));
    return state.backlog.waiting || state.backlog.failed;
}

/* Parts that have left the spec stay while any of them has events, since one may lead to another.
 * Only those that would go on taking new events go at once. */
static bool retire_parts(const struct build *build)
{
    struct pass *pass = build->pass;
    json_auto_t *owned = cluster_list_owned(pass->cluster, KIND_SUBSCRIPTION, build->flow);
    bool draining = false;
    obj_each(part, owned) {
        const char *channel = obj_str(part, "spec.channel.name");
        if (!obj_controlled_by(part, build->flow) ||
            obj_find(build->subscriptions, "metadata.name", obj_name(part)))
            continue;
        if (!obj_find(build->channels, "metadata.name", channel))
            draining = draining || may_hold_events(pass, part, channel);
        else if (!cluster_remove(pass->cluster, KIND_SUBSCRIPTION, pass->ns, obj_name(part),
                                 build->err))
            return false;
    }
    if (draining)
        pass_requeue_after(pass, DRAIN_LOOK_MS);
    return draining || (pass_prune_children(pass, build->flow, KIND_SUBSCRIPTION, build->err) &&
                        pass_prune_children(pass, build->flow, KIND_IN_MEMORY_CHANNEL, build->err));
}

static bool reconcile(struct pass *pass, json_t *flow, struct err *err)
{
    const struct conditions set = {flow, dependents, pass->now_ms};
    json_auto_t *channels = json_array(), *subscriptions = json_array();
    struct build build = {pass, flow, channels, subscriptions, err};
    (pass->kind == KIND_SEQUENCE ? build_sequence : build_parallel)(&build);

    mark_no_policies(&set);
    if (err->code) {
        /* Events wait with their producers rather than enter a flow that has a part missing. */
        mark_address(&set, NULL);
        mark_outcome(&set, CHANNELS_READY, "ChannelsNotReady", err);
        return false;
    }
    mark_address(&set, obj_str(json_array_get(channels, 0), "status.address.url"));
    mark_parts(&set, CHANNELS_READY, "ChannelsNotReady", channels);
    mark_parts(&set, SUBSCRIPTIONS_READY, "SubscriptionsNotReady", subscriptions);
    return retire_parts(&build);
}

const struct controller_type sequence_controller = {
    .name = "sequence",
    .kind = KIND_SEQUENCE,
    .reconcile = reconcile,
    .conditions = true,
    .dependents = dependents,
    .owns = CONTROLLER_OWNS(KIND_IN_MEMORY_CHANNEL, KIND_SUBSCRIPTION),
};

const struct controller_type parallel_controller = {
    .name = "parallel",
    .kind = KIND_PARALLEL,
    .reconcile = reconcile,
    .conditions = true,
    .dependents = dependents,
    .owns = CONTROLLER_OWNS(KIND_IN_MEMORY_CHANNEL, KIND_SUBSCRIPTION),
};
