/* A StatefulSet, so that a replica that comes back finds the event log that it left. */
#include "kube/install/workload.h"

#include "api/object.h"
#include "kube/install/names.h"

enum {
    IMAGE_GROUP = 65532,
    /* Five minutes for open requests, and as long again to hand over a backlog of events. */
    GRACE_S = 630,
};

static const struct port {
    const char *name;
    enum install_port number;
    const char *service;
    int service_port;
} ports[] = {
    {"http", INSTALL_PORT_PUBLIC, INSTALL_GATEWAY_SERVICE, 80},
    {"https", INSTALL_PORT_TLS, INSTALL_GATEWAY_SERVICE, 443},
    {"http-internal", INSTALL_PORT_INTERNAL, INSTALL_INTERNAL_SERVICE, 80},
    {"https-webhook", INSTALL_PORT_WEBHOOKS, INSTALL_WEBHOOK_SERVICE, 443},
    {"http-metrics", INSTALL_PORT_METRICS, INSTALL_NAME, INSTALL_PORT_METRICS},
    {"https-peers", INSTALL_PORT_PEERS, INSTALL_NAME, INSTALL_PORT_PEERS},
    {"https-api", INSTALL_PORT_API, INSTALL_NAME, INSTALL_PORT_API},
    {"http-health", INSTALL_PORT_HEALTH, INSTALL_NAME, INSTALL_PORT_HEALTH},
};

static json_t *pod_labels(void)
{
    return json_pack("{s:s}", LABEL_APP, INSTALL_NAME);
}

static json_t *add_service(json_t *objects, const char *name)
{
    json_t *service = obj_new(KIND_CORE_SERVICE, SYSTEM_NAMESPACE, name);
    obj_set(service, "spec.selector", pod_labels());
    for (const struct port *port = ports; port < ports + countof(ports); port++)
        if (strcmp(port->service, name) == 0)
            json_array_append_new(obj_ensure_array(service, "spec.ports"),
                                  json_pack("{s:s, s:i, s:i}", "name", port->name, "port",
                                            port->service_port, "targetPort", port->number));
    json_array_append_new(objects, service);
    return service;
}

static json_t *field_variable(const char *name, const char *path)
{
    return json_pack("{s:s, s:{s:{s:s}}}", "name", name, "valueFrom", "fieldRef", "fieldPath",
                     path);
}

static json_t *probe(const char *path, int period_s, int failures)
{
    return json_pack("{s:{s:s, s:i}, s:i, s:i, s:i}", "httpGet", "path", path, "port",
                     INSTALL_PORT_HEALTH, "periodSeconds", period_s, "timeoutSeconds", 5,
                     "failureThreshold", failures);
}

json_t *workload_pod_spec(const char *image, const char *account, json_t *args)
{
    json_t *container =
        json_pack("{s:s, s:s, s:o, s:s}", "name", INSTALL_NAME, "image", image, "args", args,
                  "terminationMessagePolicy", "FallbackToLogsOnError");
    obj_set(container, "securityContext",
            json_pack("{s:b, s:b, s:{s:[s]}}", "allowPrivilegeEscalation", false,
                      "readOnlyRootFilesystem", true, "capabilities", "drop", "ALL"));
    obj_set(container, "resources.requests",
            json_pack("{s:s, s:s}", "cpu", "100m", "memory", "64Mi"));
    return json_pack("{s:s, s:b, s:{s:b, s:{s:s}}, s:[o]}", "serviceAccountName", account,
                     "enableServiceLinks", false, "securityContext", "runAsNonRoot", true,
                     "seccompProfile", "type", "RuntimeDefault", "containers", container);
}

