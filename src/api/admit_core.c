/* The built-in kinds that run things or lead to them. Only defaults that a reader could not guess
 * are stored: the node knows those of probes and pull policies, and objects stay small. */
#include "api/admission.h"
#include "api/selector.h"
#include "base/address.h"

static bool by_client(const struct admission *a)
{
    return a->request->user != NULL;
}

void namespace_defaults(struct admission *a)
{
    if (!name_fault_label(obj_name(a->object)))
        obj_set_label(a->object, "kubernetes.io/metadata.name", obj_name(a->object));
}

static void default_protocols(const struct spot *owner, const char *ports)
{
    spot_each(port, owner, ports)
        default_text(port.json, "protocol", "TCP");
}

static void default_pod_spec(struct admission *a, const char *path)
{
    obj_ensure(a->object, path);
    struct spot spec = spot_at(&a->root, path);
    default_text(spec.json, "restartPolicy", "Always");
    default_text(spec.json, "dnsPolicy", "ClusterFirst");
    default_text(spec.json, "serviceAccountName", obj_str(spec.json, "serviceAccount"));
    default_int(spec.json, "terminationGracePeriodSeconds", 30);
    spot_each(container, &spec, "containers")
        default_protocols(&container, "ports");
    spot_each(volume, &spec, "volumes")
        if (json_object_size(volume.json) == 1)
            obj_ensure(volume.json, "emptyDir");
}

void pod_defaults(struct admission *a)
{
    default_pod_spec(a, "spec");
}

/* The node's own Pods record what already runs, from a template that was admitted. */
void pod_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    if (!by_client(a))
        return;
    check_immutable(a, "spec");
    if (a->old)
        return;
    check_pod_spec(&spec, false);
    check_word(&spec, "restartPolicy", WORDS("Always", "OnFailure", "Never"));
}

void deployment_defaults(struct admission *a)
{
    json_t *spec = obj_ensure(a->object, "spec");
    default_int(spec, "replicas", 1);
    default_int(spec, "revisionHistoryLimit", 10);
    default_int(spec, "progressDeadlineSeconds", 600);
    default_text(spec, "strategy.type", "RollingUpdate");
    if (text_eq(obj_str(spec, "strategy.type"), "RollingUpdate")) {
        default_text(spec, "strategy.rollingUpdate.maxSurge", "25%");
        default_text(spec, "strategy.rollingUpdate.maxUnavailable", "25%");
    }
    default_pod_spec(a, "spec.template.spec");
}

static const char *percentage_fault(const char *text)
{
    uint64_t percent;
    bool ok = text_has_suffix(text, "%") &&
              slice_to_u64((struct slice){text, strlen(text) - 1}, INT32_MAX, &percent);
    return ok ? NULL : "must be an integer, or a percentage such as 25%";
}

static void check_strategy(const struct spot *spec)
{
    struct spot rolling = spot_at(spec, "strategy.rollingUpdate");
    check_word(spec, "strategy.type", WORDS("RollingUpdate", "Recreate"));
    if (rolling.json && text_eq(obj_str(spec->json, "strategy.type"), "Recreate"))
        refuse(&rolling, NULL, "must not be set for the type Recreate");
    size_t zeros = 0;
    for (const char *const *field = WORDS("maxSurge", "maxUnavailable"); *field; field++) {
        check_range(&rolling, *field, 0, INT32_MAX);
        check_name(&rolling, *field, percentage_fault);
        zeros +=
            obj_int(rolling.json, *field, 1) == 0 || text_eq(obj_str(rolling.json, *field), "0%");
    }
    if (zeros == 2)
        refuse(&rolling, "maxUnavailable", "must not be 0 when maxSurge is 0");
}

static void check_pod_template(const struct spot *spec)
{
    struct spot metadata = spot_at(spec, "template.metadata"), pod = spot_at(spec, "template.spec");
    scoped(err_fini) struct err err = {0};
    scoped(selector_drop) struct selector *selector =
        selector_from_json(obj_get(spec->json, "selector"), &err);
    if (!selector)
        refuse(spec, "selector", "%s", err.message);
    else if (check_present(spec, "selector") &&
             !selector_matches(selector, obj_get(metadata.json, "labels")))
        refuse(&metadata, "labels", "`selector` does not match template `labels`");
    check_labels_and_annotations(&metadata);
    check_pod_spec(&pod, false);
    check_word(&pod, "restartPolicy", WORDS("Always"));
}

