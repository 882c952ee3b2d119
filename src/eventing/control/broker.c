/* Broker and Trigger. A Broker is a topic itself, with no channel or Subscriptions behind it. */
#include "base/alloc.h"
#include "base/text.h"
#include "eventing/control/roster.h"

#define INGRESS_READY "IngressReady"
#define TRIGGER_CHANNEL_READY "TriggerChannelReady"
#define FILTER_READY "FilterReady"

#define BROKER_READY "BrokerReady"
#define SUBSCRIPTION_READY "SubscriptionReady"
#define DEPENDENCY_READY "DependencyReady"
#define SUBSCRIBER_RESOLVED "SubscriberResolved"

static const char *const broker_dependents[] = {
    INGRESS_READY, TRIGGER_CHANNEL_READY,     FILTER_READY,
    ADDRESSABLE,   DEAD_LETTER_SINK_RESOLVED, EVENT_POLICIES_READY,
    NULL};
static const char *const trigger_dependents[] = {BROKER_READY,
                                                 SUBSCRIPTION_READY,
                                                 DEPENDENCY_READY,
                                                 SUBSCRIBER_RESOLVED,
                                                 DEAD_LETTER_SINK_RESOLVED,
                                                 OIDC_IDENTITY_CREATED,
                                                 NULL};

const struct broker_class *class_of_broker(const struct eventing_control *control,
                                           const json_t *broker)
{
    const struct broker_class *class = control->replica.others;
    return class && text_eq(obj_annotation(broker, ANNOTATION_BROKER_CLASS), class->name) ? class
                                                                                          : NULL;
}

static void drop_from_class(struct pass *pass)
{
    const struct eventing_control *control = pass->context;
    const struct broker_class *class = control->replica.others;
    if (class)
        class->drop(class->arg, pass);
}

static void close_topic(struct pass *pass)
{
    roster_close(pass->context, (struct plane_topic_name){PLANE_BROKER, pass->ns, pass->name});
}

static void mark_broker_address(const struct pass *pass, const struct conditions *set,
                                const char *service)
{
    scoped(free_drop) char *url =
        xasprintf("http://%s." EVENTING_NAMESPACE "." CLUSTER_SERVICE_DOMAIN "/%s/%s", service,
                  pass->ns, pass->name);
    mark_address(set, url);
}

static bool reconcile_broker(struct pass *pass, json_t *broker, struct err *err)
{
    const struct conditions set = {broker, broker_dependents, pass->now_ms};
    conditions_mark_true(&set, INGRESS_READY);
    conditions_mark_true(&set, FILTER_READY);
    mark_no_policies(&set);
    resolve_dead_letter_sink(pass, &set);
    const struct broker_class *class = class_of_broker(pass->context, broker);
    if (class) {
        close_topic(pass); /* of an earlier Broker of this name */
        class->put_broker(class->arg, pass, &set, TRIGGER_CHANNEL_READY);
        mark_broker_address(pass, &set, class->service);
        return true;
    }
    drop_from_class(pass);
    struct roster *roster = roster_open(pass, broker);
    if (!roster)
        return true;

    bool ok = roster_flush(roster, err);
    mark_outcome(&set, TRIGGER_CHANNEL_READY, "ChannelFailure", err);
    if (ok)
        mark_broker_address(pass, &set, BROKER_INGRESS);
    mark_log(pass, &set, roster_name(roster));
    return ok;
}

static void broker_gone(struct pass *pass)
{
    close_topic(pass);
    drop_from_class(pass);
}

const struct controller_type broker_controller = {
    .name = "broker",
    .kind = KIND_BROKER,
    .reconcile = reconcile_broker,
    .gone = broker_gone,
    .conditions = true,
    .dependents = broker_dependents,
};

static void mark_dependency(struct pass *pass, const struct conditions *set)
{
    const char *text = obj_annotation(set->object, ANNOTATION_DEPENDENCY);
    scoped(err_fini) struct err err = {0};
    json_auto_t *ref = text ? obj_parse(slice_of(text), &err) : NULL;
    json_auto_t *dependency = ref ? reference_get(pass, ref, &err) : NULL;
    if (dependency)
        mark_like(set, DEPENDENCY_READY, dependency);
    else
        mark_outcome(set, DEPENDENCY_READY, "DependencyDoesNotExist", &err);
}

static bool reconcile_trigger(struct pass *pass, json_t *trigger, struct err *err)
{
    const struct conditions set = {trigger, trigger_dependents, pass->now_ms};
    const char *broker_name = member_topic_name(trigger);
    json_auto_t *broker = pass_get(pass, KIND_BROKER, pass->ns, broker_name);
    scoped(hop_fini) struct hop hop = {0};
    hop_resolve(pass, trigger, broker, &hop);

    mark_no_identity(&set);
    mark_dependency(pass, &set);
    mark_dead_letter_sink(&set, &hop.dead_letter.to, &hop.dead_letter.err);
    destination_write(&hop.subscriber.to, trigger, "status.subscriber");
    mark_outcome(&set, SUBSCRIBER_RESOLVED, "Unable to get the Subscriber's URI",
                 &hop.subscriber.err);
    if (broker)
        mark_like(&set, BROKER_READY, broker);
    else
        conditions_mark_false(&set, BROKER_READY, "BrokerDoesNotExist",
                              "Broker \"%s\" does not exist", broker_name);
    const struct broker_class *class = class_of_broker(pass->context, broker);
    if (class) {
        class->put_trigger(class->arg, pass, &set, SUBSCRIPTION_READY, broker, &hop);
        return true;
    }
    drop_from_class(pass);
    return roster_join(pass, &set, SUBSCRIPTION_READY, broker, &hop, err);
}

const struct controller_type trigger_controller = {
    .name = "trigger",
    .kind = KIND_TRIGGER,
    .reconcile = reconcile_trigger,
    .gone = drop_from_class,
    .conditions = true,
    .dependents = trigger_dependents,
    .watches = CONTROLLER_WATCHES({KIND_TRIGGER, .map = roster_on_member}),
};
