/* The pod spec of Pods, Deployments and revisions. */
#include "api/schema_tables.h"

static const struct field name_value_fields[] = {
    FIELD("name", 1, STRING),
    FIELD("value", 2, STRING),
    {0},
};

static const struct field port_fields[] = {
    FIELD("name", 1, STRING, .description = "In a revision: http1 (the default) or h2c."),
    CORE_ONLY("hostPort", 2, INT32, 0, .gate = FEATURE_HOST_NETWORK),
    FIELD("containerPort", 3, INT32),
    FIELD("protocol", 4, STRING),
    CORE_ONLY("hostIP", 5, STRING, 0),
    {0},
};

static const struct field key_selector_fields[] = {
    INLINE(1, name_reference_fields),
    FIELD("key", 2, STRING),
    NULLABLE("optional", 3, BOOL),
    {0},
};

static const struct field env_source_fields[] = {
    NULLABLE("fieldRef", 1, OBJECT, .fields = field_selector_fields, .gate = FEATURE_FIELD_REF),
    NULLABLE("resourceFieldRef", 2, OBJECT, .fields = resource_selector_fields,
             .gate = FEATURE_FIELD_REF),
    NULLABLE("configMapKeyRef", 3, OBJECT, .fields = key_selector_fields),
    NULLABLE("secretKeyRef", 4, OBJECT, .fields = key_selector_fields),
    {0},
};

static const struct field env_fields[] = {
    INLINE(0, name_value_fields),
    OBJECT("valueFrom", 3, env_source_fields),
    {0},
};

static const struct field env_reference_fields[] = {
    INLINE(1, name_reference_fields),
    NULLABLE("optional", 2, BOOL),
    {0},
};

static const struct field env_from_fields[] = {
    FIELD("prefix", 1, STRING),
    NULLABLE("configMapRef", 2, OBJECT, .fields = env_reference_fields),
    NULLABLE("secretRef", 3, OBJECT, .fields = env_reference_fields),
    {0},
};

static const struct field resources_fields[] = {
    MAP("limits", 1, QUANTITY),
    MAP("requests", 2, QUANTITY),
    CORE_ONLY("claims", 0, OPAQUE, FIELD_LIST),
    {0},
};

static const struct field mount_fields[] = {
    FIELD("name", 1, STRING),
    FIELD("readOnly", 2, BOOL),
    FIELD("mountPath", 3, STRING),
    FIELD("subPath", 4, STRING),
    FIELD("mountPropagation", 5, STRING, .gate = FEATURE_MOUNT_PROPAGATION),
    CORE_ONLY("subPathExpr", 6, STRING, 0),
    CORE_ONLY("recursiveReadOnly", 7, STRING, 0),
    {0},
};

static const struct field exec_fields[] = {
    STRINGS("command", 1),
    {0},
};

static const struct field http_get_fields[] = {
    FIELD("path", 1, STRING),
    FIELD("port", 2, INT_OR_STRING),
    FIELD("host", 3, STRING),
    FIELD("scheme", 4, STRING),
    OBJECTS("httpHeaders", 5, name_value_fields),
    {0},
};

static const struct field tcp_socket_fields[] = {
    FIELD("port", 1, INT_OR_STRING),
    FIELD("host", 2, STRING),
    {0},
};

static const struct field grpc_fields[] = {
    FIELD("port", 1, INT32),
    FIELD("service", 2, STRING),
    {0},
};

static const struct field action_fields[] = {
    NULLABLE("exec", 1, OBJECT, .fields = exec_fields),
    NULLABLE("httpGet", 2, OBJECT, .fields = http_get_fields),
    NULLABLE("tcpSocket", 3, OBJECT, .fields = tcp_socket_fields),
    {0},
};

static const struct field probe_handler_fields[] = {
    INLINE(0, action_fields),
    NULLABLE("grpc", 4, OBJECT, .fields = grpc_fields),
    {0},
};

