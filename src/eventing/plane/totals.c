#include "eventing/plane/totals.h"

#include <stdio.h>

#include "base/json.h"
#include "base/text.h"

static enum plane_pressure pressure_of(const json_t *entry)
{
    const char *text = obj_str(entry, "pressure");
    return text_eq(text, "Full")      ? PLANE_FULL
           : text_eq(text, "Filling") ? PLANE_FILLING
                                      : PLANE_ROOMY;
}

struct plane_topic_name totals_name(const json_t *topic)
{
    return (struct plane_topic_name){
        text_eq(obj_str(topic, "kind"), "Broker") ? PLANE_BROKER : PLANE_CHANNEL,
        obj_str(topic, "namespace") ?: "", obj_str(topic, "name") ?: ""};
}

static bool has_name(const json_t *topic, struct plane_topic_name name)
{
    struct plane_topic_name own = totals_name(topic);
    return own.kind == name.kind && text_eq(own.name, name.name) && text_eq(own.ns, name.ns);
}

json_t *totals_find(const json_t *report, struct plane_topic_name name)
{
    obj_each(topic, report)
        if (has_name(topic, name))
            return topic;
    return NULL;
}

static void add_entry(json_t *sum, const json_t *entry)
{
    obj_each_key(key, entry)
        if (json_is_integer(json_object_get(entry, key)))
            obj_set(sum, key, json_integer(obj_int(sum, key, 0) + obj_int(entry, key, 0)));
    if (pressure_of(entry) > pressure_of(sum))
        obj_set_str(sum, "pressure", obj_str(entry, "pressure"));
    if (!obj_get(sum, "problem"))
        obj_set_str(sum, "problem", obj_str(entry, "problem"));
}

/* Replicas nearly always list the same, so each is looked for in its own place first. */
static void add_subscribers(json_t *sum, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *subscriber = json_array_get(list, i);
        const char *name = obj_str(subscriber, "name");
        json_t *same = json_array_get(sum, i);
        if (!text_eq(obj_str(same, "name"), name))
            same = obj_find(sum, "name", name);
        if (same)
            add_entry(same, subscriber);
        else
            json_array_append_new(sum, json_deep_copy(subscriber));
    }
}

void totals_add(json_t *sum, const json_t *report)
{
    for (size_t i = 0; i < json_array_size(report); i++) {
        const json_t *topic = json_array_get(report, i);
        json_t *same = json_array_get(sum, i);
        if (!same || !has_name(same, totals_name(topic)))
            same = totals_find(sum, totals_name(topic));
        if (!same) {
            json_array_append_new(sum, json_deep_copy(topic));
            continue;
        }
        add_entry(same, topic);
        add_subscribers(obj_get(same, "subscribers"), obj_get(topic, "subscribers"));
    }
}

void totals_add_topic(struct plane_topic_state *state, const json_t *topic)
{
    state->pressure = MAX(state->pressure, pressure_of(topic));
    if (!*state->problem)
        snprintf(state->problem, sizeof state->problem, "%s", obj_str(topic, "problem") ?: "");
}

void totals_add_subscriber(struct plane_subscriber_state *state, const json_t *subscriber)
{
    state->backlog.waiting += obj_int(subscriber, "backlog", 0);
    state->backlog.failed += obj_int(subscriber, "failed", 0);
    state->backlog.dropped += obj_int(subscriber, "dropped", 0);
    state->pressure = MAX(state->pressure, pressure_of(subscriber));
    if (!*state->problem)
        snprintf(state->problem, sizeof state->problem, "%s", obj_str(subscriber, "problem") ?: "");
}
