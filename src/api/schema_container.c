/* The containers of a pod spec. */
#include "api/schema_tables.h"

const struct field name_value_fields[] = {
    FIELD("name", 1, STRING, .description = "Its name."),
    FIELD("value", 2, STRING, .description = "Its value, as a string."),
    {0},
};

static const struct field port_fields[] = {
    FIELD("name", 1, STRING, .description = "In a revision: http1 (the default) or h2c."),
    CORE_ONLY("hostPort", 2, INT32, 0, .gate = FEATURE_HOST_NETWORK,
              .description = "A port of the machine. Not supported: use a Service."),
    FIELD("containerPort", 3, INT32,
          .description = "Where the app listens. A revision gets it in PORT; the default is 8080."),
    FIELD("protocol", 4, STRING, .description = "TCP by default, and always in a revision."),
    CORE_ONLY("hostIP", 5, STRING, 0, .description = "The machine's address for hostPort."),
    {0},
};

static const struct field key_selector_fields[] = {
    INLINE(1, name_reference_fields),
    FIELD("key", 2, STRING, .description = "The key whose value is taken."),
    NULLABLE("optional", 3, BOOL, .description = "Whether the pod may start without it."),
    {0},
};

static const struct field env_source_fields[] = {
    NULLABLE("fieldRef", 1, OBJECT, .fields = field_selector_fields, .gate = FEATURE_FIELD_REF,
             .description = "A field of the pod, such as metadata.name."),
    NULLABLE("resourceFieldRef", 2, OBJECT, .fields = resource_selector_fields,
             .gate = FEATURE_FIELD_REF, .description = "A request or a limit of a container."),
    NULLABLE("configMapKeyRef", 3, OBJECT, .fields = key_selector_fields,
             .description = "One key of a ConfigMap."),
    NULLABLE("secretKeyRef", 4, OBJECT, .fields = key_selector_fields,
             .description = "One key of a Secret."),
    {0},
};

static const struct field env_fields[] = {
    INLINE(0, name_value_fields),
    OBJECT("valueFrom", 3, env_source_fields,
           .description = "Where to find the value, in place of value."),
    {0},
};

static const struct field env_reference_fields[] = {
    INLINE(1, name_reference_fields),
    NULLABLE("optional", 2, BOOL, .description = "Whether the pod may start without it."),
    {0},
};

static const struct field env_from_fields[] = {
    FIELD("prefix", 1, STRING, .description = "Put before each variable's name."),
    NULLABLE("configMapRef", 2, OBJECT, .fields = env_reference_fields,
             .description = "Each key of this ConfigMap becomes a variable."),
    NULLABLE("secretRef", 3, OBJECT, .fields = env_reference_fields,
             .description = "Each key of this Secret becomes a variable."),
    {0},
};

static const struct field resources_fields[] = {
    MAP("limits", 1, QUANTITY,
        .description = "The most that it may use. Above cpu it is slowed; above memory, killed."),
    MAP("requests", 2, QUANTITY,
        .description = "What the machine must have room for before the pod starts."),
    CORE_ONLY("claims", 0, OPAQUE, FIELD_LIST,
              .description = "Dynamically allocated devices. Not supported."),
    {0},
};

static const struct field mount_fields[] = {
    FIELD("name", 1, STRING, .description = "One of the pod's volumes."),
    FIELD("readOnly", 2, BOOL, .description = "Forbids writing through this mount."),
    FIELD("mountPath", 3, STRING, .description = "Where it appears in the container."),
    FIELD("subPath", 4, STRING, .description = "Mounts only this file or folder of the volume."),
    FIELD("mountPropagation", 5, STRING, .gate = FEATURE_MOUNT_PROPAGATION,
          .description = "Only None is supported."),
    CORE_ONLY("subPathExpr", 6, STRING, 0,
              .description = "Like subPath, with $(NAME) replaced from the environment."),
    CORE_ONLY("recursiveReadOnly", 7, STRING, 0,
              .description = "Disabled or IfPossible; only the mount itself is read-only."),
    {0},
};

