/* The pod spec of Pods, Deployments and revisions. */
#include "api/schema_tables.h"

static const struct field pod_security_context_fields[] = {
    CORE_ONLY("seLinuxOptions", 1, OBJECT, 0, .fields = selinux_fields,
              .description = "No effect."),
    NULLABLE("runAsUser", 2, INT64, .description = "The user ID, in place of each image's."),
    NULLABLE("runAsNonRoot", 3, BOOL, .description = "Refuses to start a container as user 0."),
    FIELD("supplementalGroups", 4, INT64, .flags = FIELD_LIST,
          .description = "More groups for each container."),
    NULLABLE("fsGroup", 5, INT64,
             .description = "A group that owns the volumes, and that each container joins."),
    NULLABLE("runAsGroup", 6, INT64, .description = "The group ID, in place of each image's."),
    CORE_ONLY("sysctls", 7, OBJECT, FIELD_LIST, .fields = name_value_fields,
              .description = "Kernel settings for the pod's own namespaces."),
    CORE_ONLY("fsGroupChangePolicy", 9, STRING, 0,
              .description = "When a volume's group is set: Always or OnRootMismatch."),
    OBJECT("seccompProfile", 10, profile_fields, .description = "The filter on system calls."),
    CORE_ONLY("appArmorProfile", 11, OBJECT, 0, .fields = profile_fields,
              .description = "No effect."),
    CORE_ONLY("supplementalGroupsPolicy", 12, STRING, 0,
              .description = "Only Merge is supported: the image's groups are kept."),
    {0},
};

static const struct field node_term_fields[] = {
    OBJECTS("matchExpressions", 1, selector_requirement_fields,
            .description = "Tests of the node's labels. All must pass."),
    OBJECTS("matchFields", 2, selector_requirement_fields,
            .description = "Tests of the node's metadata.name."),
    {0},
};

const struct field node_selector_fields[] = {
    OBJECTS("nodeSelectorTerms", 1, node_term_fields,
            .description = "The node must match one of these."),
    {0},
};

static const struct field node_preference_fields[] = {
    FIELD("weight", 1, INT32, .description = "From 1 to 100."),
    OBJECT("preference", 2, node_term_fields, .description = "The nodes that are preferred."),
    {0},
};

static const struct field node_affinity_fields[] = {
    OBJECT("requiredDuringSchedulingIgnoredDuringExecution", 1, node_selector_fields,
           .description = "The pod starts only if the machine matches."),
    OBJECTS("preferredDuringSchedulingIgnoredDuringExecution", 2, node_preference_fields,
            .description = "No effect, since there is one node."),
    {0},
};

static const struct field pod_term_fields[] = {
    NULLABLE("labelSelector", 1, OBJECT, .fields = label_selector_fields,
             .description = "The other pods."),
    STRINGS("namespaces", 2, .description = "Where to look for them; the pod's own by default."),
    FIELD("topologyKey", 3, STRING, .description = "The node label whose value defines one place."),
    NULLABLE("namespaceSelector", 4, OBJECT, .fields = label_selector_fields,
             .description = "Not supported in a requirement: list the namespaces."),
    STRINGS("matchLabelKeys", 5, .description = "No effect."),
    STRINGS("mismatchLabelKeys", 6, .description = "No effect."),
    {0},
};

static const struct field pod_preference_fields[] = {
    FIELD("weight", 1, INT32, .description = "From 1 to 100."),
    OBJECT("podAffinityTerm", 2, pod_term_fields,
           .description = "The pods that the preference is about."),
    {0},
};

static const struct field pod_affinity_fields[] = {
    OBJECTS("requiredDuringSchedulingIgnoredDuringExecution", 1, pod_term_fields,
            .description = "The pod starts only while these hold."),
    OBJECTS("preferredDuringSchedulingIgnoredDuringExecution", 2, pod_preference_fields,
            .description = "No effect, since there is one node."),
    {0},
};

