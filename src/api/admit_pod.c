/* What Kubernetes asks of any pod spec. Upstream Knative leaves much of it to the Deployment, where
 * a mistake shows late and only in a condition; here a revision is refused at once. */
#include "api/admission.h"
#include "api/image_ref.h"
#include "api/schema_tables.h"
#include "base/alloc.h"
#include "base/quantity.h"

/* secure-pod-defaults lets through what it would fill in itself. */
static bool is_secure_default(const struct config *config, enum feature gate, const json_t *value)
{
    if (config->features.secure_pod_defaults == SECURE_POD_DISABLED)
        return false;
    if (gate == FEATURE_ADD_CAPABILITIES)
        return json_array_size(value) == 1 &&
               text_eq(json_string_value(json_array_get(value, 0)), "NET_BIND_SERVICE");
    return gate == FEATURE_SECURITY_CONTEXT && json_object_size(value) == 1 &&
           text_in(obj_str(value, "seccompProfile.type"), WORDS("RuntimeDefault", "Unconfined"));
}

void check_gates(const struct spot *spot, const struct field *fields, bool in_revision)
{
    const struct config *config = spot->admission->config;
    obj_each_key(key, spot->json) {
        const struct field *field = schema_find(fields, key);
        if (!field || (!field->gate && !field->fields))
            continue;
        struct spot member = spot_key(spot, key);
        if (!config->features.on[field->gate] &&
            (in_revision || feature_reaches_host(field->gate)) &&
            !is_secure_default(config, field->gate, member.json))
            refuse_feature(&member, NULL, field->gate);
        check_gates(&member, field->fields, in_revision);
        spot_each(item, &member, NULL)
            check_gates(&item, field->fields, in_revision);
    }
}

static const char *env_name_fault(const char *name)
{
    for (; *name; name++)
        if (*name == '=' || *name < ' ' || *name > '~')
            return "must be printable ASCII without '='";
    return NULL;
}

static void check_env_source(const struct spot *source)
{
    check_choice(source, WORDS("fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef"));
    check_field_ref(source);
    for (const char *const *name = WORDS("configMapKeyRef", "secretKeyRef"); *name; name++) {
        struct spot reference = spot_at(source, *name);
        if (!reference.json)
            continue;
        check_present(&reference, "name");
        check_present(&reference, "key");
        check_name(&reference, "key", name_fault_data_key);
    }
}

static void check_env(const struct spot *container)
{
    spot_each(variable, container, "env") {
        check_present(&variable, "name");
        check_name(&variable, "name", env_name_fault);
        struct spot source = spot_at(&variable, "valueFrom");
        if (source.json && obj_get(variable.json, "value"))
            refuse(&source, NULL, "must not be set together with value");
        if (source.json)
            check_env_source(&source);
    }
    spot_each(source, container, "envFrom") {
        check_choice(&source, WORDS("configMapRef", "secretRef"));
        check_name(&source, "prefix", env_name_fault);
        if (obj_get(source.json, "configMapRef"))
            check_present(&source, "configMapRef.name");
        if (obj_get(source.json, "secretRef"))
            check_present(&source, "secretRef.name");
    }
}

/* 0 for one that is absent. */
static int64_t amount_of(const json_t *amounts, const char *name)
{
    scoped(err_fini) struct err ignored = {0};
    const json_t *value = json_object_get(amounts, name);
    int64_t milli;
    return value && quantity_from_json(value, &milli, &ignored) ? milli : 0;
}

static void check_amounts(const struct spot *amounts)
{
    obj_each_key(name, amounts->json) {
        bool standard = text_in(name, WORDS("cpu", "memory", "ephemeral-storage")) ||
                        text_has_prefix(name, "hugepages-");
        int64_t milli = amount_of(amounts->json, name);
        if (!standard && (!strchr(name, '/') || name_fault_qualified(name)))
            refuse(amounts, name,
                   "must be cpu, memory, ephemeral-storage or a name such as nvidia.com/gpu");
        else if (milli < 0)
            refuse(amounts, name, "must not be negative");
        else if (!standard && milli % 1000)
            refuse(amounts, name, "must be an integer");
    }
}

static void check_resources(const struct spot *container)
{
    struct spot requests = spot_at(container, "resources.requests");
    struct spot limits = spot_at(container, "resources.limits");
    check_amounts(&requests);
    check_amounts(&limits);
    obj_each_key(name, limits.json)
        if (json_object_get(requests.json, name) &&
            amount_of(requests.json, name) > amount_of(limits.json, name))
            refuse(&requests, name, "must not be above the limit, which is %s",
                   json_string_value(json_object_get(limits.json, name)));
}

static void check_probe(const struct spot *probe)
{
    check_choice(probe, WORDS("httpGet", "tcpSocket", "exec", "grpc"));
    if (obj_get(probe->json, "exec"))
        check_present(probe, "exec.command");
    check_word(probe, "httpGet.scheme", WORDS("HTTP", "HTTPS"));
    spot_each(header, probe, "httpGet.httpHeaders")
        check_present(&header, "name");
    for (const char *const *port = WORDS("httpGet.port", "tcpSocket.port", "grpc.port"); *port;
         port++)
        check_range(probe, *port, 1, UINT16_MAX);
    for (const char *const *count = WORDS("initialDelaySeconds", "timeoutSeconds", "periodSeconds",
                                          "successThreshold", "failureThreshold");
         *count; count++)
        check_range(probe, *count, 0, INT32_MAX);
}

