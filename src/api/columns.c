#include "api/columns.h"

#include <inttypes.h>

#include "api/keys.h"
#include "api/object.h"
#include "base/text.h"

static json_t *or_none(const char *text)
{
    return obj_text(text_empty(text) ? "<none>" : text);
}

static void start_item(struct buf *list)
{
    if (list->len)
        buf_add_char(list, ',');
}

/* The strings at `path` in each item. */
static json_t *joined(const json_t *items, const char *path)
{
    scoped(buf_fini) struct buf list = {0};
    obj_each(item, items) {
        start_item(&list);
        buf_add_slice(&list, slice_of(obj_str(item, path)));
    }
    return or_none(list.data);
}

static json_t *pairs(const json_t *map)
{
    scoped(buf_fini) struct buf list = {0};
    obj_each_key(key, map) {
        start_item(&list);
        buf_printf(&list, "%s=%s", key, json_string_value(json_object_get(map, key)) ?: "");
    }
    return or_none(list.data);
}

const struct column age_columns[] = {AGE, {0}};

const struct column namespace_columns[] = {TEXT("Status", "status.phase"), AGE, {0}};

CELL(node_status)
{
    return json_sprintf("%s%s", condition_is_true(object, CONDITION_READY) ? "Ready" : "NotReady",
                        obj_bool(object, "spec.unschedulable", false) ? ",SchedulingDisabled" : "");
}

CELL(node_roles)
{
    static const char prefix[] = "node-role.kubernetes.io/";
    scoped(buf_fini) struct buf list = {0};
    obj_each_key(key, obj_labels(object)) {
        if (text_has_prefix(key, prefix)) {
            start_item(&list);
            buf_add_text(&list, key + strlen(prefix));
        }
    }
    return or_none(list.data);
}

CELL(node_ip)
{
    return or_none(
        obj_str(obj_find(obj_get(object, "status.addresses"), "type", "InternalIP"), "address"));
}

const struct column node_columns[] = {
    COMPUTED("Status", node_status),
    COMPUTED("Roles", node_roles),
    AGE,
    TEXT("Version", "status.nodeInfo.kubeletVersion"),
    COMPUTED("Internal-IP", node_ip, .wide = true),
    TEXT("OS-Image", "status.nodeInfo.osImage", .wide = true),
    TEXT("Kernel-Version", "status.nodeInfo.kernelVersion", .wide = true),
    TEXT("Container-Runtime", "status.nodeInfo.containerRuntimeVersion", .wide = true),
    {0},
};

CELL(pod_ready)
{
    size_t ready = 0;
    obj_each(status, obj_get(object, "status.containerStatuses"))
        ready += obj_bool(status, "ready", false);
    return json_sprintf("%zu/%zu", ready, json_array_size(obj_get(object, "spec.containers")));
}

/* Why a container is not running, or NULL. */
static const char *container_trouble(const json_t *status)
{
    if (obj_get(status, "state.terminated"))
        return obj_str(status, "state.terminated.reason") ?: "Error";
    return obj_str(status, "state.waiting.reason");
}

CELL(pod_status)
{
    if (obj_deleting(object))
        return json_string("Terminating");
    const json_t *inits = obj_get(object, "status.initContainerStatuses");
    obj_each(status, inits) {
        const char *trouble = container_trouble(status);
        if (obj_int(status, "state.terminated.exitCode", -1) == 0 ||
            condition_is_true(object, "Initialized"))
            continue;
        if (trouble && !text_eq(trouble, "PodInitializing"))
            return json_sprintf("Init:%s", trouble);
        return json_sprintf("Init:%zu/%zu", status_index, json_array_size(inits));
    }
    obj_each(status, obj_get(object, "status.containerStatuses"))
        if (container_trouble(status))
            return json_string(container_trouble(status));
    return json_string(obj_str(object, "status.reason") ?: obj_str(object, "status.phase") ?: "Pending");
}

CELL(pod_restarts)
{
    int64_t count = 0;
    const char *last = "";
    obj_each(status, obj_get(object, "status.containerStatuses")) {
        const char *ended = obj_str(status, "lastState.terminated.finishedAt") ?: "";
        count += obj_int(status, "restartCount", 0);
        last = strcmp(ended, last) > 0 ? ended : last;
    }
    if (count == 0 || !*last)
        return json_sprintf("%" PRId64, count);
    json_auto_t *age = table_age(last, now_ms);
    return json_sprintf("%" PRId64 " (%s ago)", count, json_string_value(age));
}