static const struct field affinity_fields[] = {
    OBJECT("nodeAffinity", 1, node_affinity_fields,
           .description = "What the machine must be like."),
    OBJECT("podAffinity", 2, pod_affinity_fields, .description = "Pods that it must run beside."),
    OBJECT("podAntiAffinity", 3, pod_affinity_fields,
           .description = "Pods that it must not run beside."),
    {0},
};

static const struct field toleration_fields[] = {
    FIELD("key", 1, STRING,
          .description = "The taint's key. Empty, with Exists, matches every taint."),
    FIELD("operator", 2, STRING, .description = "Equal (the default) or Exists."),
    FIELD("value", 3, STRING, .description = "The taint's value, for Equal."),
    FIELD("effect", 4, STRING, .description = "The taint's effect. Empty matches each."),
    NULLABLE("tolerationSeconds", 5, INT64,
             .description = "No effect: a taint evicts no running pod."),
    {0},
};

static const struct field host_alias_fields[] = {
    FIELD("ip", 1, STRING, .description = "The address."),
    STRINGS("hostnames", 2, .description = "The names that lead to it."),
    {0},
};

static const struct field dns_config_fields[] = {
    STRINGS("nameservers", 1, .description = "More name servers."),
    STRINGS("searches", 2, .description = "More search domains."),
    OBJECTS("options", 3, name_value_fields, .description = "Resolver options, such as ndots."),
    {0},
};

static const struct field spread_fields[] = {
    FIELD("maxSkew", 1, INT32,
          .description = "The greatest difference in pods between two places."),
    FIELD("topologyKey", 2, STRING, .description = "The node label whose value defines one place."),
    FIELD("whenUnsatisfiable", 3, STRING, .description = "DoNotSchedule or ScheduleAnyway."),
    NULLABLE("labelSelector", 4, OBJECT, .fields = label_selector_fields,
             .description = "The pods to count."),
    FIELD("minDomains", 5, INT32, .description = "The fewest places that there should be."),
    FIELD("nodeAffinityPolicy", 6, STRING,
          .description = "Honor or Ignore the pod's node affinity when counting."),
    FIELD("nodeTaintsPolicy", 7, STRING, .description = "Honor or Ignore taints when counting."),
    STRINGS("matchLabelKeys", 8,
            .description = "Labels that counted pods must share with this one."),
    {0},
};

static const struct field readiness_gate_fields[] = {
    FIELD("conditionType", 1, STRING, .description = "A condition of the pod."),
    {0},
};

