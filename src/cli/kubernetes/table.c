#include "cli/kubernetes/table.h"

#include "api/keys.h"
#include "kube/install/names.h"

const struct part *const kubernetes_parts[] = {
    &binder_part,
    &telemetry_part,

    /* What the gateway is made with, and so outlives it. */
    &peers_part,
    &plane_part,
    &exchange_part,

    &webhook_part,
    &gateway_part,
    &pods_part,
    &topics_part,
    &api_part,

    /* The leader's. */
    &plugins_part,
    &autoscale_part,
    &give_way_part,
    &workload_part,
    &serving_part,
    &sources_part,

    /* Last, so that a replica leads only while all of it runs. */
    &election_part,
};
const size_t kubernetes_part_count = countof(kubernetes_parts);

/* The role that `knap install` prints must allow to list and watch each. */
static const struct {
    enum part_half half;
    struct remote_kind kind;
} mirrored[] = {
    {PART_BOTH, {.kind = KIND_NAMESPACE}},
    {PART_BOTH, {.kind = KIND_CONFIG_MAP, .on_demand = true}},
    {PART_BOTH, {.kind = KIND_SECRET, .on_demand = true}},
    {PART_BOTH, {.kind = KIND_SERVICE_ACCOUNT, .on_demand = true}},
    {PART_BOTH, {.kind = KIND_CORE_SERVICE}},
    {PART_BOTH, {.kind = KIND_ENDPOINTS}},
    {PART_BOTH, {.kind = KIND_DEPLOYMENT}},
    {PART_BOTH, {.kind = KIND_MUTATING_WEBHOOKS, .labels = LABEL_CALLS_WEBHOOK}},
    {PART_BOTH, {.kind = KIND_VALIDATING_WEBHOOKS, .labels = LABEL_CALLS_WEBHOOK}},
    {PART_BOTH, {.kind = KIND_CUSTOM_RESOURCE_DEFINITION, .labels = LABEL_CALLS_WEBHOOK}},

    /* The gateway reads the first two, and the others are sinks. */
    {PART_BOTH, {.kind = KIND_INGRESS}},
    {PART_BOTH, {.kind = KIND_REVISION}},
    {PART_BOTH, {.kind = KIND_SERVICE}},
    {PART_BOTH, {.kind = KIND_ROUTE}},

    {PART_SERVING, {.kind = KIND_POD, .labels = LABEL_REVISION}},
    {PART_SERVING, {.kind = KIND_HORIZONTAL_POD_AUTOSCALER}},
    {PART_SERVING, {.kind = KIND_CONFIGURATION}},
    {PART_SERVING, {.kind = KIND_DOMAIN_MAPPING}},
    {PART_SERVING, {.kind = KIND_POD_AUTOSCALER}},
    {PART_SERVING, {.kind = KIND_METRIC}},
    {PART_SERVING, {.kind = KIND_SERVERLESS_SERVICE}},
    {PART_SERVING, {.kind = KIND_CERTIFICATE}},
    {PART_SERVING, {.kind = KIND_CLUSTER_DOMAIN_CLAIM}},
    {PART_SERVING, {.kind = KIND_IMAGE}},
    {PART_SERVING, {.kind = KIND_KNATIVE_SERVING}},

    {PART_EVENTING, {.kind = KIND_BROKER, .required = true}},
    {PART_EVENTING, {.kind = KIND_TRIGGER, .required = true}},
    {PART_EVENTING, {.kind = KIND_EVENT_TYPE}},
    {PART_EVENTING, {.kind = KIND_CHANNEL}},
    {PART_EVENTING, {.kind = KIND_IN_MEMORY_CHANNEL, .required = true}},
    {PART_EVENTING, {.kind = KIND_SUBSCRIPTION, .required = true}},
    {PART_EVENTING, {.kind = KIND_SEQUENCE}},
    {PART_EVENTING, {.kind = KIND_PARALLEL}},
    {PART_EVENTING, {.kind = KIND_PING_SOURCE}},
    {PART_EVENTING, {.kind = KIND_API_SERVER_SOURCE}},
    {PART_EVENTING, {.kind = KIND_SINK_BINDING}},
    {PART_EVENTING, {.kind = KIND_CONTAINER_SOURCE}},
    {PART_EVENTING, {.kind = KIND_KAFKA_SOURCE}},
    {PART_EVENTING, {.kind = KIND_KAFKA_SINK}},
    {PART_EVENTING, {.kind = KIND_KNATIVE_EVENTING}},
};

bool kubernetes_runs(const struct kubernetes_options *options, enum part_half half)
{
    return half == PART_BOTH || (half == PART_SERVING ? options->serving : options->eventing);
}

size_t kubernetes_kinds(const struct kubernetes_options *options,
                        struct remote_kind kinds[KIND_COUNT])
{
    size_t count = 0;
    for (size_t i = 0; i < countof(mirrored); i++)
        if (kubernetes_runs(options, mirrored[i].half))
            kinds[count++] = mirrored[i].kind;
    return count;
}