CELL(pod_ip)
{
    return or_none(obj_str(object, "status.podIP"));
}

CELL(pod_node)
{
    return or_none(obj_str(object, "spec.nodeName"));
}

CELL(pod_nominated_node)
{
    return or_none(obj_str(object, "status.nominatedNodeName"));
}

CELL(pod_readiness_gates)
{
    const json_t *gates = obj_get(object, "spec.readinessGates");
    size_t open = 0;
    obj_each(gate, gates)
        open += condition_is_true(object, obj_str(gate, "conditionType"));
    return gates ? json_sprintf("%zu/%zu", open, json_array_size(gates)) : or_none(NULL);
}

const struct column pod_columns[] = {
    COMPUTED("Ready", pod_ready),
    COMPUTED("Status", pod_status),
    COMPUTED("Restarts", pod_restarts),
    AGE,
    COMPUTED("IP", pod_ip, .wide = true),
    COMPUTED("Node", pod_node, .wide = true),
    COMPUTED("Nominated Node", pod_nominated_node, .wide = true),
    COMPUTED("Readiness Gates", pod_readiness_gates, .wide = true),
    {0},
};

CELL(service_cluster_ip)
{
    return or_none(obj_str(object, "spec.clusterIP"));
}

CELL(service_external_ip)
{
    const json_t *balancers = obj_get(object, "status.loadBalancer.ingress");
    if (!text_eq(obj_str(object, "spec.type"), "LoadBalancer"))
        return or_none(obj_str(object, "spec.externalName"));
    return json_array_size(balancers) ? joined(balancers, "ip") : json_string("<pending>");
}

CELL(service_ports)
{
    scoped(buf_fini) struct buf list = {0};
    obj_each(port, obj_get(object, "spec.ports")) {
        start_item(&list);
        buf_printf(&list, "%" PRId64, obj_int(port, "port", 0));
        if (obj_get(port, "nodePort"))
            buf_printf(&list, ":%" PRId64, obj_int(port, "nodePort", 0));
        buf_printf(&list, "/%s", obj_str(port, "protocol") ?: "TCP");
    }
    return or_none(list.data);
}

CELL(service_selector)
{
    return pairs(obj_get(object, "spec.selector"));
}

const struct column core_service_columns[] = {
    TEXT("Type", "spec.type"),
    COMPUTED("Cluster-IP", service_cluster_ip),
    COMPUTED("External-IP", service_external_ip),
    COMPUTED("Port(s)", service_ports),
    AGE,
    COMPUTED("Selector", service_selector, .wide = true),
    {0},
};

CELL(endpoint_list)
{
    enum {
        SHOWN = 3
    };
    scoped(buf_fini) struct buf list = {0};
    size_t total = 0, shown = 0;
    obj_each(subset, obj_get(object, "subsets")) {
        const json_t *addresses = obj_get(subset, "addresses"), *ports = obj_get(subset, "ports");
        size_t count = json_array_size(addresses), all = count * MAX(json_array_size(ports), 1);
        for (size_t i = 0; i < all && shown < SHOWN; i++, shown++) {
            start_item(&list);
            buf_add_slice(&list, slice_of(obj_str(json_array_get(addresses, i % count), "ip")));
            if (ports)
                buf_printf(&list, ":%" PRId64,
                           obj_int(json_array_get(ports, i / count), "port", 0));
        }
        total += all;
    }
    if (total > shown)
        buf_printf(&list, " + %zu more...", total - shown);
    return or_none(list.data);
}

const struct column endpoints_columns[] = {COMPUTED("Endpoints", endpoint_list), AGE, {0}};

CELL(data_count)
{
    return json_integer(json_object_size(obj_get(object, "data")) +
                        json_object_size(obj_get(object, "binaryData")));
}

const struct column config_map_columns[] = {NUMBER("Data", NULL, .cell = data_count), AGE, {0}};

const struct column secret_columns[] = {
    TEXT("Type", "type"),
    NUMBER("Data", NULL, .cell = data_count),
    AGE,
    {0},
};

CELL(secret_count)
{
    return json_integer(json_array_size(obj_get(object, "secrets")));
}

const struct column service_account_columns[] = {
    NUMBER("Secrets", NULL, .cell = secret_count),
    AGE,
    {0},
};

CELL(storage_phase)
{
    return json_string(obj_deleting(object) ? "Terminating" : obj_str(object, "status.phase") ?: "Pending");
}