static const struct field exec_fields[] = {
    STRINGS("command", 1, .description = "The program and its arguments, with no shell."),
    {0},
};

static const struct field http_get_fields[] = {
    FIELD("path", 1, STRING, .description = "The path to request."),
    FIELD("port", 2, INT_OR_STRING,
          .description = "A number or a port's name. In a revision, the serving port by default."),
    FIELD("host", 3, STRING, .description = "Only the pod itself can be reached."),
    FIELD("scheme", 4, STRING, .description = "HTTP (the default) or HTTPS."),
    OBJECTS("httpHeaders", 5, name_value_fields, .description = "Added to the request."),
    {0},
};

static const struct field tcp_socket_fields[] = {
    FIELD("port", 1, INT_OR_STRING,
          .description = "A number or a port's name. In a revision, the serving port by default."),
    FIELD("host", 2, STRING, .description = "Only the pod itself can be reached."),
    {0},
};

static const struct field grpc_fields[] = {
    FIELD("port", 1, INT32, .description = "Where the health service listens."),
    FIELD("service", 2, STRING,
          .description = "The name to ask about. Empty means the whole server."),
    {0},
};

static const struct field action_fields[] = {
    NULLABLE("exec", 1, OBJECT, .fields = exec_fields,
             .description = "Runs a command in the container. Exit code 0 passes."),
    NULLABLE("httpGet", 2, OBJECT, .fields = http_get_fields,
             .description = "Sends a GET. A status from 200 to 399 passes."),
    NULLABLE("tcpSocket", 3, OBJECT, .fields = tcp_socket_fields,
             .description = "Passes if the port takes a connection."),
    {0},
};

static const struct field probe_handler_fields[] = {
    INLINE(0, action_fields),
    NULLABLE("grpc", 4, OBJECT, .fields = grpc_fields,
             .description = "Calls gRPC's standard health check."),
    {0},
};

static const struct field probe_fields[] = {
    INLINE(1, probe_handler_fields),
    FIELD("initialDelaySeconds", 2, INT32, .description = "The wait before the first try."),
    FIELD("timeoutSeconds", 3, INT32, .description = "How long one try may take."),
    FIELD("periodSeconds", 4, INT32, .description = "The time between tries."),
    FIELD("successThreshold", 5, INT32, .description = "How many passes in a row make it healthy."),
    FIELD("failureThreshold", 6, INT32,
          .description = "How many failures in a row make it unhealthy."),
    FIELD("terminationGracePeriodSeconds", 7, INT64,
          .description = "Replaces the pod's when this probe stops the container."),
    {0},
};

static const struct field sleep_fields[] = {
    FIELD("seconds", 1, INT64, .description = "How long to wait."),
    {0},
};

static const struct field hook_fields[] = {
    INLINE(0, action_fields),
    NULLABLE("sleep", 4, OBJECT, .fields = sleep_fields, .description = "Only waits."),
    {0},
};

static const struct field lifecycle_fields[] = {
    OBJECT("postStart", 1, hook_fields, .description = "Runs once the container has started."),
    OBJECT("preStop", 2, hook_fields,
           .description = "Runs before the container gets its stop signal."),
    FIELD("stopSignal", 3, STRING, .description = "Not supported: set STOPSIGNAL in the image."),
    {0},
};

static const struct field capabilities_fields[] = {
    STRINGS("add", 1, .gate = FEATURE_ADD_CAPABILITIES,
            .description = "Given beyond the default set, such as IPC_LOCK."),
    STRINGS("drop", 2, .description = "Taken away. ALL takes every one."),
    {0},
};

const struct field selinux_fields[] = {
    FIELD("user", 1, STRING, .description = "The label's user."),
    FIELD("role", 2, STRING, .description = "The label's role."),
    FIELD("type", 3, STRING, .description = "The label's type."),
    FIELD("level", 4, STRING, .description = "The label's level."),
    {0},
};

const struct field profile_fields[] = {
    FIELD("type", 1, STRING,
          .description = "RuntimeDefault or Unconfined. Localhost is not supported."),
    FIELD("localhostProfile", 2, STRING,
          .description = "The profile's name, for the type Localhost."),
    {0},
};

