/* KafkaSource: runs a consumer, and at the end deletes its group. */
#include "eventing/source/source.h"

#include "api/object.h"
#include "api/source_keys.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "eventing/kafka/fleet.h"
#include "eventing/kafka/record.h"
#include "eventing/kafka/roles.h"
#include "eventing/kafka/settings.h"

#define CONDITION_GROUP "ConsumerGroup"
#define CONDITION_DELIVERING "Delivering" /* has no bearing on Ready */

enum {
    /* A Kafka that is away must not hold up a deletion for longer. */
    ERASE_MS = 15 * 1000
};

static void declare_events(json_t *source, const json_t *settings)
{
    obj_each(topic, obj_get(settings, "topics")) {
        scoped(free_drop) char *event_source =
            kafka_record_source(obj_namespace(source), obj_name(source), json_string_value(topic));
        source_declare_event(source, "dev.knative.kafka.event", event_source);
    }
}

static void mark_state(const struct conditions *set, const struct kafka_state *state)
{
    json_t *source = set->object;
    bool joined = state->status == CONDITION_TRUE;
    conditions_mark(set, CONDITION_GROUP, state->status, state->reason,
                    joined ? NULL : state->message);
    if (joined) {
        obj_set_str(source, "status.claims", *state->message ? state->message : NULL);
        obj_set(source, "status.consumers", json_integer(obj_int(source, "spec.consumers", 1)));
    }
    if (*state->trouble)
        conditions_mark_false(set, CONDITION_DELIVERING, "PartitionHeld", "%s. " CONSUMER_WAY_OUT,
                              state->trouble);
    else
        condition_remove(source, CONDITION_DELIVERING);
}

static void gone(struct pass *pass)
{
    fleet_dismiss(pass->context, pass);
}

static const char *const dependents[] = {CONDITION_GROUP, CONDITION_SINK_PROVIDED, NULL};

/* Without a sink it still joins, so that a new group's offsets date from the source's creation. */
static bool reconcile(struct pass *pass, json_t *source, struct err *err)
{
    if (pass_muted(pass)) {
        gone(pass);
        return true;
    }
    const struct conditions set = {source, dependents, pass->now_ms};
    obj_set(source, "status.ceAttributes", NULL);
    obj_set(source, "status.claims", NULL);
    obj_set(source, "status.consumers", NULL);
    source_resolve_sink(pass, &set);

    json_auto_t *settings = kafka_source_settings(pass, source, err);
    declare_events(source, settings);
    if (!settings || obj_int(source, "spec.consumers", 1) == 0) {
        fleet_dismiss(pass->context, pass);
        condition_remove(source, CONDITION_DELIVERING);
        if (settings)
            conditions_mark(&set, CONDITION_GROUP, CONDITION_TRUE, "ScaledToZero", NULL);
        else
            conditions_mark_false(&set, CONDITION_GROUP, "InvalidCredentials", "%s", err->message);
        return true;
    }
    kafka_settings_put(settings, "group.id", obj_str(source, "spec.consumerGroup"));
    obj_set(settings, "latest",
            json_boolean(text_eq(obj_str(source, "spec.initialOffset"), "latest")));
    struct kafka_state state;
    struct kafka_client *client = fleet_run(pass->context, pass, &consumer_role, settings, &state);
    if (client)
        consumer_update(client, source);
    mark_state(&set, &state);
    return true;
}

/* Kafka keeps a group that has members, but another source may be scaled to zero or restarting. */
static bool shares_group(const struct pass *pass, const json_t *source)
{
    json_auto_t *all = cluster_list(pass->cluster, &(struct cluster_query){.kind = pass->kind});
    obj_each(other, all)
        if (!obj_deleting(other) &&
            text_eq(obj_str(other, "spec.consumerGroup"), obj_str(source, "spec.consumerGroup")))
            return true;
    return false;
}

static bool finalize(struct pass *pass, json_t *source, struct err *err)
{
    if (pass_muted(pass))
        gone(pass);
    if (pass_muted(pass) || shares_group(pass, source))
        return true;
    const char *group = obj_str(source, "spec.consumerGroup");
    json_auto_t *settings = kafka_source_settings(pass, source, err);
    struct kafka_state state = {0};
    if (settings) {
        obj_set(settings, "topics", NULL);
        obj_set_str(settings, "group", group);
        fleet_run(pass->context, pass, &eraser_role, settings, &state);

        int64_t deleted_ms = 0;
        time_parse(obj_str(source, "metadata.deletionTimestamp"), &deleted_ms);
        if (state.status == CONDITION_UNKNOWN && pass->now_ms < deleted_ms + ERASE_MS) {
            pass_requeue_after(pass, deleted_ms + ERASE_MS - pass->now_ms);
            return true;
        }
    }
    const char *failure = settings ? state.message : err->message;
    if (*failure)
        pass_event(pass, source, "Warning", "GroupNotDeleted",
                   "consumer group \"%s\" stays in Kafka: %s", group, failure);
    return true;
}

const struct controller_type kafka_source_controller = {
    .name = "kafka-source-controller",
    .kind = KIND_KAFKA_SOURCE,
    .reconcile = reconcile,
    .finalizer = "kafkasources.sources.knative.dev",
    .finalize = finalize,
    .gone = gone,
    .conditions = true,
    .dependents = dependents,
};
