/* Service, Configuration, Revision, Route, DomainMapping and PodAutoscaler. */
#include <inttypes.h>

#include "api/admission.h"
#include "api/config_maps.h"
#include "api/route_policy.h"
#include "api/scaling.h"
#include "api/sidecar.h"
#include "base/alloc.h"

/* A write that leaves these out, as `kubectl replace` does, keeps them. */
static void default_users(struct admission *a)
{
    const char *user = a->request->user;
    if (!user)
        return;
    if (!a->old || !obj_annotation(a->object, ANNOTATION_CREATOR))
        obj_set_annotation(a->object, ANNOTATION_CREATOR,
                           a->old ? obj_annotation(a->old, ANNOTATION_CREATOR) : user);
    if (admission_changes(a, "spec"))
        obj_set_annotation(a->object, ANNOTATION_LAST_MODIFIER, user);
    else if (!obj_annotation(a->object, ANNOTATION_LAST_MODIFIER))
        obj_set_annotation(a->object, ANNOTATION_LAST_MODIFIER,
                           obj_annotation(a->old, ANNOTATION_LAST_MODIFIER));
}

static bool annotation_changes(const struct admission *a, const char *key)
{
    return !text_eq(obj_annotation(a->object, key), obj_annotation(a->old, key));
}

static void check_users(struct admission *a)
{
    if (!a->old || !a->request->user)
        return;
    struct spot annotations = spot_at(&a->root, "metadata.annotations");
    if (annotation_changes(a, ANNOTATION_CREATOR))
        refuse(&annotations, ANNOTATION_CREATOR, "annotation value is immutable");
    if (annotation_changes(a, ANNOTATION_LAST_MODIFIER) && !admission_changes(a, "spec"))
        refuse(&annotations, ANNOTATION_LAST_MODIFIER, "changes only with the spec");
}

static bool is_owned(const struct admission *a)
{
    return obj_get(a->object, "metadata.ownerReferences") != NULL;
}

/* The collector takes an owner reference away when it orphans an object, and leaves the label. */
static void check_owner_label(struct admission *a, const char *label, const char *kind)
{
    const char *name = obj_label(a->object, label);
    if (!name || text_eq(name, obj_label(a->old, label)))
        return;
    obj_each(owner, obj_get(a->object, "metadata.ownerReferences"))
        if (text_eq(obj_str(owner, "kind"), kind) && text_eq(obj_str(owner, "name"), name))
            return;
    struct spot labels = spot_at(&a->root, "metadata.labels");
    refuse(&labels, label, "is only for objects that the %s \"%s\" owns", kind, name);
}

static void check_overrides(const struct spot *annotations)
{
    scoped(err_fini) struct err faults = {0};
    config_check_annotations(annotations->json, &faults);
    refuse_all(annotations, &faults);
}

/* Of a Service, Configuration or Route. */
static void check_own_annotations(struct admission *a)
{
    struct spot annotations = spot_at(&a->root, "metadata.annotations");
    obj_each_key(key, annotations.json)
        if (text_has_prefix(key, PREFIX_AUTOSCALING))
            refuse(&annotations, key,
                   "autoscaling annotations must be put under "
                   "\"spec.template.metadata.annotations\" to work");
    check_overrides(&annotations);
}

/* Of a Service, Route or DomainMapping. A misspelt key could leave it open, so that is pointed out.
 */
static void check_route_policy(struct admission *a)
{
    struct spot annotations = spot_at(&a->root, "metadata.annotations");
    scoped(err_fini) struct err faults = {0};
    struct route_policy policy;
    route_policy_parse(annotations.json, &policy, &faults);
    refuse_all(&annotations, &faults);
    obj_each_key(key, annotations.json)
        if (text_has_prefix(key, PREFIX_KNAP) && !route_policy_knows(key) &&
            annotation_changes(a, key))
            caution(a,
                    "annotation %s has no effect here: did you mean %s, or to put it under "
                    "spec.template.metadata.annotations?",
                    key, route_policy_nearest(key));
}

/* Where it would do nothing, and seem to. */
static void refuse_route_policy(const struct spot *annotations)
{
    obj_each_key(key, annotations->json)
        if (text_has_prefix(key, PREFIX_KNAP) && route_policy_knows(key))
            refuse(annotations, key,
                   "must be put under \"metadata.annotations\" of the Service or Route to work");
}

static void check_scaling(const struct spot *annotations)
{
    scoped(err_fini) struct err faults = {0};
    struct scaling scaling;
    scaling_parse(annotations->admission->config, annotations->json, 0, &scaling, &faults);
    refuse_all(annotations, &faults);
    obj_each_key(key, annotations->json) {
        const char *nearest = scaling_suggest(key);
        if (nearest)
            caution(annotations->admission, "annotation %s has no effect: did you mean %s?", key,
                    nearest);
    }
}

/* On an update, only if an autoscaling annotation changes. */
static void check_own_scaling(struct admission *a)
{
    struct spot annotations = spot_at(&a->root, "metadata.annotations");
    obj_each_key(key, annotations.json) {
        if (text_has_prefix(key, PREFIX_AUTOSCALING) && annotation_changes(a, key)) {
            check_scaling(&annotations);
            return;
        }
    }
}

