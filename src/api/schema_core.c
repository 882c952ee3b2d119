/* The kinds that are built into Kubernetes. */
#include "api/schema_tables.h"

static const struct field phase_fields[] = {
    FIELD("phase", 0, STRING),
    FIELD("reason", 0, STRING),
    FIELD("message", 0, STRING),
    OBJECTS("conditions", 0, condition_fields, .merge_key = "type"),
    {0},
};

static const struct field namespace_spec_fields[] = {
    STRINGS("finalizers", 1),
    {0},
};

const struct field namespace_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 2, namespace_spec_fields),
    OBJECT("status", 0, phase_fields),
    {0},
};

static const struct field taint_fields[] = {
    FIELD("key", 1, STRING),
    FIELD("value", 2, STRING),
    FIELD("effect", 3, STRING),
    FIELD("timeAdded", 4, TIME),
    {0},
};

static const struct field node_spec_fields[] = {
    FIELD("podCIDR", 1, STRING),     FIELD("providerID", 3, STRING),
    FIELD("unschedulable", 4, BOOL), OBJECTS("taints", 5, taint_fields),
    STRINGS("podCIDRs", 7),          {0},
};

static const struct field node_address_fields[] = {
    FIELD("type", 0, STRING),
    FIELD("address", 0, STRING),
    {0},
};

static const struct field node_status_fields[] = {
    INLINE(0, phase_fields),
    MAP("capacity", 0, QUANTITY),
    MAP("allocatable", 0, QUANTITY),
    OBJECTS("addresses", 0, node_address_fields, .merge_key = "type"),
    FIELD("daemonEndpoints", 0, OPAQUE),
    FIELD("nodeInfo", 0, OPAQUE),
    FIELD("images", 0, OPAQUE, .flags = FIELD_LIST),
    {0},
};

const struct field node_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 2, node_spec_fields),
    OBJECT("status", 0, node_status_fields),
    {0},
};

/* The members of every sort of state. */
static const struct field state_detail_fields[] = {
    FIELD("reason", 0, STRING),      FIELD("message", 0, STRING),
    FIELD("exitCode", 0, INT32),     FIELD("signal", 0, INT32),
    FIELD("startedAt", 0, TIME),     FIELD("finishedAt", 0, TIME),
    FIELD("containerID", 0, STRING), {0},
};

static const struct field container_state_fields[] = {
    OBJECT("waiting", 0, state_detail_fields),
    OBJECT("running", 0, state_detail_fields),
    OBJECT("terminated", 0, state_detail_fields),
    {0},
};

static const struct field container_status_fields[] = {
    FIELD("name", 0, STRING),
    OBJECT("state", 0, container_state_fields),
    OBJECT("lastState", 0, container_state_fields),
    FIELD("ready", 0, BOOL),
    FIELD("started", 0, BOOL),
    FIELD("restartCount", 0, INT32),
    FIELD("image", 0, STRING),
    FIELD("imageID", 0, STRING),
    FIELD("containerID", 0, STRING),
    {0},
};

static const struct field ip_fields[] = {
    FIELD("ip", 0, STRING),
    {0},
};

static const struct field pod_status_fields[] = {
    INLINE(0, phase_fields),
    FIELD("observedGeneration", 0, INT64),
    FIELD("nominatedNodeName", 0, STRING),
    FIELD("hostIP", 0, STRING),
    OBJECTS("hostIPs", 0, ip_fields),
    FIELD("podIP", 0, STRING),
    OBJECTS("podIPs", 0, ip_fields),
    FIELD("startTime", 0, TIME),
    FIELD("qosClass", 0, STRING),
    OBJECTS("initContainerStatuses", 0, container_status_fields),
    OBJECTS("containerStatuses", 0, container_status_fields),
    {0},
};

const struct field pod_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 2, pod_spec_fields, .description = "What the pod runs. It cannot be changed."),
    OBJECT("status", 0, pod_status_fields, .description = "Its phase, address and containers."),
    {0},
};