/* Of a pod or a container. */
static void check_security_context(const struct spot *owner)
{
    struct spot context = spot_at(owner, "securityContext");
    if (!context.json)
        return;
    for (const char *const *id = WORDS("runAsUser", "runAsGroup", "fsGroup"); *id; id++)
        check_range(&context, *id, 0, INT32_MAX);
    spot_each(group, &context, "supplementalGroups")
        if (json_integer_value(group.json) < 0 || json_integer_value(group.json) > INT32_MAX)
            refuse(&group, NULL, "must be between 0 and %d", INT32_MAX);
    check_word(&context, "seccompProfile.type", WORDS("RuntimeDefault", "Unconfined", "Localhost"));
    if (obj_bool(context.json, "privileged", false))
        refuse(&context, "privileged",
               "must not be true: add the capabilities that it needs instead");
}

static void check_image(const struct spot *container)
{
    scoped(err_fini) struct err err = {0};
    struct image_ref ref;
    if (check_present(container, "image") &&
        !image_ref_parse(obj_str(container->json, "image"), &ref, &err))
        refuse(container, "image", "%s", err.message);
    check_word(container, "imagePullPolicy", WORDS("Always", "IfNotPresent", "Never"));
}

static void check_container(const struct spot *container, bool init, bool in_revision)
{
    check_present(container, "name");
    check_name(container, "name", name_fault_label);
    check_unique(container, "name");
    check_image(container);
    check_env(container);
    check_resources(container);
    check_security_context(container);
    check_mounts(container, obj_get(container->up->json, "volumes"), in_revision);
    check_word(container, "terminationMessagePolicy", WORDS("File", "FallbackToLogsOnError"));
    spot_each(port, container, "ports") {
        if (!in_revision)
            check_present(&port, "containerPort");
        check_range(&port, "containerPort", 1, UINT16_MAX);
        check_word(&port, "protocol", in_revision ? WORDS("TCP") : WORDS("TCP", "UDP", "SCTP"));
    }
    for (const char *const *name = WORDS("readinessProbe", "livenessProbe", "startupProbe"); *name;
         name++) {
        struct spot probe = spot_at(container, *name);
        if (probe.json && init && !obj_get(container->json, "restartPolicy"))
            refuse(&probe, NULL, "must not be set in an init container");
        else if (probe.json)
            check_probe(&probe);
    }
}

static void check_scheduling(const struct spot *spec)
{
    check_labels(spec, "nodeSelector");
    spot_each(toleration, spec, "tolerations") {
        check_name(&toleration, "key", name_fault_qualified);
        check_word(&toleration, "operator", WORDS("Equal", "Exists"));
        check_word(&toleration, "effect", WORDS("NoSchedule", "PreferNoSchedule", "NoExecute"));
    }
    spot_each(
        term, spec,
        "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms")
        check_selector(&term, NULL);
}

/* These end up in /etc/hosts and /etc/resolv.conf. */
static void check_name_resolution(const struct spot *spec)
{
    check_name(spec, "hostname", name_fault_label);
    check_name(spec, "subdomain", name_fault_label);
    check_word(spec, "dnsPolicy",
               WORDS("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"));
    if (text_eq(obj_str(spec->json, "dnsPolicy"), "None"))
        check_present(spec, "dnsConfig.nameservers");
    spot_each(server, spec, "dnsConfig.nameservers")
        check_ip(&server, NULL);
    spot_each(domain, spec, "dnsConfig.searches")
        check_name(&domain, NULL, name_fault_rooted);
    spot_each(option, spec, "dnsConfig.options") {
        check_present(&option, "name");
        check_name(&option, "name", name_fault_label_value);
        check_name(&option, "value", name_fault_label_value);
    }
    spot_each(alias, spec, "hostAliases") {
        check_present(&alias, "ip");
        check_ip(&alias, "ip");
        spot_each(host, &alias, "hostnames")
            check_name(&host, NULL, name_fault_subdomain);
    }
}

/* Knative's conformance suite looks for "VALUE: PATH\nRULE" in the message. */
static void check_service_account(const struct spot *spec)
{
    const char *name = obj_str(spec->json, "serviceAccountName");
    if (!name || !name_fault_subdomain(name))
        return;
    scoped(free_drop) char *path = spot_path(spec, "serviceAccountName");
    refuse(spec, "serviceAccountName", "invalid value: %s: %s\n%s", name, path,
           name_fault_subdomain(name));
}

/* Mounts are looked up among the volumes, so both lists are bounded before that. */
static bool check_sizes(const struct spot *spec)
{
    enum {
        ITEMS_MAX = 256
    };
    bool ok = true;
    for (const char *const *list = WORDS("containers", "initContainers", "volumes"); *list;
         list++) {
        if (json_array_size(obj_get(spec->json, *list)) > ITEMS_MAX) {
            refuse(spec, *list, "must have at most %d items", ITEMS_MAX);
            ok = false;
        }
    }
    return ok;
}

bool check_pod_spec(const struct spot *spec, bool in_revision)
{
    if (!check_sizes(spec))
        return false;
    check_gates(spec, pod_spec_fields, in_revision);
    check_present(spec, "containers");
    spot_each(container, spec, "containers")
        check_container(&container, false, in_revision);
    spot_each(container, spec, "initContainers") {
        const char *name = obj_str(container.json, "name");
        check_container(&container, true, in_revision);
        if (name && obj_find(obj_get(spec->json, "containers"), "name", name))
            refuse(&container, "name", "duplicate value \"%s\"", name);
    }
    check_volumes(spec);
    check_security_context(spec);
    check_scheduling(spec);
    check_name_resolution(spec);
    check_service_account(spec);
    check_range(spec, "terminationGracePeriodSeconds", 0, INT32_MAX);
    return true;
}