void deployment_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    for (const char *const *field = WORDS("replicas", "minReadySeconds", "revisionHistoryLimit",
                                          "progressDeadlineSeconds");
         *field; field++)
        check_range(&spec, *field, 0, INT32_MAX);
    check_strategy(&spec);
    check_immutable(a, "spec.selector");
    if (admission_changes(a, "spec.template"))
        check_pod_template(&spec);
}

static bool is_external_name(const json_t *service)
{
    return text_eq(obj_str(service, "spec.type"), "ExternalName");
}

void core_service_defaults(struct admission *a)
{
    default_text(a->object, "spec.type", "ClusterIP");
    default_text(a->object, "spec.sessionAffinity", "None");
    default_protocols(&a->root, "spec.ports");
    spot_each(port, &a->root, "spec.ports")
        if (obj_get(port.json, "port"))
            default_int(port.json, "targetPort", obj_int(port.json, "port", 0));

    /* The address that the node gave it outlives a write that does not mention it. */
    const json_t *addresses = obj_get(a->old, "spec.clusterIPs");
    if (is_external_name(a->object)) {
        obj_set(a->object, "spec.clusterIP", NULL);
        obj_set(a->object, "spec.clusterIPs", NULL);
    } else if (!obj_get(a->object, "spec.clusterIP")) {
        default_text(a->object, "spec.clusterIP", obj_str(a->old, "spec.clusterIP"));
        if (addresses)
            obj_set(a->object, "spec.clusterIPs", json_deep_copy(addresses));
    }
}

static void check_ports(const struct spot *owner)
{
    bool several = json_array_size(obj_get(owner->json, "ports")) > 1;
    spot_each(port, owner, "ports") {
        if (several)
            check_present(&port, "name");
        check_name(&port, "name", name_fault_label);
        check_unique(&port, "name");
        check_present(&port, "port");
        check_word(&port, "protocol", WORDS("TCP", "UDP", "SCTP"));
        for (const char *const *number = WORDS("port", "targetPort", "nodePort"); *number; number++)
            check_range(&port, *number, 1, UINT16_MAX);
    }
}

void core_service_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    check_word(&spec, "type", WORDS("ClusterIP", "NodePort", "LoadBalancer", "ExternalName"));
    check_word(&spec, "sessionAffinity", WORDS("None", "ClientIP"));
    check_labels(&spec, "selector");
    check_ports(&spec);
    if (is_external_name(a->object)) {
        check_present(&spec, "externalName");
        check_name(&spec, "externalName", name_fault_rooted);
        return;
    }
    if (!text_eq(obj_str(spec.json, "clusterIP"), "None")) {
        check_ip(&spec, "clusterIP");
        check_present(&spec, "ports");
    }
    if (by_client(a) && obj_get(a->old, "spec.clusterIP"))
        check_immutable(a, "spec.clusterIP");
}

void endpoints_defaults(struct admission *a)
{
    spot_each(subset, &a->root, "subsets")
        default_protocols(&subset, "ports");
}

/* The gateway connects from the host, where these lead to what no pod can reach: programs that
 * listen only on loopback. Link-local ones are where a cloud keeps the host's credentials. */
static const char *endpoint_fault(const char *ip)
{
    union address address;
    if (!address_from_ip(ip, 0, &address))
        return "must be an IP address";
    const struct in6_addr *v6 = &address.v6.sin6_addr;
    bool is_v4 = address.any.sa_family == AF_INET;
    const uint8_t *v4 = is_v4                      ? (const uint8_t *)&address.v4.sin_addr
                        : IN6_IS_ADDR_V4MAPPED(v6) ? v6->s6_addr + 12
                                                   : NULL;
    bool special =
        v4 ? v4[0] == 0 || v4[0] == 127 || (v4[0] == 169 && v4[1] == 254)
           : IN6_IS_ADDR_UNSPECIFIED(v6) || IN6_IS_ADDR_LOOPBACK(v6) || IN6_IS_ADDR_LINKLOCAL(v6);
    return special ? "may not be an unspecified, loopback or link-local address" : NULL;
}