static const struct field service_port_fields[] = {
    FIELD("name", 1, STRING),
    FIELD("protocol", 2, STRING),
    FIELD("port", 3, INT32),
    FIELD("targetPort", 4, INT_OR_STRING),
    FIELD("nodePort", 5, INT32),
    FIELD("appProtocol", 6, STRING),
    {0},
};

static const struct field service_spec_fields[] = {
    OBJECTS("ports", 1, service_port_fields, .merge_key = "port"),
    MAP("selector", 2, STRING),
    FIELD("clusterIP", 3, STRING),
    FIELD("type", 4, STRING),
    STRINGS("externalIPs", 5),
    FIELD("sessionAffinity", 7, STRING),
    FIELD("loadBalancerIP", 8, STRING),
    STRINGS("loadBalancerSourceRanges", 9),
    FIELD("externalName", 10, STRING),
    FIELD("externalTrafficPolicy", 11, STRING),
    FIELD("healthCheckNodePort", 12, INT32),
    FIELD("publishNotReadyAddresses", 13, BOOL),
    FIELD("sessionAffinityConfig", 0, OPAQUE),
    FIELD("ipFamilyPolicy", 17, STRING),
    STRINGS("clusterIPs", 18),
    STRINGS("ipFamilies", 19),
    NULLABLE("allocateLoadBalancerNodePorts", 20, BOOL),
    FIELD("loadBalancerClass", 21, STRING),
    FIELD("internalTrafficPolicy", 22, STRING),
    FIELD("trafficDistribution", 23, STRING),
    {0},
};

static const struct field balancer_address_fields[] = {
    FIELD("ip", 0, STRING),
    FIELD("hostname", 0, STRING),
    FIELD("ipMode", 0, STRING),
    FIELD("ports", 0, OPAQUE, .flags = FIELD_LIST),
    {0},
};

static const struct field balancer_fields[] = {
    OBJECTS("ingress", 0, balancer_address_fields),
    {0},
};

static const struct field service_status_fields[] = {
    OBJECT("loadBalancer", 0, balancer_fields),
    OBJECTS("conditions", 0, condition_fields, .merge_key = "type"),
    {0},
};

const struct field core_service_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 2, service_spec_fields),
    OBJECT("status", 0, service_status_fields),
    {0},
};

static const struct field endpoint_address_fields[] = {
    FIELD("ip", 1, STRING),
    OBJECT("targetRef", 2, object_reference_fields),
    FIELD("hostname", 3, STRING),
    FIELD("nodeName", 4, STRING),
    {0},
};

static const struct field endpoint_port_fields[] = {
    FIELD("name", 1, STRING),
    FIELD("port", 2, INT32),
    FIELD("protocol", 3, STRING),
    FIELD("appProtocol", 4, STRING),
    {0},
};

static const struct field subset_fields[] = {
    OBJECTS("addresses", 1, endpoint_address_fields),
    OBJECTS("notReadyAddresses", 2, endpoint_address_fields),
    OBJECTS("ports", 3, endpoint_port_fields),
    {0},
};

const struct field endpoints_schema[] = {
    INLINE(0, object_head_fields),
    OBJECTS("subsets", 2, subset_fields),
    {0},
};

const struct field config_map_schema[] = {
    INLINE(0, object_head_fields),
    MAP("data", 2, STRING),
    MAP("binaryData", 3, BYTES),
    NULLABLE("immutable", 4, BOOL),
    {0},
};

const struct field secret_schema[] = {
    INLINE(0, object_head_fields),
    MAP("data", 2, BYTES),
    FIELD("type", 3, STRING),
    MAP("stringData", 4, STRING, .description = "Plain values, which a write moves into data."),
    NULLABLE("immutable", 5, BOOL),
    {0},
};

const struct field service_account_schema[] = {
    INLINE(0, object_head_fields),
    OBJECTS("secrets", 2, object_reference_fields, .merge_key = "name"),
    OBJECTS("imagePullSecrets", 3, name_reference_fields),
    NULLABLE("automountServiceAccountToken", 4, BOOL),
    {0},
};