static void finish_container(json_t *container, const struct install *install)
{
    obj_set(container, "env",
            json_pack("[o, o, o, {s:s, s:s}]", field_variable("POD_NAME", "metadata.name"),
                      field_variable("POD_NAMESPACE", "metadata.namespace"),
                      field_variable("POD_IP", "status.podIP"), "name", "KNAP_IMAGE", "value",
                      install->image));
    for (const struct port *port = ports; port < ports + countof(ports); port++)
        json_array_append_new(
            obj_ensure_array(container, "ports"),
            json_pack("{s:s, s:i}", "name", port->name, "containerPort", port->number));
    obj_set(container, "readinessProbe", probe("/readyz", 1, 3));
    obj_set(container, "livenessProbe", probe("/healthz", 10, 6));
    obj_set(container, "volumeMounts",
            json_pack("[{s:s, s:s}, {s:s, s:s}]", "name", "data", "mountPath", INSTALL_DATA_DIR,
                      "name", "tmp", "mountPath", "/tmp"));
}

static json_t *empty_dir(const char *name)
{
    return json_pack("{s:s, s:{}}", "name", name, "emptyDir");
}

static void add_volumes(json_t *set, const struct install *install)
{
    json_t *pod = obj_get(set, "spec.template.spec");
    obj_set(pod, "volumes",
            json_pack("[o, o*]", empty_dir("tmp"), install->claims ? NULL : empty_dir("data")));
    if (!install->claims)
        return;
    obj_set(set, "spec.volumeClaimTemplates",
            json_pack("[{s:{s:s}, s:{s:[s], s:s*, s:{s:{s:s}}}}]", "metadata", "name", "data",
                      "spec", "accessModes", "ReadWriteOnce", "storageClassName",
                      install->storage_class, "resources", "requests", "storage",
                      install->volume_size));
    if (!install->openshift)
        obj_set(pod, "securityContext.fsGroup", json_integer(IMAGE_GROUP));
}

static json_t *stateful_set_new(const struct install *install)
{
    const char *half = !install->eventing  ? "--serving-only"
                       : !install->serving ? "--eventing-only"
                                           : NULL;
    json_t *pod = workload_pod_spec(install->image, INSTALL_NAME,
                                    json_pack("[s, s, s*]", "serve", "--kubernetes", half));
    finish_container(json_array_get(obj_get(pod, "containers"), 0), install);
    obj_set(pod, "terminationGracePeriodSeconds", json_integer(GRACE_S));
    obj_set(pod, "affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution",
            json_pack("[{s:i, s:{s:s, s:{s:o}}}]", "weight", 100, "podAffinityTerm", "topologyKey",
                      "kubernetes.io/hostname", "labelSelector", "matchLabels", pod_labels()));

    json_t *set = obj_new(KIND_STATEFUL_SET, SYSTEM_NAMESPACE, INSTALL_NAME);
    obj_set(set, "spec",
            json_pack("{s:I, s:s, s:s, s:{s:o}, s:{s:{s:o}, s:o}}", "replicas",
                      (json_int_t)install->replicas, "serviceName", INSTALL_NAME,
                      "podManagementPolicy", "Parallel", "selector", "matchLabels", pod_labels(),
                      "template", "metadata", "labels", pod_labels(), "spec", pod));
    add_volumes(set, install);
    return set;
}

void workload_add(json_t *objects, const struct install *install)
{
    json_t *headless = add_service(objects, INSTALL_NAME);
    obj_set_str(headless, "spec.clusterIP", "None");
    obj_set(headless, "spec.publishNotReadyAddresses", json_true());
    add_service(objects, INSTALL_WEBHOOK_SERVICE);
    add_service(objects, INSTALL_INTERNAL_SERVICE);
    if (install->serving)
        obj_set_str(add_service(objects, INSTALL_GATEWAY_SERVICE), "spec.type",
                    install->service_type);

    json_t *budget = obj_new(KIND_POD_DISRUPTION_BUDGET, SYSTEM_NAMESPACE, INSTALL_NAME);
    obj_set(
        budget, "spec",
        json_pack("{s:i, s:{s:o}}", "maxUnavailable", 1, "selector", "matchLabels", pod_labels()));
    json_array_append_new(objects, budget);
    json_array_append_new(objects, stateful_set_new(install));
}