/* ReadWriteOnce is RWO, and ReadOnlyMany is ROX. */
CELL(access_modes)
{
    scoped(buf_fini) struct buf list = {0};
    obj_each(mode, obj_get(object, "spec.accessModes")) {
        start_item(&list);
        for (const char *c = json_string_value(mode); c && *c; c++)
            if (*c != ascii_lower(*c))
                buf_add_char(&list, *c == 'M' ? 'X' : *c);
    }
    return obj_text(list.data);
}

const struct column claim_columns[] = {
    COMPUTED("Status", storage_phase),
    TEXT("Volume", "spec.volumeName"),
    TEXT("Capacity", "status.capacity.storage"),
    COMPUTED("Access Modes", access_modes),
    TEXT("StorageClass", "spec.storageClassName"),
    AGE,
    {0},
};

/* "a/b" from two fields; NULL without the second. */
static json_t *slashed(const json_t *object, const char *first, const char *second)
{
    return obj_str(object, second)
               ? json_sprintf("%s/%s", obj_str(object, first) ?: "", obj_str(object, second))
               : NULL;
}

CELL(volume_claim)
{
    return slashed(object, "spec.claimRef.namespace", "spec.claimRef.name");
}

const struct column volume_columns[] = {
    TEXT("Capacity", "spec.capacity.storage"),
    COMPUTED("Access Modes", access_modes),
    TEXT("Reclaim Policy", "spec.persistentVolumeReclaimPolicy"),
    COMPUTED("Status", storage_phase),
    COMPUTED("Claim", volume_claim),
    TEXT("StorageClass", "spec.storageClassName"),
    AGE,
    {0},
};

static const char *event_first_time(const json_t *event)
{
    return obj_str(event, "firstTimestamp") ?: obj_str(event, "eventTime");
}

CELL(event_first_seen)
{
    return table_age(event_first_time(object), now_ms);
}

CELL(event_last_seen)
{
    const char *last =
        obj_str(object, "series.lastObservedTime") ?: obj_str(object, "lastTimestamp");
    return table_age(last ?: event_first_time(object), now_ms);
}

CELL(event_count)
{
    return json_integer(obj_int(object, "series.count", obj_int(object, "count", 1)));
}

CELL(event_source)
{
    const char *component =
        obj_str(object, "source.component") ?: obj_str(object, "reportingComponent");
    const char *host = obj_str(object, "source.host") ?: obj_str(object, "reportingInstance");
    return host ? json_sprintf("%s, %s", component ?: "", host) : obj_text(component);
}

CELL(event_object)
{
    scoped(buf_fini) struct buf text = {0};
    for (const char *c = obj_str(object, "involvedObject.kind"); c && *c; c++)
        buf_add_char(&text, ascii_lower(*c));
    buf_printf(&text, "/%s", obj_str(object, "involvedObject.name") ?: "");
    return obj_text(text.data);
}

const struct column event_columns[] = {
    COMPUTED("Last Seen", event_last_seen),
    TEXT("Type", "type"),
    TEXT("Reason", "reason"),
    COMPUTED("Object", event_object),
    TEXT("Subobject", "involvedObject.fieldPath", .wide = true),
    COMPUTED("Source", event_source, .wide = true),
    TEXT("Message", "message"),
    COMPUTED("First Seen", event_first_seen, .wide = true),
    NUMBER("Count", NULL, .cell = event_count, .wide = true),
    TEXT("Name", "metadata.name", .wide = true),
    {0},
};

CELL(deployment_ready)
{
    return json_sprintf("%" PRId64 "/%" PRId64, obj_int(object, "status.readyReplicas", 0),
                        obj_int(object, "spec.replicas", 0));
}

CELL(deployment_containers)
{
    return joined(obj_get(object, "spec.template.spec.containers"), "name");
}

CELL(deployment_images)
{
    return joined(obj_get(object, "spec.template.spec.containers"), "image");
}

CELL(deployment_selector)
{
    return pairs(obj_get(object, "spec.selector.matchLabels"));
}

const struct column deployment_columns[] = {
    COMPUTED("Ready", deployment_ready),
    NUMBER("Up-to-date", "status.updatedReplicas"),
    NUMBER("Available", "status.availableReplicas"),
    AGE,
    COMPUTED("Containers", deployment_containers, .wide = true),
    COMPUTED("Images", deployment_images, .wide = true),
    COMPUTED("Selector", deployment_selector, .wide = true),
    {0},
};

