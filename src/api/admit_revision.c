/* The spec of a revision: Knative's defaults, and its rules on top of those of any pod. */
#include <stdio.h>

#include "api/admission.h"
#include "api/napping.h"
#include "api/template.h"
#include "base/alloc.h"

json_t *serving_container(const json_t *pod_spec)
{
    const json_t *containers = obj_get(pod_spec, "containers");
    obj_each(container, containers)
        if (json_array_size(containers) == 1 || json_array_size(obj_get(container, "ports")))
            return container;
    return NULL;
}

static void name_containers(const struct spot *spec, const char *list, const char *template,
                            json_t *taken)
{
    scoped(free_drop) char *base = NULL;
    bool several = json_array_size(obj_get(spec->json, list)) > 1;
    unsigned next = 0;
    spot_each(container, spec, list) {
        if (obj_get(container.json, "name"))
            continue;
        scoped(err_fini) struct err ignored = {0};
        base = base ?: template_container(template, spec->admission->object, &ignored);
        if (!base)
            return; /* the name is then missing, and refused */
        struct name_text name = child_name(base, "");
        for (bool number = several; number || json_object_get(taken, name.text); number = false) {
            char suffix[16];
            snprintf(suffix, sizeof suffix, "-%u", next++);
            name = child_name(base, suffix);
        }
        obj_set_str(container.json, "name", name.text);
    }
}

static void default_names(const struct spot *spec)
{
    const struct config_defaults *defaults = &spec->admission->config->defaults;
    json_auto_t *taken = json_object();
    for (const char *const *list = WORDS("containers", "initContainers"); *list; list++)
        spot_each(container, spec, *list)
            json_object_set_new(taken, obj_str(container.json, "name") ?: "", json_true());
    name_containers(spec, "containers", defaults->container_name_template, taken);
    name_containers(spec, "initContainers", defaults->init_container_name_template, taken);
}

static void default_amounts(json_t *container, const char *path,
                            const struct config_resources *amounts)
{
    const char *const rows[][2] = {
        {"cpu", amounts->cpu},
        {"memory", amounts->memory},
        {"ephemeral-storage", amounts->ephemeral_storage},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        if (!rows[i][1] || obj_get(obj_get(container, path), rows[i][0]))
            continue;
        json_auto_t *amount = json_string(rows[i][1]);
        obj_set(obj_ensure(container, path), rows[i][0], prune_quantity(amount));
    }
}

static void default_readiness(json_t *container, bool serves)
{
    json_t *probe =
        serves ? obj_ensure(container, "readinessProbe") : obj_get(container, "readinessProbe");
    if (!probe)
        return;
    if (serves && !obj_get(probe, "httpGet") && !obj_get(probe, "exec") && !obj_get(probe, "grpc"))
        obj_ensure(probe, "tcpSocket");
    default_int(probe, "successThreshold", 1);
    if (obj_get(probe, "periodSeconds")) {
        default_int(probe, "failureThreshold", 3);
        default_int(probe, "timeoutSeconds", 1);
    }
}

static void default_mounts(const struct spot *spec)
{
    json_auto_t *writable = json_object();
    spot_each(volume, spec, "volumes")
        if (obj_get(volume.json, "emptyDir") || obj_get(volume.json, "persistentVolumeClaim") ||
            obj_get(volume.json, "ephemeral"))
            json_object_set_new(writable, obj_str(volume.json, "name"), json_true());
    for (const char *const *list = WORDS("containers", "initContainers"); *list; list++)
        spot_each(container, spec, *list)
            spot_each(mount, &container, "volumeMounts")
                if (!json_object_get(writable, obj_str(mount.json, "name")))
                    obj_set(mount.json, "readOnly", json_true());
}

static void default_security(json_t *container, const json_t *pod_context,
                             enum secure_pod_defaults level)
{
    if (level == SECURE_POD_DISABLED)
        return;
    json_t *context = obj_ensure(container, "securityContext");
    default_bool(context, "allowPrivilegeEscalation", false);
    if (!obj_get(pod_context, "seccompProfile.type"))
        default_text(context, "seccompProfile.type", "RuntimeDefault");
    if (level == SECURE_POD_ENABLED && !obj_get(pod_context, "runAsNonRoot"))
        default_bool(context, "runAsNonRoot", true);
    if (obj_get(context, "capabilities"))
        return;
    obj_set(context, "capabilities.drop", json_pack("[s]", "ALL"));
    obj_each(port, obj_get(container, "ports"))
        if (obj_int(port, "containerPort", USER_PORT_DEFAULT) < 1024)
            obj_set(context, "capabilities.add", json_pack("[s]", "NET_BIND_SERVICE"));
}