static const struct field storage_status_fields[] = {
    INLINE(0, phase_fields),
    STRINGS("accessModes", 0),
    MAP("capacity", 0, QUANTITY),
    FIELD("lastPhaseTransitionTime", 0, TIME),
    {0},
};

const struct field claim_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 2, claim_spec_fields),
    OBJECT("status", 0, storage_status_fields),
    {0},
};

static const struct field local_volume_fields[] = {
    FIELD("path", 1, STRING),
    FIELD("fsType", 2, STRING),
    {0},
};

static const struct field volume_source_fields[] = {
    OBJECT("hostPath", 3, host_path_fields, .gate = FEATURE_VOLUMES_HOST_PATH),
    OBJECT("nfs", 5, nfs_fields),
    OBJECT("local", 20, local_volume_fields, .gate = FEATURE_VOLUMES_HOST_PATH),
    FIELD("csi", 0, OPAQUE),
    {0},
};

static const struct field volume_affinity_fields[] = {
    OBJECT("required", 1, node_selector_fields),
    {0},
};

static const struct field volume_spec_fields[] = {
    MAP("capacity", 1, QUANTITY),
    INLINE(2, volume_source_fields),
    STRINGS("accessModes", 3),
    OBJECT("claimRef", 4, object_reference_fields),
    FIELD("persistentVolumeReclaimPolicy", 5, STRING),
    FIELD("storageClassName", 6, STRING),
    STRINGS("mountOptions", 7),
    FIELD("volumeMode", 8, STRING),
    OBJECT("nodeAffinity", 9, volume_affinity_fields),
    {0},
};

const struct field volume_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 2, volume_spec_fields),
    OBJECT("status", 0, storage_status_fields),
    {0},
};

static const struct field event_source_fields[] = {
    FIELD("component", 1, STRING),
    FIELD("host", 2, STRING),
    {0},
};

static const struct field event_series_fields[] = {
    FIELD("count", 1, INT32),
    FIELD("lastObservedTime", 2, TIME),
    {0},
};

const struct field event_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("involvedObject", 2, object_reference_fields),
    FIELD("reason", 3, STRING),
    FIELD("message", 4, STRING),
    OBJECT("source", 5, event_source_fields),
    FIELD("firstTimestamp", 6, TIME),
    FIELD("lastTimestamp", 7, TIME),
    FIELD("count", 8, INT32),
    FIELD("type", 9, STRING),
    FIELD("eventTime", 0, TIME),
    OBJECT("series", 0, event_series_fields),
    FIELD("action", 12, STRING),
    OBJECT("related", 13, object_reference_fields),
    FIELD("reportingComponent", 14, STRING),
    FIELD("reportingInstance", 15, STRING),
    {0},
};

const struct field pod_template_fields[] = {
    OBJECT("metadata", 1, metadata_fields,
           .description = "The labels and annotations of each pod."),
    OBJECT("spec", 2, pod_spec_fields, .description = "What each pod runs."),
    {0},
};

static const struct field rolling_update_fields[] = {
    NULLABLE("maxUnavailable", 1, INT_OR_STRING),
    NULLABLE("maxSurge", 2, INT_OR_STRING),
    {0},
};

static const struct field strategy_fields[] = {
    FIELD("type", 1, STRING),
    OBJECT("rollingUpdate", 2, rolling_update_fields),
    {0},
};

static const struct field deployment_spec_fields[] = {
    NULLABLE("replicas", 1, INT32),
    OBJECT("selector", 2, label_selector_fields),
    OBJECT("template", 3, pod_template_fields),
    OBJECT("strategy", 4, strategy_fields),
    FIELD("minReadySeconds", 5, INT32),
    NULLABLE("revisionHistoryLimit", 6, INT32),
    FIELD("paused", 7, BOOL),
    NULLABLE("progressDeadlineSeconds", 9, INT32),
    {0},
};