CELL(hpa_reference)
{
    return slashed(object, "spec.scaleTargetRef.kind", "spec.scaleTargetRef.name");
}

static void add_reading(struct buf *out, const json_t *reading, bool percent)
{
    const char *amount = obj_str(reading, "averageValue") ?: obj_str(reading, "value");
    if (percent && obj_get(reading, "averageUtilization"))
        buf_printf(out, "%" PRId64 "%%", obj_int(reading, "averageUtilization", 0));
    else
        buf_add_text(out, !percent && amount ? amount : "<unknown>");
}

CELL(hpa_targets)
{
    scoped(buf_fini) struct buf list = {0};
    obj_each(metric, obj_get(object, "spec.metrics")) {
        const char *source = obj_get(metric, "resource") ? "resource" : "pods";
        const json_t *wanted = obj_get(metric, source);
        const json_t *seen =
            obj_get(json_array_get(obj_get(object, "status.currentMetrics"), metric_index), source);
        bool percent = obj_get(wanted, "target.averageUtilization") != NULL;
        start_item(&list);
        if (obj_str(wanted, "name"))
            buf_printf(&list, "%s: ", obj_str(wanted, "name"));
        add_reading(&list, obj_get(seen, "current"), percent);
        buf_add_char(&list, '/');
        add_reading(&list, obj_get(wanted, "target"), percent);
    }
    return or_none(list.data);
}

const struct column hpa_columns[] = {
    COMPUTED("Reference", hpa_reference),
    COMPUTED("Targets", hpa_targets),
    NUMBER("MinPods", "spec.minReplicas"),
    NUMBER("MaxPods", "spec.maxReplicas"),
    NUMBER("Replicas", "status.currentReplicas"),
    AGE,
    {0},
};

const struct column created_columns[] = {TEXT("Created At", "metadata.creationTimestamp"), {0}};

CELL(binding_role)
{
    return slashed(object, "roleRef.kind", "roleRef.name");
}

const struct column binding_columns[] = {COMPUTED("Role", binding_role), AGE, {0}};

const struct column ready_columns[] = {READY, REASON, {0}};

const struct column url_columns[] = {TEXT("URL", "status.url"), READY, REASON, {0}};

#define LATEST_REVISIONS                                       \
    TEXT("LatestCreated", "status.latestCreatedRevisionName"), \
        TEXT("LatestReady", "status.latestReadyRevisionName")

const struct column service_columns[] = {
    TEXT("URL", "status.url"), LATEST_REVISIONS, READY, REASON, {0}};

const struct column configuration_columns[] = {LATEST_REVISIONS, READY, REASON, {0}};

const struct column revision_columns[] = {
    TEXT("Config Name", NULL, .label = LABEL_CONFIGURATION),
    TEXT("Generation", NULL, .label = LABEL_CONFIGURATION_GENERATION),
    READY,
    REASON,
    NUMBER("Actual Replicas", "status.actualReplicas"),
    NUMBER("Desired Replicas", "status.desiredReplicas"),
    {0},
};

const struct column pod_autoscaler_columns[] = {
    NUMBER("DesiredScale", "status.desiredScale"),
    NUMBER("ActualScale", "status.actualScale"),
    READY,
    REASON,
    {0},
};

const struct column serverless_service_columns[] = {
    TEXT("Mode", "spec.mode"),
    NUMBER("Activators", "spec.numActivators"),
    TEXT("ServiceName", "status.serviceName"),
    TEXT("PrivateServiceName", "status.privateServiceName"),
    READY,
    REASON,
    {0},
};

const struct column image_columns[] = {TEXT("Image", "spec.image"), {0}};

const struct column operator_columns[] = {TEXT("Version", "status.version"), READY, REASON, {0}};

const struct column replica_set_columns[] = {
    NUMBER("Desired", "spec.replicas"),
    NUMBER("Current", "status.replicas"),
    NUMBER("Ready", "status.readyReplicas"),
    AGE,
    {0},
};

const struct column olm_subscription_columns[] = {TEXT("Package", "spec.name"),
                                                  TEXT("Source", "spec.source"),
                                                  TEXT("Channel", "spec.channel"),
                                                  {0}};

const struct column service_version_columns[] = {
    TEXT("Display", "spec.displayName"),
    TEXT("Version", "spec.version"),
    TEXT("Replaces", "spec.replaces"),
    TEXT("Phase", "status.phase"),
    {0},
};
