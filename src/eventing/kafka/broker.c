#include "eventing/kafka/broker.h"

#include <stdio.h>

#include "api/backlog.h"
#include "api/eventing_keys.h"
#include "api/object.h"
#include "api/source_keys.h"
#include "base/alloc.h"
#include "base/text.h"
#include "eventing/kafka/fleet.h"
#include "eventing/kafka/roles.h"
#include "eventing/kafka/settings.h"

#define SERVICE "kafka-broker-ingress"
#define ANNOTATION_ORDER "kafka.eventing.knative.dev/delivery.order"
#define STATUS_GROUP "group.id" /* among the status annotations, as upstream has it */
#define CONDITION_DELIVERING "Delivering"

struct kafka_class {
    struct broker_class class;
    struct plane *plane;
    struct fleet brokers, triggers;
    bool leaving;
};

/* NULL settings end the client. */
static struct kafka_client *run(struct fleet *fleet, struct pass *pass,
                                const struct kafka_role *role, const json_t *settings,
                                const struct err *err, struct kafka_state *state)
{
    if (settings)
        return fleet_run(fleet, pass, role, settings, state);
    fleet_dismiss(fleet, pass);
    *state = (struct kafka_state){.status = CONDITION_FALSE, .reason = "InvalidConfig"};
    snprintf(state->message, sizeof state->message, "%s", err->message);
    return NULL;
}

static void mark_state(const struct conditions *set, const char *type,
                       const struct kafka_state *state)
{
    conditions_mark(set, type, state->status, state->reason,
                    state->status == CONDITION_TRUE ? NULL : state->message);
}

static void put_broker(void *arg, struct pass *pass, const struct conditions *set, const char *type)
{
    struct kafka_class *kafka = arg;
    scoped(err_fini) struct err err = {0};
    json_auto_t *settings = kafka_broker_settings(pass, set->object, &err);
    struct kafka_state state;
    struct plane_sink sink =
        producer_sink(run(&kafka->brokers, pass, &producer_role, settings, &err, &state));
    sink.broker = true;
    plane_put_sink(kafka->plane, SERVICE, pass->ns, pass->name, sink);
    mark_state(set, type, &state);
}

/* A group that upstream has made is kept, with its offsets. A new one has the UID in its name, so
 * that a later Trigger of this name does not inherit a backlog. */
static const char *choose_group(json_t *trigger)
{
    json_t *notes = obj_ensure(trigger, "status.annotations");
    if (!json_is_string(json_object_get(notes, STATUS_GROUP)))
        json_object_set_new(notes, STATUS_GROUP,
                            json_sprintf("knative-trigger-%s-%s-%s", obj_namespace(trigger),
                                         obj_name(trigger), obj_uid(trigger)));
    return json_string_value(json_object_get(notes, STATUS_GROUP));
}

static bool is_ordered(const json_t *trigger, const json_t *broker)
{
    struct subscriber_settings settings = {0};
    subscriber_settings_read(obj_annotations(broker), &settings, NULL);
    subscriber_settings_read(obj_annotations(trigger), &settings, NULL);
    const char *order = obj_annotation(trigger, ANNOTATION_ORDER);
    return order ? slice_eq_nocase(slice_of(order), SLICE("ordered")) : settings.ordered;
}

/* The Trigger in the shape of a KafkaSource, which is what a consumer reads. */
static json_t *as_source(const json_t *trigger, const json_t *broker, const struct hop *hop)
{
    json_t *source =
        json_pack("{s:O*, s:O*, s:O*, s:s}", "filter", obj_get(trigger, "spec.filter"), "filters",
                  obj_get(trigger, "spec.filters"), "delivery", hop->delivery, "ordering",
                  is_ordered(trigger, broker) ? "ordered" : "unordered");
    source = json_pack("{s:o}", "spec", source);
    obj_set_annotation(source, ANNOTATION_ON_FAILURE,
                       obj_annotation(trigger, ANNOTATION_ON_FAILURE));
    if (!hop_is_resolved(hop))
        return source;
    destination_write(&hop->subscriber.to, source, "status.sink");
    destination_write(&hop->dead_letter.to, source, "status.deadLetterSink");
    obj_set(source, "status.replyUri",
            json_sprintf("http://" SERVICE "." EVENTING_NAMESPACE ".svc/%s/%s",
                         obj_namespace(broker), obj_name(broker)));
    return source;
}

static void put_trigger(void *arg, struct pass *pass, const struct conditions *set,
                        const char *type, const json_t *broker, const struct hop *hop)
{
    struct kafka_class *kafka = arg;
    json_t *trigger = set->object;
    if (kafka->leaving)
        return;
    scoped(err_fini) struct err err = {0};
    json_auto_t *settings = kafka_broker_settings(pass, broker, &err);
    if (settings) {
        kafka_settings_put(settings, "group.id", choose_group(trigger));
        obj_set(settings, "latest", json_true());
    }
    struct kafka_state state;
    struct kafka_client *client =
        run(&kafka->triggers, pass, &consumer_role, settings, &err, &state);
    if (client) {
        json_auto_t *source = as_source(trigger, broker, hop);
        consumer_update(client, source);
    }
    mark_state(set, type, &state);
    if (*state.trouble)
        conditions_mark_false(set, CONDITION_DELIVERING, "PartitionHeld", "%s. " CONSUMER_WAY_OUT,
                              state.trouble);
    else
        condition_remove(trigger, CONDITION_DELIVERING);
}

static bool has_tried(void *arg, const json_t *broker)
{
    struct kafka_class *kafka = arg;
    scoped(free_drop) char *key = xasprintf("%s/%s", obj_namespace(broker), obj_name(broker));
    struct kafka_client *client = map_get(&kafka->brokers.clients, key);
    return client && kafka_client_state(client).status != CONDITION_UNKNOWN;
}

static void drop(void *arg, struct pass *pass)
{
    struct kafka_class *kafka = arg;
    if (pass->kind == KIND_BROKER)
        plane_remove_sink(kafka->plane, SERVICE, pass->ns, pass->name);
    fleet_dismiss(pass->kind == KIND_BROKER ? &kafka->brokers : &kafka->triggers, pass);
}

struct broker_class *kafka_class_new(struct plane *plane)
{
    struct kafka_class *kafka = xmalloc(sizeof *kafka);
    *kafka = (struct kafka_class){
        .class = {BROKER_CLASS_KAFKA, SERVICE, put_broker, put_trigger, has_tried, drop, kafka},
        .plane = plane,
        .brokers.plane = plane,
        .triggers.plane = plane,
    };
    return &kafka->class;
}

void kafka_class_leave(struct broker_class *class)
{
    struct kafka_class *kafka = class->arg;
    kafka->leaving = true;
    fleet_stop(&kafka->triggers);
}

void kafka_class_free(struct broker_class *class)
{
    if (!class)
        return;
    struct kafka_class *kafka = class->arg;
    fleet_stop(&kafka->triggers);
    fleet_stop(&kafka->brokers);
    fleet_fini(&kafka->triggers);
    fleet_fini(&kafka->brokers);
    free(kafka);
}