const struct field pod_spec_fields[] = {
    OBJECTS("volumes", 1, volume_fields, .merge_key = "name",
            .description = "Storage and files that containers can mount."),
    OBJECTS("containers", 2, container_fields, .merge_key = "name",
            .description = "What runs. They share one address. In a revision, the one with a port "
                           "takes requests."),
    CORE_ONLY("restartPolicy", 3, STRING, 0,
              .description = "Always (the default), OnFailure or Never."),
    CORE_ONLY("terminationGracePeriodSeconds", 4, INT64, FIELD_NULLABLE,
              .description = "The time between the stop signal and the kill; 30 by default."),
    CORE_ONLY("activeDeadlineSeconds", 5, INT64, 0, .description = "Not supported."),
    FIELD("dnsPolicy", 6, STRING, .gate = FEATURE_DNS_POLICY,
          .description = "ClusterFirst (the default) resolves Services; Default and None do not."),
    MAP("nodeSelector", 7, STRING, .gate = FEATURE_NODE_SELECTOR,
        .description = "Labels that the Node must have."),
    FIELD("serviceAccountName", 8, STRING,
          .description = "The pod's identity, which also supplies pull Secrets."),
    CORE_ONLY("serviceAccount", 9, STRING, 0, .description = "The old name of serviceAccountName."),
    CORE_ONLY("nodeName", 10, STRING, 0, .description = "The Node that runs it."),
    FIELD("hostNetwork", 11, BOOL, .gate = FEATURE_HOST_NETWORK,
          .description = "Not supported: each pod has its own network."),
    FIELD("hostPID", 12, BOOL, .gate = FEATURE_HOST_PID,
          .description = "Not supported: a pod sees only its own processes."),
    FIELD("hostIPC", 13, BOOL, .gate = FEATURE_HOST_IPC,
          .description = "Not supported: each pod has its own IPC namespace."),
    OBJECT("securityContext", 14, pod_security_context_fields, .gate = FEATURE_SECURITY_CONTEXT,
           .description = "The user, groups and filters for all containers."),
    OBJECTS("imagePullSecrets", 15, name_reference_fields, .merge_key = "name",
            .description = "Secrets with logins for registries."),
    CORE_ONLY("hostname", 16, STRING, 0, .description = "The pod's name by default."),
    CORE_ONLY("subdomain", 17, STRING, 0,
              .description = "No effect: only Services have DNS names."),
    OBJECT("affinity", 18, affinity_fields, .gate = FEATURE_AFFINITY,
           .description = "Conditions on the machine and on the other pods."),
    FIELD("schedulerName", 19, STRING, .gate = FEATURE_SCHEDULER_NAME,
          .description = "No effect: knap places every pod itself."),
    OBJECTS("initContainers", 20, container_fields, .merge_key = "name",
            .gate = FEATURE_INIT_CONTAINERS,
            .description = "Run to their end, one by one, before the containers start."),
    NULLABLE("automountServiceAccountToken", 21, BOOL,
             .description = "Whether to mount a token of the pod's ServiceAccount."),
    OBJECTS("tolerations", 22, toleration_fields, .gate = FEATURE_TOLERATIONS,
            .description = "The Node's taints that do not keep this pod away."),
    OBJECTS("hostAliases", 23, host_alias_fields, .merge_key = "ip", .gate = FEATURE_HOST_ALIASES,
            .description = "More lines for /etc/hosts."),
    FIELD("priorityClassName", 24, STRING, .gate = FEATURE_PRIORITY_CLASS_NAME,
          .description = "No effect: no pod displaces another."),
    CORE_ONLY("priority", 25, INT32, FIELD_NULLABLE, .description = "No effect."),
    OBJECT("dnsConfig", 26, dns_config_fields, .gate = FEATURE_DNS_CONFIG,
           .description = "Additions to /etc/resolv.conf."),
    NULLABLE("shareProcessNamespace", 27, BOOL, .gate = FEATURE_SHARE_PROCESS_NAMESPACE,
             .description = "Lets the containers see each other's processes."),
    CORE_ONLY("readinessGates", 28, OBJECT, FIELD_LIST, .fields = readiness_gate_fields,
              .description = "Not supported: only probes decide readiness."),
    FIELD("runtimeClassName", 29, STRING, .gate = FEATURE_RUNTIME_CLASS_NAME,
          .description = "The OCI runtime: crun, runc, or NAME for knap-runtime-NAME."),
    NULLABLE("enableServiceLinks", 30, BOOL,
             .description = "Adds variables for each Service of the namespace."),
    CORE_ONLY("preemptionPolicy", 31, STRING, 0, .description = "No effect."),
    CORE_ONLY("overhead", 32, QUANTITY, FIELD_MAP, .description = "No effect."),
    OBJECTS("topologySpreadConstraints", 33, spread_fields, .merge_key = "topologyKey",
            .gate = FEATURE_TOPOLOGY_SPREAD,
            .description = "How to spread pods over nodes, of which there is one."),
    CORE_ONLY("setHostnameAsFQDN", 35, BOOL, FIELD_NULLABLE, .description = "Not supported."),
    CORE_ONLY("os", 36, OBJECT, 0, .fields = name_reference_fields,
              .description = "Its name must be linux."),
    {0},
};
