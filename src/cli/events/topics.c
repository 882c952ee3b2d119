#include "cli/events/topics.h"

#include "base/encode.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/exit.h"
#include "cli/wiring/events_api.h"
#include "eventing/plane/totals.h"

static bool is_broker(const json_t *topic)
{
    return text_eq(obj_str(topic, "kind"), "Broker");
}

const char *topics_subscriber(const struct events *events)
{
    return events->trigger ?: events->subscription;
}

static struct buf namespace_path(const struct events *events)
{
    struct buf path = {0};
    buf_add_text(&path, EVENTS_API_PATH "/namespaces/");
    percent_encode(&path, slice_of(events->client.ns));
    return path;
}

struct buf topic_path(const struct events *events, const json_t *topic, const char *ending)
{
    struct buf path = namespace_path(events);
    buf_add_text(&path, is_broker(topic) ? "/brokers/" : "/channels/");
    percent_encode(&path, slice_of(obj_str(topic, "name")));
    buf_add_text(&path, ending);
    return path;
}

json_t *topic_label(const json_t *topic)
{
    return json_sprintf("%s/%s", is_broker(topic) ? "broker" : "channel",
                        obj_str(topic, "name") ?: "");
}

json_t *topic_subscriber_label(const json_t *topic, const char *name)
{
    return json_sprintf("%s/%s", is_broker(topic) ? "trigger" : "subscription", name ?: "");
}

static bool fits(const struct events *events, const json_t *topic)
{
    const char *name = events->broker ?: events->channel, *subscriber = topics_subscriber(events);
    if (is_broker(topic) ? events->channel || events->subscription
                         : events->broker || events->trigger)
        return false;
    return (!name || text_eq(obj_str(topic, "name"), name)) &&
           (!subscriber || obj_find(obj_get(topic, "subscribers"), "name", subscriber));
}

static void fail_none(const struct events *events, struct err *err)
{
    const char *kind = events->trigger        ? "trigger"
                       : events->subscription ? "subscription"
                       : events->broker       ? "broker"
                                              : "channel";
    const char *name = topics_subscriber(events) ?: events->broker ?: events->channel;
    if (name)
        err_set(err, ERR_NOT_FOUND,
                "%s/%s does not take events in namespace %s; `knap get %ss` lists those that exist",
                kind, name, events->client.ns, kind);
    else
        err_set(err, ERR_NOT_FOUND, "namespace %s has no Broker and no channel", events->client.ns);
}

static json_t *list_topics(struct events *events, struct err *err)
{
    scoped(buf_fini) struct buf path = namespace_path(events);
    json_auto_t *sum = json_array();
    for (size_t i = 0; i < events->replicas.count; i++) {
        json_auto_t *list =
            replicas_call(&events->replicas, i, (struct client_request){.path = path.data}, err);
        if (!list) {
            if (err->code == ERR_NOT_FOUND)
                err_set(err, ERR_UNSUPPORTED, "%s does not serve knap's event log",
                        events->client.config.server);
            return NULL;
        }
        totals_add(sum, obj_get(list, "items"));
    }
    return take(sum);
}

json_t *topics_describe(struct events *events, struct err *err)
{
    json_auto_t *all = list_topics(events, err);
    if (!all)
        return NULL;
    json_auto_t *found = json_array();
    obj_each(topic, all)
        if (fits(events, topic))
            json_array_append(found, topic);
    if (json_array_size(found))
        return take(found);
    fail_none(events, err);
    return NULL;
}

json_t *topics_find(struct events *events, struct err *err)
{
    const char *name = events->broker ?: events->channel;
    if (!name)
        return topics_describe(events, err);
    return json_pack("[{s:s, s:o}]", "kind", events->broker ? "Broker" : "Channel", "name",
                     obj_text(name));
}

json_t *topics_find_one(struct events *events, struct err *err)
{
    json_auto_t *found = topics_find(events, err);
    scoped(buf_fini) struct buf choices = {0};
    obj_each(topic, found) {
        const char *name = obj_str(topic, "name") ?: "";
        if (json_array_size(found) == 1 || (is_broker(topic) && text_eq(name, "default")))
            return json_incref(topic);
        buf_printf(&choices, "\n  --%s %s", is_broker(topic) ? "broker" : "channel", name);
    }
    if (found)
        exit_usage(err, "namespace %s has no Broker \"default\"; give one of:%s", events->client.ns,
                   choices.data);
    return NULL;
}