static void default_timeouts(json_t *spec, const struct config_defaults *defaults)
{
    int64_t timeout = obj_int(spec, "timeoutSeconds", 0) ?: defaults->timeout_seconds;
    obj_set(spec, "timeoutSeconds", json_integer(timeout));
    if (defaults->response_start_timeout_seconds &&
        defaults->response_start_timeout_seconds < timeout)
        default_int(spec, "responseStartTimeoutSeconds", defaults->response_start_timeout_seconds);
    if (defaults->idle_timeout_seconds && defaults->idle_timeout_seconds < timeout)
        default_int(spec, "idleTimeoutSeconds", defaults->idle_timeout_seconds);
}

void default_revision_spec(struct admission *admission, const char *path)
{
    const struct config_defaults *defaults = &admission->config->defaults;
    obj_ensure(admission->object, path);
    struct spot spec = spot_at(&admission->root, path);
    default_timeouts(spec.json, defaults);
    default_int(spec.json, "containerConcurrency", defaults->container_concurrency);
    if (!admission->old && defaults->enable_service_links != CONFIG_UNSET)
        default_bool(spec.json, "enableServiceLinks", defaults->enable_service_links == CONFIG_ON);
    default_names(&spec);
    default_mounts(&spec);

    const json_t *serving = serving_container(spec.json);
    spot_each(container, &spec, "containers") {
        default_amounts(container.json, "resources.requests", &defaults->requests);
        default_amounts(container.json, "resources.limits", &defaults->limits);
        default_readiness(container.json, container.json == serving);
    }
    for (const char *const *list = WORDS("containers", "initContainers"); *list; list++)
        spot_each(container, &spec, *list)
            default_security(container.json, obj_get(spec.json, "securityContext"),
                             admission->config->features.secure_pod_defaults);
}

/* knap has no sidecar, but keeps its ports and name free so that manifests stay portable. */
static void check_reserved(const struct spot *container, bool serves)
{
    static const int64_t reserved_ports[] = {8008, 8012, 8013, 8022, 9090, 9091};
    if (text_eq(obj_str(container->json, "name"), "queue-proxy"))
        refuse(container, "name", "\"queue-proxy\" is a reserved container name");
    spot_each(port, container, "ports")
        for (size_t i = 0; i < countof(reserved_ports); i++)
            if (obj_int(port.json, "containerPort", 0) == reserved_ports[i])
                refuse(&port, "containerPort", "%d is a reserved port: use another",
                       (int)reserved_ports[i]);
    spot_each(variable, container, "env") {
        const char *name = obj_str(variable.json, "name");
        if (text_in(name, WORDS("K_SERVICE", "K_CONFIGURATION", "K_REVISION")))
            refuse(&variable, "name", "\"%s\" is a reserved environment variable", name);
        else if (serves && text_eq(name, "PORT"))
            refuse(
                &variable, "name",
                "\"PORT\" is a reserved environment variable: set ports[0].containerPort instead");
    }
}

static void check_probe_port(const struct spot *probe, const json_t *container, bool serves)
{
    const char *own = obj_str(json_array_get(obj_get(container, "ports"), 0), "name") ?: "http";
    for (const char *const *name = WORDS("httpGet", "tcpSocket"); *name; name++) {
        struct spot handler = spot_at(probe, *name);
        const char *port = obj_str(handler.json, "port");
        if (handler.json && !serves)
            check_present(&handler, "port");
        else if (port && !text_eq(port, own))
            refuse(&handler, "port",
                   "invalid value \"%s\": must be a number, or the name of the container's port",
                   port);
    }
}

static void check_probes(const struct spot *container, bool serves)
{
    const struct config_features *features = &container->admission->config->features;
    for (const char *const *name = WORDS("readinessProbe", "livenessProbe", "startupProbe"); *name;
         name++) {
        struct spot probe = spot_at(container, *name);
        if (probe.json && !serves && !features->on[FEATURE_MULTI_CONTAINER_PROBING])
            refuse_feature(&probe, NULL, FEATURE_MULTI_CONTAINER_PROBING);
        else if (probe.json)
            check_probe_port(&probe, container->json, serves);
    }
    struct spot readiness = spot_at(container, "readinessProbe");
    for (const char *const *name = WORDS("failureThreshold", "timeoutSeconds"); *name; name++)
        if (obj_get(readiness.json, *name) && !obj_get(readiness.json, "periodSeconds"))
            refuse(&readiness, *name, "is disallowed when periodSeconds is zero");
}

