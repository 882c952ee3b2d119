/* Channel, InMemoryChannel, Subscription, Sequence and Parallel. */
#include "api/admission.h"
#include "api/eventing_keys.h"

enum {
    /* Each becomes a channel with a log of its own. */
    FLOW_PARTS_MAX = 256
};

static void default_channel_template(struct admission *a)
{
    const json_t *template =
        obj_get(a->old, "spec.channelTemplate")
            ?: config_channel_template(&a->config->eventing, obj_namespace(a->object));
    if (!obj_get(a->object, "spec.channelTemplate"))
        obj_set(a->object, "spec.channelTemplate",
                json_pack("{s:s, s:s, s:o*}", "apiVersion",
                          obj_str(template, "apiVersion") ?: "messaging.knative.dev/v1", "kind",
                          obj_str(template, "kind") ?: "InMemoryChannel", "spec",
                          json_object_size(obj_get(template, "spec"))
                              ? json_deep_copy(obj_get(template, "spec"))
                              : NULL));
}

static void check_channel_template(struct admission *a)
{
    struct spot template = spot_at(&a->root, "spec.channelTemplate");
    check_present(&template, "apiVersion");
    if (check_present(&template, "kind") &&
        !text_eq(obj_str(template.json, "kind"), "InMemoryChannel"))
        caution(a,
                "the channel kind %s has no effect: knap keeps the events of every channel in its "
                "own log",
                obj_str(template.json, "kind"));
    check_delivery(&template, "spec.delivery");
    check_immutable(a, "spec.channelTemplate");
}

static void default_channelable(struct admission *a)
{
    if (!obj_annotation(a->object, ANNOTATION_SUBSCRIBABLE))
        obj_set_annotation(a->object, ANNOTATION_SUBSCRIBABLE, "v1");
    default_delivery(a, obj_get(a->object, "spec.delivery"));
    default_authors(a);
}

void channel_defaults(struct admission *a)
{
    default_channel_template(a);
    default_channelable(a);
}

void channel_validate(struct admission *a)
{
    check_channel_template(a);
    check_delivery(&a->root, "spec.delivery");
    check_backlog_settings(a, true);
    check_immutable(a, "spec.delivery");
    if (obj_get(a->object, "spec.subscribers"))
        refuse(&a->root, "spec.subscribers", "must not be set: create a Subscription");
}

void in_memory_channel_defaults(struct admission *a)
{
    if (a->request->user && !obj_get(a->object, "spec.subscribers") &&
        obj_get(a->old, "spec.subscribers"))
        obj_set(a->object, "spec.subscribers", json_deep_copy(obj_get(a->old, "spec.subscribers")));
    default_channelable(a);
}

void in_memory_channel_validate(struct admission *a)
{
    check_delivery(&a->root, "spec.delivery");
    check_backlog_settings(a, true);
    if (!a->request->user || !obj_get(a->object, "spec.subscribers"))
        return;
    if (!a->old)
        caution(a, "spec.subscribers has no effect: it will list the channel's Subscriptions");
    else if (admission_changes(a, "spec.subscribers"))
        refuse(&a->root, "spec.subscribers", "lists the channel's Subscriptions: change those");
}

/* Go's clients write an absent Destination as {}. */
static void default_optional(struct admission *a, json_t *holder, const char *field)
{
    if (obj_get(holder, field) && schema_is_zero(obj_get(holder, field)))
        obj_set(holder, field, NULL);
    default_destination(a, obj_get(holder, field));
}

/* Of a Subscription or a branch. */
static void default_hop(struct admission *a, json_t *hop)
{
    default_optional(a, hop, "subscriber");
    default_optional(a, hop, "reply");
    default_delivery(a, obj_get(hop, "delivery"));
}

static void check_hop(const struct spot *hop)
{
    check_present(hop, "subscriber");
    check_destination(hop, "subscriber");
    check_destination(hop, "reply");
    check_delivery(hop, "delivery");
}

void subscription_defaults(struct admission *a)
{
    default_hop(a, obj_get(a->object, "spec"));
    default_authors(a);
}

void subscription_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    const char *ns = obj_str(spec.json, "channel.namespace");
    check_present(&spec, "channel");
    check_kreference(&spec, "channel");
    if (ns && !text_eq(ns, obj_namespace(a->object)))
        refuse(&spec, "channel.namespace", "must be the Subscription's own namespace");
    check_immutable(a, "spec.channel");
    check_hop(&spec);
    check_backlog_settings(a, false);
}

static void default_flow(struct admission *a)
{
    default_channel_template(a);
    default_optional(a, a->object, "spec.reply");
    default_authors(a);
}

static void check_flow(struct admission *a, const char *parts)
{
    if (check_present(&a->root, parts) &&
        json_array_size(obj_get(a->object, parts)) > FLOW_PARTS_MAX)
        refuse(&a->root, parts, "must have at most %d items", FLOW_PARTS_MAX);
    check_channel_template(a);
    check_destination(&a->root, "spec.reply");
    check_backlog_settings(a, true);
}

void sequence_defaults(struct admission *a)
{
    obj_each(step, obj_get(a->object, "spec.steps")) {
        default_destination(a, step);
        default_delivery(a, obj_get(step, "delivery"));
    }
    default_flow(a);
}

void sequence_validate(struct admission *a)
{
    check_flow(a, "spec.steps");
    spot_each(step, &a->root, "spec.steps") {
        check_destination(&step, NULL);
        check_delivery(&step, "delivery");
    }
}

void parallel_defaults(struct admission *a)
{
    obj_each(branch, obj_get(a->object, "spec.branches")) {
        default_optional(a, branch, "filter");
        default_hop(a, branch);
    }
    default_flow(a);
}

void parallel_validate(struct admission *a)
{
    check_flow(a, "spec.branches");
    spot_each(branch, &a->root, "spec.branches") {
        check_destination(&branch, "filter");
        check_hop(&branch);
    }
}