void endpoints_validate(struct admission *a)
{
    spot_each(subset, &a->root, "subsets") {
        check_ports(&subset);
        for (const char *const *list = WORDS("addresses", "notReadyAddresses"); *list; list++) {
            spot_each(address, &subset, *list) {
                check_present(&address, "ip");
                if (by_client(a))
                    check_name(&address, "ip", endpoint_fault);
                else
                    check_ip(&address, "ip");
            }
        }
    }
}

static void check_storage(const struct spot *spec, const char *size)
{
    check_present(spec, "accessModes");
    spot_each(mode, spec, "accessModes")
        check_word(&mode, NULL,
                   WORDS("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"));
    check_word(spec, "volumeMode", WORDS("Filesystem", "Block"));
    const char *amount = obj_str(spec->json, size);
    if (check_present(spec, size) && (text_eq(amount, "0") || text_has_prefix(amount, "-")))
        refuse(spec, size, "must be above zero");
}

void claim_defaults(struct admission *a)
{
    default_text(a->object, "spec.volumeMode", "Filesystem");
    default_text(a->object, "spec.volumeName", obj_str(a->old, "spec.volumeName"));
}

void claim_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    check_storage(&spec, "resources.requests.storage");
    check_name(&spec, "volumeName", name_fault_subdomain);
    check_immutable(a, "spec.accessModes");
    check_immutable(a, "spec.volumeMode");
    for (const char *const *path = WORDS("spec.volumeName", "spec.storageClassName"); *path; path++)
        if (obj_get(a->old, *path))
            check_immutable(a, *path);
    if (text_eq(obj_str(a->old, "status.phase"), "Bound") && !obj_get(a->old, "spec.volumeName"))
        check_immutable(a, "spec.volumeName"); /* it has a folder of its own */
}

void volume_defaults(struct admission *a)
{
    default_text(a->object, "spec.volumeMode", "Filesystem");
    default_text(a->object, "spec.persistentVolumeReclaimPolicy", "Retain");
}

void volume_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    check_storage(&spec, "capacity.storage");
    check_word(&spec, "persistentVolumeReclaimPolicy", WORDS("Retain", "Delete", "Recycle"));
    check_choice(&spec, WORDS("hostPath", "local", "nfs", "csi"));
    for (const char *const *path = WORDS("spec.hostPath.path", "spec.local.path"); *path; path++) {
        check_name(&a->root, *path, absolute_path_fault);
        check_immutable(a, *path);
    }
    /* Otherwise a claim would be a way around the flag for hostPath. */
    if (by_client(a) && !a->old)
        check_gates(&a->root, a->request->kind->schema, false);
}

void hpa_defaults(struct admission *a)
{
    default_int(a->object, "spec.minReplicas", 1);
    if (!obj_get(a->object, "spec.metrics"))
        obj_set(a->object, "spec.metrics",
                json_pack("[{s:s, s:{s:s, s:{s:s, s:i}}}]", "type", "Resource", "resource", "name",
                          "cpu", "target", "type", "Utilization", "averageUtilization", 80));
}

void hpa_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    check_present(&spec, "scaleTargetRef.kind");
    check_present(&spec, "scaleTargetRef.name");
    check_present(&spec, "maxReplicas");
    check_range(&spec, "minReplicas", 1, INT32_MAX);
    check_range(&spec, "maxReplicas", obj_int(spec.json, "minReplicas", 1), INT32_MAX);
    check_range(&spec, "behavior.scaleUp.stabilizationWindowSeconds", 0, 3600);
    check_range(&spec, "behavior.scaleDown.stabilizationWindowSeconds", 0, 3600);
    spot_each(metric, &spec, "metrics") {
        check_present(&metric, "type");
        check_word(&metric, "type",
                   WORDS("Resource", "ContainerResource", "Pods", "Object", "External"));
        check_choice(&metric, WORDS("resource", "containerResource", "pods", "object", "external"));
        check_range(&metric, "resource.target.averageUtilization", 1, INT32_MAX);
    }
}