static void check_sidecar_annotations(const struct spot *annotations)
{
#define AMOUNT(name)                                                             \
    {                                                                            \
        PREFIX_QUEUE_SIDECAR name, SETTING_QUANTITY, .flags = SETTING_CHECK_ONLY \
    }
    static const struct setting rows[] = {
        {PREFIX_QUEUE_SIDECAR "resource-percentage", SETTING_REAL,
         .legacy = {PREFIX_QUEUE_SIDECAR "resourcePercentage"}, .min = 0.1, .max = 100,
         .flags = SETTING_CHECK_ONLY},
        AMOUNT("cpu-resource-request"),
        AMOUNT("cpu-resource-limit"),
        AMOUNT("memory-resource-request"),
        AMOUNT("memory-resource-limit"),
        AMOUNT("ephemeral-storage-resource-request"),
        AMOUNT("ephemeral-storage-resource-limit"),
        {0},
    };
    scoped(err_fini) struct err faults = {0};
    settings_read(rows, annotations->json, NULL, &faults);
    refuse_all(annotations, &faults);
    const char *wish = json_string_value(json_object_get(annotations->json, ANNOTATION_SIDECAR));
    if (wish && !text_eq(wish, "true") && !text_eq(wish, "false"))
        refuse(annotations, ANNOTATION_SIDECAR, "must be \"true\" or \"false\"");
    const char *deprecated = setting_key(&rows[0], annotations->json);
    if (deprecated)
        caution(annotations->admission,
                "annotation %s is deprecated, and has no effect on a pod without a sidecar",
                deprecated);
}

static bool keeps_revision_name(const struct admission *a)
{
    return obj_get(a->object, "spec.template.metadata.name") &&
           !admission_changes(a, "spec.template.metadata.name");
}

/* A template that is as it was keeps the defaults of its day, or a new label would make a new
 * Revision. */
static void default_template(struct admission *a)
{
    static const char links[] = "spec.template.spec.enableServiceLinks";
    if (!admission_changes(a, "spec.template"))
        return;
    if (keeps_revision_name(a) && obj_get(a->old, links))
        default_bool(a->object, links, obj_bool(a->old, links, false));
    default_revision_spec(a, "spec.template.spec");
}

static void check_revision_name(const struct spot *metadata)
{
    struct admission *a = metadata->admission;
    const char *name = obj_str(metadata->json, "name"), *parent = obj_name(a->object);
    if (!name)
        return;
    check_name(metadata, "name", name_fault_label_1035);
    if (!*parent)
        refuse(metadata, "name", "must not be set on an object whose own name is generated");
    else if (!text_has_prefix(name, parent) || name[strlen(parent)] != '-')
        refuse(metadata, "name", "\"%s\" must have prefix \"%s-\"", name, parent);
    if (keeps_revision_name(a))
        refuse(metadata, "name",
               "the template changed without a name change: Revision \"%s\" is immutable, so "
               "choose a new name or remove it",
               name);
}

static const char *generate_name_fault(const char *prefix)
{
    scoped(free_drop) char *sample = xasprintf("%sx", prefix);
    return name_fault_label_1035(sample);
}

static void check_template(struct admission *a)
{
    if (!admission_changes(a, "spec.template"))
        return;
    struct spot metadata = spot_at(&a->root, "spec.template.metadata");
    struct spot annotations = spot_at(&metadata, "annotations");
    struct spot spec = spot_at(&a->root, "spec.template.spec");
    check_revision_name(&metadata);
    check_name(&metadata, "generateName", generate_name_fault);
    check_labels_and_annotations(&metadata);
    obj_each_key(key, annotations.json)
        if (text_has_prefix(key, PREFIX_NETWORKING) && !config_knows_annotation(key))
            refuse(&annotations, key, "invalid key name");
    check_scaling(&annotations);
    check_overrides(&annotations);
    check_sidecar_annotations(&annotations);
    refuse_route_policy(&annotations);
    check_revision_spec(&spec);
}

static void default_traffic(struct admission *a)
{
    spot_each(target, &a->root, "spec.traffic") {
        default_bool(target.json, "latestRevision", !obj_get(target.json, "revisionName"));
        default_int(target.json, "percent", 0);
    }
}

static void check_target(const struct spot *target, bool in_service)
{
    bool named = obj_get(target->json, "revisionName") != NULL;
    if (obj_bool(target->json, "latestRevision", false) == named)
        refuse(target, "latestRevision",
               named ? "must not be true together with revisionName"
                     : "must be true, unless there is a revisionName");
    if (!in_service)
        check_choice(target, WORDS("revisionName", "configurationName"));
    else if (obj_get(target->json, "configurationName"))
        refuse(target, "configurationName", "must not be set in a Service");
    if (obj_get(target->json, "url"))
        refuse(target, "url", "must not be set in a spec");
    check_name(target, "revisionName", name_fault_qualified);
    check_name(target, "configurationName", name_fault_qualified);
    check_name(target, "tag", name_fault_label_1035);
    check_unique(target, "tag");
    check_range(target, "percent", 0, 100);
}

