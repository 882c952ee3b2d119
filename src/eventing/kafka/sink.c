/* KafkaSink: runs a producer, and gives it an address. */
#include "api/eventing_keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "eventing/control/destination.h"
#include "eventing/kafka/fleet.h"
#include "eventing/kafka/roles.h"
#include "eventing/kafka/settings.h"

#define CONDITION_ADDRESSABLE "Addressable"
#define CONDITION_DATA_PLANE "DataPlaneAvailable"
#define CONDITION_TOPIC "TopicReady"
#define CONDITION_CONFIG_MAP "ConfigMapUpdated"
#define CONDITION_CONFIG "ConfigParsed"
#define CONDITION_PROBE "ProbeSucceeded"
#define CONDITION_POLICIES "EventPoliciesReady"

static struct kafka_client *run(struct pass *pass, const struct conditions *set, struct err *err)
{
    const json_t *sink = set->object;
    json_auto_t *settings = kafka_sink_settings(pass, sink, err);
    if (!settings) {
        fleet_dismiss(pass->context, pass);
        conditions_mark_false(set, CONDITION_CONFIG, "InvalidCredentials", "%s", err->message);
        conditions_mark_unknown(set, CONDITION_TOPIC, "InvalidCredentials", "%s", err->message);
        return NULL;
    }
    conditions_mark_true(set, CONDITION_CONFIG);
    obj_set(settings, "structured",
            json_boolean(text_eq(obj_str(sink, "spec.contentMode"), "structured")));
    obj_set(settings, "partitions", json_integer(obj_int(sink, "spec.numPartitions", 0)));
    obj_set(settings, "replicas", json_integer(obj_int(sink, "spec.replicationFactor", 0)));
    struct kafka_state state;
    struct kafka_client *client = fleet_run(pass->context, pass, &producer_role, settings, &state);
    conditions_mark(set, CONDITION_TOPIC, state.status, state.reason, state.message);
    return client;
}

static const char *const dependents[] = {
    CONDITION_ADDRESSABLE, CONDITION_DATA_PLANE, CONDITION_TOPIC,    CONDITION_CONFIG_MAP,
    CONDITION_CONFIG,      CONDITION_PROBE,      CONDITION_POLICIES, NULL,
};

static bool reconcile(struct pass *pass, json_t *sink, struct err *err)
{
    const struct fleet *fleet = pass->context;
    const struct conditions set = {sink, dependents, pass->now_ms};
    struct kafka_client *client = run(pass, &set, err);
    plane_put_sink(fleet->plane, KAFKA_SINK_INGRESS, pass->ns, pass->name, producer_sink(client));
    scoped(free_drop) char *url =
        xasprintf("http://" KAFKA_SINK_INGRESS_HOST "/%s/%s", pass->ns, pass->name);
    address_write(sink, url);

    /* Upstream's steps between its controller and its data plane are that one call here. */
    conditions_mark_true(&set, CONDITION_ADDRESSABLE);
    conditions_mark_true(&set, CONDITION_DATA_PLANE);
    conditions_mark_true(&set, CONDITION_CONFIG_MAP);
    conditions_mark_true(&set, CONDITION_PROBE);
    conditions_mark(&set, CONDITION_POLICIES, CONDITION_TRUE, "OIDCDisabled", NULL);
    return true;
}

static void gone(struct pass *pass)
{
    const struct fleet *fleet = pass->context;
    plane_remove_sink(fleet->plane, KAFKA_SINK_INGRESS, pass->ns, pass->name);
    fleet_dismiss(pass->context, pass);
}

const struct controller_type kafka_sink_controller = {
    .name = "kafka-sink-controller",
    .kind = KIND_KAFKA_SINK,
    .reconcile = reconcile,
    .gone = gone,
    .conditions = true,
    .dependents = dependents,
};