static const struct field probe_fields[] = {
    INLINE(1, probe_handler_fields),
    FIELD("initialDelaySeconds", 2, INT32),
    FIELD("timeoutSeconds", 3, INT32),
    FIELD("periodSeconds", 4, INT32),
    FIELD("successThreshold", 5, INT32),
    FIELD("failureThreshold", 6, INT32),
    FIELD("terminationGracePeriodSeconds", 7, INT64),
    {0},
};

static const struct field sleep_fields[] = {
    FIELD("seconds", 1, INT64),
    {0},
};

static const struct field hook_fields[] = {
    INLINE(0, action_fields),
    NULLABLE("sleep", 4, OBJECT, .fields = sleep_fields),
    {0},
};

static const struct field lifecycle_fields[] = {
    OBJECT("postStart", 1, hook_fields),
    OBJECT("preStop", 2, hook_fields),
    FIELD("stopSignal", 3, STRING),
    {0},
};

static const struct field capabilities_fields[] = {
    STRINGS("add", 1, .gate = FEATURE_ADD_CAPABILITIES),
    STRINGS("drop", 2),
    {0},
};

static const struct field selinux_fields[] = {
    FIELD("user", 1, STRING),
    FIELD("role", 2, STRING),
    FIELD("type", 3, STRING),
    FIELD("level", 4, STRING),
    {0},
};

static const struct field profile_fields[] = {
    FIELD("type", 1, STRING),
    FIELD("localhostProfile", 2, STRING),
    {0},
};

static const struct field security_context_fields[] = {
    NULLABLE("capabilities", 1, OBJECT, .fields = capabilities_fields),
    NULLABLE("privileged", 2, BOOL),
    CORE_ONLY("seLinuxOptions", 3, OBJECT, 0, .fields = selinux_fields),
    NULLABLE("runAsUser", 4, INT64),
    NULLABLE("runAsNonRoot", 5, BOOL),
    NULLABLE("readOnlyRootFilesystem", 6, BOOL),
    NULLABLE("allowPrivilegeEscalation", 7, BOOL),
    NULLABLE("runAsGroup", 8, INT64),
    CORE_ONLY("procMount", 9, STRING, 0),
    OBJECT("seccompProfile", 11, profile_fields),
    CORE_ONLY("appArmorProfile", 12, OBJECT, 0, .fields = profile_fields),
    {0},
};

static const struct field container_fields[] = {
    FIELD("name", 1, STRING),
    FIELD("image", 2, STRING, .description = "An OCI image. A revision pins its tag to a digest."),
    STRINGS("command", 3, .description = "Replaces the image's entrypoint."),
    STRINGS("args", 4, .description = "Replace the image's command."),
    FIELD("workingDir", 5, STRING),
    OBJECTS("ports", 6, port_fields, .merge_key = "containerPort"),
    OBJECTS("env", 7, env_fields, .merge_key = "name"),
    OBJECT("resources", 8, resources_fields),
    OBJECTS("volumeMounts", 9, mount_fields, .merge_key = "mountPath"),
    OBJECT("livenessProbe", 10, probe_fields),
    OBJECT("readinessProbe", 11, probe_fields),
    CORE_ONLY("lifecycle", 12, OBJECT, 0, .fields = lifecycle_fields),
    FIELD("terminationMessagePath", 13, STRING),
    FIELD("imagePullPolicy", 14, STRING),
    OBJECT("securityContext", 15, security_context_fields),
    CORE_ONLY("stdin", 16, BOOL, 0),
    CORE_ONLY("stdinOnce", 17, BOOL, 0),
    CORE_ONLY("tty", 18, BOOL, 0),
    OBJECTS("envFrom", 19, env_from_fields),
    FIELD("terminationMessagePolicy", 20, STRING),
    OBJECT("startupProbe", 22, probe_fields),
    CORE_ONLY("resizePolicy", 0, OPAQUE, FIELD_LIST),
    CORE_ONLY("restartPolicy", 24, STRING, 0),
    {0},
};