static const struct field deployment_status_fields[] = {
    FIELD("observedGeneration", 0, INT64),
    FIELD("replicas", 0, INT32),
    FIELD("updatedReplicas", 0, INT32),
    FIELD("readyReplicas", 0, INT32),
    FIELD("availableReplicas", 0, INT32),
    FIELD("unavailableReplicas", 0, INT32),
    FIELD("terminatingReplicas", 0, INT32),
    FIELD("collisionCount", 0, INT32),
    OBJECTS("conditions", 0, condition_fields, .merge_key = "type"),
    {0},
};

const struct field deployment_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 2, deployment_spec_fields),
    OBJECT("status", 0, deployment_status_fields),
    {0},
};

static const struct field scale_target_fields[] = {
    FIELD("kind", 1, STRING),
    FIELD("name", 2, STRING),
    FIELD("apiVersion", 3, STRING),
    {0},
};

static const struct field metric_target_fields[] = {
    FIELD("type", 1, STRING),
    FIELD("value", 2, QUANTITY),
    FIELD("averageValue", 3, QUANTITY),
    FIELD("averageUtilization", 4, INT32),
    {0},
};

static const struct field metric_name_fields[] = {
    FIELD("name", 1, STRING),
    OBJECT("selector", 2, label_selector_fields),
    {0},
};

static const struct field object_metric_fields[] = {
    OBJECT("describedObject", 1, scale_target_fields),
    OBJECT("target", 2, metric_target_fields),
    OBJECT("metric", 3, metric_name_fields),
    {0},
};

static const struct field named_metric_fields[] = {
    OBJECT("metric", 1, metric_name_fields),
    OBJECT("target", 2, metric_target_fields),
    {0},
};

static const struct field resource_metric_fields[] = {
    FIELD("name", 1, STRING),
    OBJECT("target", 2, metric_target_fields),
    FIELD("container", 3, STRING),
    {0},
};

static const struct field metric_fields[] = {
    FIELD("type", 1, STRING),
    OBJECT("object", 2, object_metric_fields),
    OBJECT("pods", 3, named_metric_fields),
    OBJECT("resource", 4, resource_metric_fields),
    OBJECT("external", 5, named_metric_fields),
    OBJECT("containerResource", 7, resource_metric_fields),
    {0},
};

static const struct field scaling_policy_fields[] = {
    FIELD("type", 1, STRING),
    FIELD("value", 2, INT32),
    FIELD("periodSeconds", 3, INT32),
    {0},
};

static const struct field scaling_rules_fields[] = {
    FIELD("selectPolicy", 1, STRING),
    OBJECTS("policies", 2, scaling_policy_fields),
    NULLABLE("stabilizationWindowSeconds", 3, INT32),
    FIELD("tolerance", 4, QUANTITY),
    {0},
};

static const struct field behavior_fields[] = {
    OBJECT("scaleUp", 1, scaling_rules_fields),
    OBJECT("scaleDown", 2, scaling_rules_fields),
    {0},
};

static const struct field hpa_spec_fields[] = {
    OBJECT("scaleTargetRef", 1, scale_target_fields),
    NULLABLE("minReplicas", 2, INT32),
    FIELD("maxReplicas", 3, INT32),
    OBJECTS("metrics", 4, metric_fields),
    OBJECT("behavior", 5, behavior_fields),
    {0},
};

static const struct field hpa_status_fields[] = {
    FIELD("observedGeneration", 0, INT64),
    FIELD("lastScaleTime", 0, TIME),
    FIELD("currentReplicas", 0, INT32),
    FIELD("desiredReplicas", 0, INT32),
    FIELD("currentMetrics", 0, OPAQUE, .flags = FIELD_LIST),
    OBJECTS("conditions", 0, condition_fields, .merge_key = "type"),
    {0},
};

const struct field hpa_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 2, hpa_spec_fields),
    OBJECT("status", 0, hpa_status_fields),
    {0},
};