static void check_traffic(struct admission *a, bool in_service)
{
    if (!check_present(&a->root, "spec.traffic"))
        return;
    int64_t sum = 0;
    spot_each(target, &a->root, "spec.traffic") {
        check_target(&target, in_service);
        sum += MAX(INT32_MIN, MIN(obj_int(target.json, "percent", 0), INT32_MAX));
    }
    if (sum != 100)
        refuse(&a->root, "spec.traffic", "Traffic targets sum to %" PRId64 ", want 100", sum);
}

static void check_visibility(struct admission *a)
{
    struct spot labels = spot_at(&a->root, "metadata.labels");
    struct spot visibility = spot_key(&labels, LABEL_VISIBILITY);
    if (json_string_length(visibility.json))
        check_word(&visibility, NULL, WORDS(VISIBILITY_CLUSTER_LOCAL));
}

void service_defaults(struct admission *a)
{
    default_template(a);
    if (!obj_get(a->object, "spec.traffic"))
        obj_set(a->object, "spec.traffic", json_pack("[{s:i}]", "percent", 100));
    default_traffic(a);
    default_users(a);
}

void service_validate(struct admission *a)
{
    check_own_annotations(a);
    check_route_policy(a);
    check_visibility(a);
    check_users(a);
    check_template(a);
    check_traffic(a, true);
}

void configuration_defaults(struct admission *a)
{
    default_template(a);
    if (!is_owned(a))
        default_users(a);
}

void configuration_validate(struct admission *a)
{
    check_own_annotations(a);
    check_owner_label(a, LABEL_SERVICE, "Service");
    if (!is_owned(a)) {
        struct spot annotations = spot_at(&a->root, "metadata.annotations");
        refuse_route_policy(&annotations);
        check_users(a);
    }
    check_template(a);
}

void revision_defaults(struct admission *a)
{
    if (!a->old)
        default_revision_spec(a, "spec");
}

void revision_validate(struct admission *a)
{
    struct spot spec = spot_at(&a->root, "spec");
    check_owner_label(a, LABEL_CONFIGURATION, "Configuration");
    check_own_scaling(a);
    if (!a->old)
        check_revision_spec(&spec);
    else if (admission_changes(a, "spec"))
        refuse(&spec, NULL,
               "is immutable: change the template of the Service or Configuration instead");
}

void route_defaults(struct admission *a)
{
    default_traffic(a);
    if (!is_owned(a))
        default_users(a);
}

void route_validate(struct admission *a)
{
    check_own_annotations(a);
    check_route_policy(a);
    check_visibility(a);
    check_owner_label(a, LABEL_SERVICE, "Service");
    if (!is_owned(a))
        check_users(a);
    check_traffic(a, false);
}

void domain_mapping_defaults(struct admission *a)
{
    default_text(a->object, "spec.ref.namespace", obj_str(a->object, "metadata.namespace"));
    default_users(a);
}

static const char *mapped_domain_fault(const char *name)
{
    if (!strchr(name, '.'))
        return "must be a domain with at least two parts, such as app.example.com";
    if (text_has_suffix(name, "." CLUSTER_DOMAIN))
        return "must not be under the cluster's own domain, " CLUSTER_DOMAIN;
    return name_fault_subdomain(name) ? NULL : name_fault_host(name);
}

void domain_mapping_validate(struct admission *a)
{
    struct spot annotations = spot_at(&a->root, "metadata.annotations");
    struct spot ref = spot_at(&a->root, "spec.ref");
    check_name(&a->root, "metadata.name", mapped_domain_fault);
    if (obj_get(a->object, "metadata.generateName"))
        refuse(&a->root, "metadata.generateName", "must not be set: the name is the domain");
    check_overrides(&annotations);
    check_route_policy(a);
    for (const char *const *key =
             WORDS(ANNOTATION_MODELS, ANNOTATION_AFFINITY_HEADER, ANNOTATION_AFFINITY_COOKIE);
         *key; key++)
        if (obj_annotation(a->object, *key))
            refuse(&annotations, *key, "must be put on the Service that spec.ref names");
    check_users(a);
    for (const char *const *field = WORDS("apiVersion", "kind", "name"); *field; field++)
        check_present(&ref, *field);
    if (!text_eq(obj_str(ref.json, "namespace"), obj_namespace(a->object)))
        refuse(&ref, "namespace", "must be the DomainMapping's own, \"%s\"",
               obj_namespace(a->object));
    if (obj_get(a->object, "spec.tls"))
        check_present(&a->root, "spec.tls.secretName");
}

void pod_autoscaler_validate(struct admission *a)
{
    check_own_scaling(a);
    check_present(&a->root, "spec.scaleTargetRef.name");
    check_range(&a->root, "spec.containerConcurrency", 0, INT32_MAX);
    check_word(&a->root, "spec.protocolType", WORDS("http1", "h2c"));
    check_word(&a->root, "spec.reachability", WORDS("Reachable", "Unreachable"));
}