static void check_containers(const struct spot *spec)
{
    const json_t *serving = serving_container(spec->json);
    size_t count = json_array_size(obj_get(spec->json, "containers")), ports = 0;
    if (count > 1 && !spec->admission->config->features.on[FEATURE_MULTI_CONTAINER])
        refuse_feature(spec, "containers[1]", FEATURE_MULTI_CONTAINER);
    if (count > 1 && !serving)
        refuse(spec, "containers[*].ports",
               "one of several containers must have the port that takes requests");
    spot_each(container, spec, "containers") {
        check_reserved(&container, container.json == serving);
        check_probes(&container, container.json == serving);
        spot_each(port, &container, "ports") {
            check_word(&port, "name", WORDS("http1", "h2c"));
            if (ports++)
                refuse(&port, NULL, "only a single port is allowed across all containers");
        }
    }
    spot_each(container, spec, "initContainers")
        check_reserved(&container, false);
}

static bool is_mounted(const json_t *spec, const char *volume)
{
    for (const char *const *list = WORDS("containers", "initContainers"); *list; list++)
        obj_each(container, obj_get(spec, *list))
            if (obj_find(obj_get(container, "volumeMounts"), "name", volume))
                return true;
    return false;
}

static void check_volume_use(const struct spot *spec)
{
    const bool *on = spec->admission->config->features.on;
    spot_each(volume, spec, "volumes") {
        const char *name = obj_str(volume.json, "name");
        const json_t *claim = obj_get(volume.json, "persistentVolumeClaim");
        if (name && !is_mounted(spec->json, name))
            refuse(&volume, "name", "volume \"%s\" is not mounted", name);
        if (claim && !obj_bool(claim, "readOnly", false) && !on[FEATURE_PERSISTENT_VOLUME_WRITE])
            refuse(&volume, "persistentVolumeClaim.readOnly",
                   "must be true while the feature flag %s is off in ConfigMap config-features",
                   feature_key(FEATURE_PERSISTENT_VOLUME_WRITE));
    }
}

/* The annotations lie beside the spec: in a template, or at the top of a Revision. */
static void check_napping(const struct spot *spec)
{
    struct admission *a = spec->admission;
    bool in_template = obj_get(a->object, "spec.template.spec") == spec->json;
    struct spot annotations = spot_at(&a->root, in_template ? "spec.template.metadata.annotations"
                                                            : "metadata.annotations");
    scoped(err_fini) struct err faults = {0};
    struct napping napping;
    napping_parse(annotations.json, &napping, &faults);
    refuse_all(&annotations, &faults);
    obj_each_key(key, annotations.json)
        if (napping_suggest(key))
            caution(a, "annotation %s has no effect: did you mean %s?", key, napping_suggest(key));
    if (a->request->on_kubernetes && napping_enabled(&napping))
        caution(a, "pods nap only in standalone mode; on Kubernetes an idle pod is stopped");

    napping_parse(obj_get(a->object, "metadata.annotations"), &napping, NULL);
    if (in_template && napping_enabled(&napping))
        caution(a, "the annotations for napping must be under spec.template.metadata.annotations");
}

void check_revision_spec(const struct spot *spec)
{
    check_napping(spec);
    const struct config_defaults *defaults = &spec->admission->config->defaults;
    long long timeout = obj_int(spec->json, "timeoutSeconds", 0);
    if (timeout > defaults->max_timeout_seconds)
        refuse(spec, "timeoutSeconds",
               "expected 0 <= %lld <= %d: lower it, or raise max-revision-timeout-seconds in "
               "ConfigMap config-defaults of namespace " SYSTEM_NAMESPACE,
               timeout, defaults->max_timeout_seconds);
    else
        check_range(spec, "timeoutSeconds", 0, defaults->max_timeout_seconds);
    check_range(spec, "responseStartTimeoutSeconds", 0, INT32_MAX);
    check_range(spec, "idleTimeoutSeconds", 0, INT32_MAX);
    check_range(spec, "containerConcurrency", defaults->allow_container_concurrency_zero ? 0 : 1,
                defaults->container_concurrency_max);
    if (obj_bool(spec->json, "automountServiceAccountToken", false))
        refuse(spec, "automountServiceAccountToken", "must be false or absent");
    if (check_pod_spec(spec, true)) {
        check_containers(spec);
        check_volume_use(spec);
    }
}
