#include "node/spec/support.h"

#include "base/alloc.h"
#include "base/text.h"
#include "node/keeper/keeper.h"
#include "node/spec/plan.h"

#define ALLOWED(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A field is at fault if it is set to anything but false, zero, empty or an allowed value. In a
 * path, "*" stands for each item of an array. */
struct rule {
    const char *path;
    const char *why;
    const char *const *allowed;
    bool warning;
};

static const char own_namespaces[] = "each pod has namespaces of its own";
static const char no_profiles[] = "knap applies no such profile";
static const char own_address[] = "a probe or hook reaches only its own pod";
static const char no_terminal[] = "a container's input is always at its end";

static const struct rule pod_rules[] = {
    {"hostNetwork", .why = own_namespaces},
    {"hostPID", .why = own_namespaces},
    {"hostIPC", .why = own_namespaces},
    {"activeDeadlineSeconds", .why = "pods have no deadline"},
    {"readinessGates", .why = "only probes decide readiness"},
    {"schedulingGates", .why = "pods are scheduled at once"},
    {"resourceClaims", .why = "there is no dynamic resource allocation"},
    {"resources", .why = "set resources on the containers"},
    {"ephemeralContainers", .why = "there are no debug containers"},
    {"setHostnameAsFQDN", .why = "a hostname is one label"},
    {"os.name", .why = "this machine runs Linux", ALLOWED("linux")},
    {"affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution.*.namespaceSelector",
     .why = "list the namespaces"},
    {"affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution.*.namespaceSelector",
     .why = "list the namespaces"},
    {"volumes.*.emptyDir.medium", .why = "use the disk or Memory", ALLOWED("Memory")},
    {"volumes.*.projected.sources.*.clusterTrustBundle", .why = "use a ConfigMap"},
    {"volumes.*.projected.sources.*.podCertificate", .why = "use a Secret"},
    {"subdomain", .why = "only Services have DNS names", .warning = true},
    {"priorityClassName", .why = "no pod displaces another", .warning = true},
    {"schedulerName", .why = "knap places every pod itself", ALLOWED("default-scheduler"), true},
    {"automountServiceAccountToken", .why = "mount a projected serviceAccountToken",
     .warning = true},
    {"securityContext.supplementalGroupsPolicy", .why = "the image's groups are kept",
     ALLOWED("Merge")},
};

static const struct rule container_rules[] = {
    {"stdin", .why = no_terminal},
    {"tty", .why = no_terminal},
    {"ports.*.hostPort", .why = "use a Service"},
    {"volumeDevices", .why = "volumes are folders"},
    {"volumeMounts.*.mountPropagation", .why = "mounts are private", ALLOWED("None")},
    {"volumeMounts.*.recursiveReadOnly", .why = "only the mount itself is read-only",
     ALLOWED("Disabled", "IfPossible")},
    {"restartPolicyRules", .why = "use the pod's restartPolicy"},
    {"env.*.valueFrom.fileKeyRef", .why = "use a ConfigMap"},
    {"securityContext.privileged", .why = "add the capabilities that it needs"},
    {"securityContext.procMount", .why = "/proc is always masked", ALLOWED("Default")},
    {"lifecycle.stopSignal", .why = "set STOPSIGNAL in the image"},
    {"lifecycle.postStart.httpGet.host", .why = own_address},
    {"lifecycle.preStop.httpGet.host", .why = own_address},
    {"resources.limits.ephemeral-storage", .why = "disk use is not limited", .warning = true},
};

/* Of the pod and of each container. */
static const struct rule security_rules[] = {
    {"securityContext.seccompProfile.type", .why = "use RuntimeDefault or Unconfined",
     ALLOWED("RuntimeDefault", "Unconfined")},
    {"securityContext.appArmorProfile.type", .why = no_profiles, ALLOWED("Unconfined"), true},
    {"securityContext.seLinuxOptions", .why = no_profiles, .warning = true},
};

static const struct rule probe_rules[] = {
    {"httpGet.host", .why = own_address, ALLOWED("127.0.0.1", "localhost")},
    {"tcpSocket.host", .why = own_address, ALLOWED("127.0.0.1", "localhost")},
};

static const char no_controller[] = "knap has no such cgroup controller here: see its log";
static const char one_user[] = "knap runs without root and without subordinate IDs";

static const struct {
    enum keeper_lack lack;
    const char *path, *why;
} lack_rules[] = {
    {KEEPER_LACKS_CPU, "containers.*.resources.limits.cpu", no_controller},
    {KEEPER_LACKS_CPU, "initContainers.*.resources.limits.cpu", no_controller},
    {KEEPER_LACKS_MEMORY, "containers.*.resources.limits.memory", no_controller},
    {KEEPER_LACKS_MEMORY, "initContainers.*.resources.limits.memory", no_controller},
    {KEEPER_LACKS_USERS, "securityContext.runAsUser", one_user},
    {KEEPER_LACKS_USERS, "securityContext.runAsGroup", one_user},
    {KEEPER_LACKS_USERS, "securityContext.fsGroup", one_user},
    {KEEPER_LACKS_USERS, "securityContext.supplementalGroups", one_user},
    {KEEPER_LACKS_USERS, "containers.*.securityContext.runAsUser", one_user},
    {KEEPER_LACKS_USERS, "containers.*.securityContext.runAsGroup", one_user},
    {KEEPER_LACKS_USERS, "initContainers.*.securityContext.runAsUser", one_user},
    {KEEPER_LACKS_USERS, "initContainers.*.securityContext.runAsGroup", one_user},
};