static const struct field pod_security_context_fields[] = {
    CORE_ONLY("seLinuxOptions", 1, OBJECT, 0, .fields = selinux_fields),
    NULLABLE("runAsUser", 2, INT64),
    NULLABLE("runAsNonRoot", 3, BOOL),
    FIELD("supplementalGroups", 4, INT64, .flags = FIELD_LIST),
    NULLABLE("fsGroup", 5, INT64),
    NULLABLE("runAsGroup", 6, INT64),
    CORE_ONLY("sysctls", 7, OBJECT, FIELD_LIST, .fields = name_value_fields),
    CORE_ONLY("fsGroupChangePolicy", 9, STRING, 0),
    OBJECT("seccompProfile", 10, profile_fields),
    CORE_ONLY("appArmorProfile", 11, OBJECT, 0, .fields = profile_fields),
    CORE_ONLY("supplementalGroupsPolicy", 12, STRING, 0),
    {0},
};

static const struct field node_term_fields[] = {
    OBJECTS("matchExpressions", 1, selector_requirement_fields),
    OBJECTS("matchFields", 2, selector_requirement_fields),
    {0},
};

const struct field node_selector_fields[] = {
    OBJECTS("nodeSelectorTerms", 1, node_term_fields),
    {0},
};

static const struct field node_preference_fields[] = {
    FIELD("weight", 1, INT32),
    OBJECT("preference", 2, node_term_fields),
    {0},
};

static const struct field node_affinity_fields[] = {
    OBJECT("requiredDuringSchedulingIgnoredDuringExecution", 1, node_selector_fields),
    OBJECTS("preferredDuringSchedulingIgnoredDuringExecution", 2, node_preference_fields),
    {0},
};

static const struct field pod_term_fields[] = {
    NULLABLE("labelSelector", 1, OBJECT, .fields = label_selector_fields),
    STRINGS("namespaces", 2),
    FIELD("topologyKey", 3, STRING),
    NULLABLE("namespaceSelector", 4, OBJECT, .fields = label_selector_fields),
    STRINGS("matchLabelKeys", 5),
    STRINGS("mismatchLabelKeys", 6),
    {0},
};

static const struct field pod_preference_fields[] = {
    FIELD("weight", 1, INT32),
    OBJECT("podAffinityTerm", 2, pod_term_fields),
    {0},
};

static const struct field pod_affinity_fields[] = {
    OBJECTS("requiredDuringSchedulingIgnoredDuringExecution", 1, pod_term_fields),
    OBJECTS("preferredDuringSchedulingIgnoredDuringExecution", 2, pod_preference_fields),
    {0},
};

static const struct field affinity_fields[] = {
    OBJECT("nodeAffinity", 1, node_affinity_fields),
    OBJECT("podAffinity", 2, pod_affinity_fields),
    OBJECT("podAntiAffinity", 3, pod_affinity_fields),
    {0},
};

static const struct field toleration_fields[] = {
    FIELD("key", 1, STRING),
    FIELD("operator", 2, STRING),
    FIELD("value", 3, STRING),
    FIELD("effect", 4, STRING),
    NULLABLE("tolerationSeconds", 5, INT64),
    {0},
};

static const struct field host_alias_fields[] = {
    FIELD("ip", 1, STRING),
    STRINGS("hostnames", 2),
    {0},
};

static const struct field dns_config_fields[] = {
    STRINGS("nameservers", 1),
    STRINGS("searches", 2),
    OBJECTS("options", 3, name_value_fields),
    {0},
};