static const struct field security_context_fields[] = {
    NULLABLE("capabilities", 1, OBJECT, .fields = capabilities_fields,
             .description = "Changes to its Linux capabilities."),
    NULLABLE("privileged", 2, BOOL,
             .description = "True is always refused: add the capabilities that it needs."),
    CORE_ONLY("seLinuxOptions", 3, OBJECT, 0, .fields = selinux_fields,
              .description = "No effect."),
    NULLABLE("runAsUser", 4, INT64, .description = "The user ID, in place of the image's."),
    NULLABLE("runAsNonRoot", 5, BOOL, .description = "Refuses to start it as user 0."),
    NULLABLE("readOnlyRootFilesystem", 6, BOOL, .description = "Lets it write only to volumes."),
    NULLABLE("allowPrivilegeEscalation", 7, BOOL,
             .description = "False keeps setuid programs from gaining rights."),
    NULLABLE("runAsGroup", 8, INT64, .description = "The group ID, in place of the image's."),
    CORE_ONLY("procMount", 9, STRING, 0, .description = "Only Default is supported."),
    OBJECT("seccompProfile", 11, profile_fields, .description = "The filter on its system calls."),
    CORE_ONLY("appArmorProfile", 12, OBJECT, 0, .fields = profile_fields,
              .description = "No effect."),
    {0},
};

const struct field container_fields[] = {
    FIELD("name", 1, STRING,
          .description = "Unique within the pod. A revision's gets one by default."),
    FIELD("image", 2, STRING, .description = "An OCI image. A revision pins its tag to a digest."),
    STRINGS("command", 3, .description = "Replaces the image's entrypoint."),
    STRINGS("args", 4, .description = "Replace the image's command."),
    FIELD("workingDir", 5, STRING, .description = "Replaces the image's working directory."),
    OBJECTS("ports", 6, port_fields, .merge_key = "containerPort",
            .description =
                "Where it listens. A revision has at most one port, which takes its requests."),
    OBJECTS("env", 7, env_fields, .merge_key = "name",
            .description = "Environment variables. $(NAME) in a value stands for an earlier one."),
    OBJECT("resources", 8, resources_fields,
           .description = "Its requests and limits, such as cpu and memory."),
    OBJECTS("volumeMounts", 9, mount_fields, .merge_key = "mountPath",
            .description = "Where the pod's volumes appear in it."),
    OBJECT("livenessProbe", 10, probe_fields,
           .description = "The container is restarted when this fails."),
    OBJECT("readinessProbe", 11, probe_fields,
           .description = "The pod gets requests only while this passes."),
    CORE_ONLY("lifecycle", 12, OBJECT, 0, .fields = lifecycle_fields,
              .description = "Hooks for its start and its stop."),
    FIELD("terminationMessagePath", 13, STRING,
          .description = "A file in which it can leave the cause of its end."),
    FIELD("imagePullPolicy", 14, STRING, .description = "Always, IfNotPresent or Never."),
    OBJECT("securityContext", 15, security_context_fields,
           .description = "Its user and its rights. Overrides the pod's."),
    CORE_ONLY("stdin", 16, BOOL, 0,
              .description = "Not supported: a container's input is always at its end."),
    CORE_ONLY("stdinOnce", 17, BOOL, 0, .description = "Concerns stdin only."),
    CORE_ONLY("tty", 18, BOOL, 0, .description = "Not supported."),
    OBJECTS("envFrom", 19, env_from_fields,
            .description = "Whole ConfigMaps and Secrets as variables. env overrides them."),
    FIELD("terminationMessagePolicy", 20, STRING, .description = "File, or FallbackToLogsOnError."),
    OBJECT("startupProbe", 22, probe_fields,
           .description = "Holds the other probes back until it has passed."),
    CORE_ONLY("resizePolicy", 0, OPAQUE, FIELD_LIST,
              .description = "No effect: a pod's resources never change."),
    CORE_ONLY("restartPolicy", 24, STRING, 0,
              .description = "Always makes an init container a sidecar that keeps running."),
    {0},
};