struct findings {
    struct buf refusals;
    json_t *warnings;
};

static bool is_set(const json_t *value, const char *const *allowed)
{
    if (json_is_string(value))
        return json_string_length(value) &&
               !(allowed && text_in(json_string_value(value), allowed));
    return json_is_true(value) || json_integer_value(value) || json_array_size(value) ||
           json_object_size(value);
}

static void note(struct findings *findings, const char *field, const char *why, bool warning)
{
    if (warning)
        json_array_append_new(findings->warnings, json_sprintf("%s has no effect: %s", field, why));
    else
        buf_printf(&findings->refusals, "%s%s is not supported: %s",
                   findings->refusals.len ? "; " : "", field, why);
}

static void apply_rule(struct findings *findings, const struct rule *rule, const json_t *value,
                       struct slice rest, const char *at)
{
    if (!value)
        return;
    if (rest.len == 0) {
        if (is_set(value, rule->allowed))
            note(findings, at, rule->why, rule->warning);
        return;
    }
    struct slice step = slice_cut(&rest, '.');
    if (!slice_eq(step, SLICE("*"))) {
        const json_t *member = json_object_getn(value, step.data, step.len);
        scoped(free_drop) char *next = member ? xasprintf("%s.%.*s", at, SLICE_ARG(step)) : NULL;
        apply_rule(findings, rule, member, rest, next);
        return;
    }
    obj_each(item, value) {
        scoped(free_drop) char *next = xasprintf("%s[%zu]", at, item_index);
        apply_rule(findings, rule, item, rest, next);
    }
}

static void apply_rules(struct findings *findings, const struct rule *rules, size_t count,
                        const json_t *value, const char *at)
{
    for (size_t i = 0; i < count; i++)
        apply_rule(findings, &rules[i], value, slice_of(rules[i].path), at);
}

static void check_containers(struct findings *findings, const json_t *spec, const char *list)
{
    static const char *const probes[] = {"readinessProbe", "livenessProbe", "startupProbe"};
    obj_each(container, obj_get(spec, list)) {
        scoped(free_drop) char *at = xasprintf("spec.%s[%zu]", list, container_index);
        apply_rules(findings, container_rules, countof(container_rules), container, at);
        apply_rules(findings, security_rules, countof(security_rules), container, at);
        for (size_t i = 0; i < countof(probes); i++) {
            scoped(free_drop) char *probe = xasprintf("%s.%s", at, probes[i]);
            apply_rules(findings, probe_rules, countof(probe_rules), obj_get(container, probes[i]),
                        probe);
        }
    }
}

static void check_volume(struct findings *findings, const json_t *volume, size_t index)
{
    static const char *const known[] = {
        "name",      "secret",   "configMap", "downwardAPI",
        "projected", "emptyDir", "hostPath",  "persistentVolumeClaim",
        NULL};
    obj_each_key(key, volume) {
        if (text_in(key, known))
            continue;
        scoped(free_drop) char *at = xasprintf("spec.volumes[%zu].%s", index, key);
        note(findings, at, "use a persistentVolumeClaim, an emptyDir or a hostPath", false);
    }
    if (obj_get(volume, "emptyDir.sizeLimit") && text_empty(obj_str(volume, "emptyDir.medium"))) {
        scoped(free_drop) char *at = xasprintf("spec.volumes[%zu].emptyDir.sizeLimit", index);
        note(findings, at, "only medium Memory is limited", true);
    }
}

static void check_lacks(struct findings *findings, const json_t *spec, uint32_t lacks)
{
    for (size_t i = 0; i < countof(lack_rules); i++) {
        const struct rule rule = {lack_rules[i].path, lack_rules[i].why, .warning = true};
        if (lacks & lack_rules[i].lack)
            apply_rules(findings, &rule, 1, spec, "spec");
    }
}

bool support_check(const json_t *spec, uint32_t lacks, json_t *warnings, struct err *err)
{
    struct findings findings = {.warnings = warnings};
    check_lacks(&findings, spec, lacks);
    apply_rules(&findings, pod_rules, countof(pod_rules), spec, "spec");
    apply_rules(&findings, security_rules, countof(security_rules), spec, "spec");
    if (!obj_bool(spec, "hostUsers", true))
        note(&findings, "spec.hostUsers: false", "pods share the host's user IDs", false);
    check_containers(&findings, spec, "initContainers");
    check_containers(&findings, spec, "containers");
    obj_each(volume, obj_get(spec, "volumes"))
        check_volume(&findings, volume, volume_index);

    bool supported = findings.refusals.len == 0;
    if (!supported)
        err_set(err, ERR_UNSUPPORTED, "%s", findings.refusals.data);
    buf_fini(&findings.refusals);
    return supported;
}