static const struct field spread_fields[] = {
    FIELD("maxSkew", 1, INT32),
    FIELD("topologyKey", 2, STRING),
    FIELD("whenUnsatisfiable", 3, STRING),
    NULLABLE("labelSelector", 4, OBJECT, .fields = label_selector_fields),
    FIELD("minDomains", 5, INT32),
    FIELD("nodeAffinityPolicy", 6, STRING),
    FIELD("nodeTaintsPolicy", 7, STRING),
    STRINGS("matchLabelKeys", 8),
    {0},
};

static const struct field readiness_gate_fields[] = {
    FIELD("conditionType", 1, STRING),
    {0},
};

const struct field pod_spec_fields[] = {
    OBJECTS("volumes", 1, volume_fields, .merge_key = "name"),
    OBJECTS("containers", 2, container_fields, .merge_key = "name"),
    CORE_ONLY("restartPolicy", 3, STRING, 0),
    CORE_ONLY("terminationGracePeriodSeconds", 4, INT64, FIELD_NULLABLE),
    CORE_ONLY("activeDeadlineSeconds", 5, INT64, 0),
    FIELD("dnsPolicy", 6, STRING, .gate = FEATURE_DNS_POLICY),
    MAP("nodeSelector", 7, STRING, .gate = FEATURE_NODE_SELECTOR),
    FIELD("serviceAccountName", 8, STRING),
    CORE_ONLY("serviceAccount", 9, STRING, 0),
    CORE_ONLY("nodeName", 10, STRING, 0),
    FIELD("hostNetwork", 11, BOOL, .gate = FEATURE_HOST_NETWORK),
    FIELD("hostPID", 12, BOOL, .gate = FEATURE_HOST_PID),
    FIELD("hostIPC", 13, BOOL, .gate = FEATURE_HOST_IPC),
    OBJECT("securityContext", 14, pod_security_context_fields, .gate = FEATURE_SECURITY_CONTEXT),
    OBJECTS("imagePullSecrets", 15, name_reference_fields, .merge_key = "name"),
    CORE_ONLY("hostname", 16, STRING, 0),
    CORE_ONLY("subdomain", 17, STRING, 0),
    OBJECT("affinity", 18, affinity_fields, .gate = FEATURE_AFFINITY),
    FIELD("schedulerName", 19, STRING, .gate = FEATURE_SCHEDULER_NAME),
    OBJECTS("initContainers", 20, container_fields, .merge_key = "name",
            .gate = FEATURE_INIT_CONTAINERS),
    NULLABLE("automountServiceAccountToken", 21, BOOL),
    OBJECTS("tolerations", 22, toleration_fields, .gate = FEATURE_TOLERATIONS),
    OBJECTS("hostAliases", 23, host_alias_fields, .merge_key = "ip", .gate = FEATURE_HOST_ALIASES),
    FIELD("priorityClassName", 24, STRING, .gate = FEATURE_PRIORITY_CLASS_NAME),
    CORE_ONLY("priority", 25, INT32, FIELD_NULLABLE),
    OBJECT("dnsConfig", 26, dns_config_fields, .gate = FEATURE_DNS_CONFIG),
    NULLABLE("shareProcessNamespace", 27, BOOL, .gate = FEATURE_SHARE_PROCESS_NAMESPACE),
    CORE_ONLY("readinessGates", 28, OBJECT, FIELD_LIST, .fields = readiness_gate_fields),
    FIELD("runtimeClassName", 29, STRING, .gate = FEATURE_RUNTIME_CLASS_NAME),
    NULLABLE("enableServiceLinks", 30, BOOL),
    CORE_ONLY("preemptionPolicy", 31, STRING, 0),
    CORE_ONLY("overhead", 32, QUANTITY, FIELD_MAP),
    OBJECTS("topologySpreadConstraints", 33, spread_fields, .merge_key = "topologyKey",
            .gate = FEATURE_TOPOLOGY_SPREAD),
    CORE_ONLY("setHostnameAsFQDN", 35, BOOL, FIELD_NULLABLE),
    CORE_ONLY("os", 36, OBJECT, 0, .fields = name_reference_fields),
    {0},
};
