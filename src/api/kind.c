#include "api/kind.h"

#include <assert.h>

#include "api/cluster_issuer.h"
#include "api/columns.h"
#include "api/kind_rows.h"
#include "api/schema_tables.h"

#define RBAC                                                                              \
    GROUP(RBAC_GROUP, "v1"), .short_names = none, .categories = none, .selectable = none, \
                             .name_rule = NAME_PATH_SEGMENT
#define SERVING(version_) CUSTOM("serving.knative.dev", version_, "all", "knative", "serving")
#define INTERNAL(area) CUSTOM(area ".internal.knative.dev", "v1alpha1", "knative-internal", area)

static const struct kind kinds[KIND_FIRST_EVENTING] = {
    {
        .id = KIND_NAMESPACE,
        CORE,
        NAMES("Namespace", "namespace", "namespaces"),
        .short_names = WORDS("ns"),
        .categories = none,
        .selectable = WORDS("status.phase"),
        .has_status = true,
        .name_rule = NAME_LABEL,
        .schema = namespace_schema,
        .columns = namespace_columns,
        .set_defaults = namespace_defaults,
    },
    {
        .id = KIND_NODE,
        CORE,
        NAMES("Node", "node", "nodes"),
        .short_names = WORDS("no"),
        .categories = none,
        .selectable = none,
        .has_status = true,
        .schema = node_schema,
        .columns = node_columns,
    },
    {
        .id = KIND_POD,
        CORE,
        NAMES("Pod", "pod", "pods"),
        .description = "Containers that run together, with one address.",
        .short_names = WORDS("po"),
        .categories = WORDS("all"),
        .selectable = WORDS("status.phase", "status.podIP", "spec.nodeName", "spec.restartPolicy",
                            "spec.serviceAccountName"),
        .namespaced = true,
        .has_status = true,
        .schema = pod_schema,
        .columns = pod_columns,
        .set_defaults = pod_defaults,
        .validate = pod_validate,
    },
    {
        .id = KIND_CORE_SERVICE,
        CORE,
        NAMES("Service", "service", "services"),
        .short_names = WORDS("svc"),
        .categories = WORDS("all"),
        .selectable = WORDS("spec.type", "spec.clusterIP"),
        .namespaced = true,
        .has_status = true,
        .name_rule = NAME_LABEL_1035,
        .schema = core_service_schema,
        .columns = core_service_columns,
        .set_defaults = core_service_defaults,
        .validate = core_service_validate,
    },
    {
        .id = KIND_ENDPOINTS,
        CORE,
        NAMES("Endpoints", "endpoints", "endpoints"),
        .short_names = WORDS("ep"),
        .categories = none,
        .selectable = none,
        .namespaced = true,
        .schema = endpoints_schema,
        .columns = endpoints_columns,
        .set_defaults = endpoints_defaults,
        .validate = endpoints_validate,
    },
    {
        .id = KIND_CONFIG_MAP,
        CORE,
        NAMES("ConfigMap", "configmap", "configmaps"),
        .short_names = WORDS("cm"),
        .categories = none,
        .selectable = none,
        .namespaced = true,
        .schema = config_map_schema,
        .columns = config_map_columns,
        .validate = config_map_validate,
    },
    {
        .id = KIND_SECRET,
        CORE,
        NAMES("Secret", "secret", "secrets"),
        .short_names = none,
        .categories = none,
        .selectable = WORDS("type"),
        .namespaced = true,
        .schema = secret_schema,
        .columns = secret_columns,
        .set_defaults = secret_defaults,
        .validate = secret_validate,
    },
    {
        .id = KIND_SERVICE_ACCOUNT,
        CORE,
        NAMES("ServiceAccount", "serviceaccount", "serviceaccounts"),
        .short_names = WORDS("sa"),
        .categories = none,
        .selectable = none,
        .namespaced = true,
        .schema = service_account_schema,
        .columns = service_account_columns,
    },
    {
        .id = KIND_PERSISTENT_VOLUME_CLAIM,
        CORE,
        NAMES("PersistentVolumeClaim", "persistentvolumeclaim", "persistentvolumeclaims"),
        .short_names = WORDS("pvc"),
        .categories = none,
        .selectable = none,
        .namespaced = true,
        .has_status = true,
        .schema = claim_schema,
        .columns = claim_columns,
        .set_defaults = claim_defaults,
        .validate = claim_validate,
    },
    {
        .id = KIND_PERSISTENT_VOLUME,
        CORE,
        NAMES("PersistentVolume", "persistentvolume", "persistentvolumes"),
        .short_names = WORDS("pv"),
        .categories = none,
        .selectable = none,
        .has_status = true,
        .schema = volume_schema,
        .columns = volume_columns,
        .set_defaults = volume_defaults,
        .validate = volume_validate,
    },
    {
        .id = KIND_EVENT,
        CORE,
        NAMES("Event", "event", "events"),
        .short_names = WORDS("ev"),
        .categories = none,
        .selectable =
            WORDS("involvedObject.apiVersion", "involvedObject.kind", "involvedObject.namespace",
                  "involvedObject.name", "involvedObject.uid", "involvedObject.resourceVersion",
                  "involvedObject.fieldPath", "reason", "type", "reportingComponent"),
        .namespaced = true,
        .name_rule = NAME_PATH_SEGMENT,
        .schema = event_schema,
        .columns = event_columns,
    },
    {
        .id = KIND_DEPLOYMENT,
        GROUP("apps", "v1"),
        NAMES("Deployment", "deployment", "deployments"),
        .description =
            "Keeps a number of equal pods running, and replaces them when its template changes.",
        .short_names = WORDS("deploy"),
        .categories = WORDS("all"),
        .selectable = none,
        .namespaced = true,
        .has_status = true,
        .schema = deployment_schema,
        .columns = deployment_columns,
        .set_defaults = deployment_defaults,
        .validate = deployment_validate,
    },
    {
        .id = KIND_HORIZONTAL_POD_AUTOSCALER,
        GROUP("autoscaling", "v2"),
        NAMES("HorizontalPodAutoscaler", "horizontalpodautoscaler", "horizontalpodautoscalers"),
        .short_names = WORDS("hpa"),
        .categories = WORDS("all"),
        .selectable = none,
        .namespaced = true,
        .has_status = true,
        .schema = hpa_schema,
        .columns = hpa_columns,
        .set_defaults = hpa_defaults,
        .validate = hpa_validate,
    },
    {
        .id = KIND_ROLE,
        RBAC,
        NAMES("Role", "role", "roles"),
        .namespaced = true,
        .schema = role_schema,
        .columns = created_columns,
        .validate = role_validate,
    },
    {
        .id = KIND_CLUSTER_ROLE,
        RBAC,
        NAMES("ClusterRole", "clusterrole", "clusterroles"),
        .schema = cluster_role_schema,
        .columns = created_columns,
        .validate = role_validate,
    },
    {
        .id = KIND_ROLE_BINDING,
        RBAC,
        NAMES("RoleBinding", "rolebinding", "rolebindings"),
        .namespaced = true,
        .schema = binding_schema,
        .columns = binding_columns,
        .set_defaults = binding_defaults,
        .validate = binding_validate,
    },
    {
        .id = KIND_CLUSTER_ROLE_BINDING,
        RBAC,
        NAMES("ClusterRoleBinding", "clusterrolebinding", "clusterrolebindings"),
        .schema = binding_schema,
        .columns = binding_columns,
        .set_defaults = binding_defaults,
        .validate = binding_validate,
    },
    {
        .id = KIND_SERVICE,
        SERVING("v1"),
        NAMES("Service", "service", "services"),
        .description = "An app that answers at a URL and scales with its requests, down to zero. "
                       "It manages a Configuration and a Route.",
        .short_names = WORDS("kservice", "ksvc"),
        .namespaced = true,
        .has_status = true,
        .name_rule = NAME_LABEL_1035,
        .schema = service_schema,
        .columns = service_columns,
        .set_defaults = service_defaults,
        .validate = service_validate,
    },
    {
        .id = KIND_CONFIGURATION,
        SERVING("v1"),
        NAMES("Configuration", "configuration", "configurations"),
        .description = "A template, each version of which becomes a Revision.",
        .short_names = WORDS("config", "cfg"),
        .namespaced = true,
        .has_status = true,
        .name_rule = NAME_LABEL_1035,
        .schema = configuration_schema,
        .columns = configuration_columns,
        .set_defaults = configuration_defaults,
        .validate = configuration_validate,
    },
    {
        .id = KIND_REVISION,
        SERVING("v1"),
        NAMES("Revision", "revision", "revisions"),
        .description = "One version of an app: its images and settings, which never change.",
        .short_names = WORDS("rev"),
        .namespaced = true,
        .has_status = true,
        .name_rule = NAME_LABEL_1035,
        .schema = revision_schema,
        .columns = revision_columns,
        .set_defaults = revision_defaults,
        .validate = revision_validate,
    },
    {
        .id = KIND_ROUTE,
        SERVING("v1"),
        NAMES("Route", "route", "routes"),
        .description = "A host name, and how its requests are split among Revisions.",
        .short_names = WORDS("rt"),
        .namespaced = true,
        .has_status = true,
        .name_rule = NAME_LABEL_1035,
        .schema = route_schema,
        .columns = url_columns,
        .set_defaults = route_defaults,
        .validate = route_validate,
    },
    {
        .id = KIND_DOMAIN_MAPPING,
        SERVING("v1beta1"),
        NAMES("DomainMapping", "domainmapping", "domainmappings"),
        .description = "Serves a Service under one more host name.",
        .short_names = WORDS("dm"),
        .namespaced = true,
        .has_status = true,
        .schema = domain_mapping_schema,
        .columns = url_columns,
        .set_defaults = domain_mapping_defaults,
        .validate = domain_mapping_validate,
    },
    {
        .id = KIND_POD_AUTOSCALER,
        INTERNAL("autoscaling"),
        NAMES("PodAutoscaler", "podautoscaler", "podautoscalers"),
        .short_names = WORDS("kpa", "pa"),
        .namespaced = true,
        .has_status = true,
        .schema = pod_autoscaler_schema,
        .columns = pod_autoscaler_columns,
        .validate = pod_autoscaler_validate,
    },
    {
        .id = KIND_METRIC,
        INTERNAL("autoscaling"),
        NAMES("Metric", "metric", "metrics"),
        .short_names = none,
        .namespaced = true,
        .has_status = true,
        .schema = metric_schema,
        .columns = ready_columns,
    },
    {
        .id = KIND_INGRESS,
        INTERNAL("networking"),
        NAMES("Ingress", "ingress", "ingresses"),
        .short_names = WORDS("kingress", "king"),
        .namespaced = true,
        .has_status = true,
        .schema = ingress_schema,
        .columns = ready_columns,
        .set_defaults = ingress_defaults,
        .validate = ingress_validate,
    },
    {
        .id = KIND_SERVERLESS_SERVICE,
        INTERNAL("networking"),
        NAMES("ServerlessService", "serverlessservice", "serverlessservices"),
        .short_names = WORDS("sks"),
        .namespaced = true,
        .has_status = true,
        .schema = serverless_service_schema,
        .columns = serverless_service_columns,
        .validate = serverless_service_validate,
    },
    {
        .id = KIND_CERTIFICATE,
        INTERNAL("networking"),
        NAMES("Certificate", "certificate", "certificates"),
        .short_names = WORDS("kcert"),
        .namespaced = true,
        .has_status = true,
        .schema = certificate_schema,
        .columns = ready_columns,
        .validate = certificate_validate,
    },
    {
        .id = KIND_CLUSTER_DOMAIN_CLAIM,
        INTERNAL("networking"),
        NAMES("ClusterDomainClaim", "clusterdomainclaim", "clusterdomainclaims"),
        .short_names = WORDS("cdc"),
        .schema = domain_claim_schema,
        .columns = age_columns,
        .validate = domain_claim_validate,
    },
    {
        .id = KIND_IMAGE,
        INTERNAL("caching"),
        NAMES("Image", "image", "images"),
        .short_names = none,
        .namespaced = true,
        .has_status = true,
        .no_effect = NO_EFFECT("Image", "an image is pulled when a pod needs it"),
        .schema = image_schema,
        .columns = image_columns,
        .validate = image_validate,
    },
    {
        .id = KIND_KNATIVE_SERVING,
        GROUP("operator.knative.dev", "v1beta1"),
        .custom = true,
        NAMES("KnativeServing", "knativeserving", "knativeservings"),
        .description = "Sets Serving's ConfigMaps, as Knative's operator does.",
        .short_names = none,
        .categories = none,
        .selectable = none,
        .namespaced = true,
        .has_status = true,
        .schema = knative_serving_schema,
        .columns = operator_columns,
        .validate = knative_serving_validate,
    },
    {
        .id = KIND_CLUSTER_ISSUER,
        CUSTOM("cert-manager.io", "v1", "cert-manager"),
        NAMES("ClusterIssuer", "clusterissuer", "clusterissuers"),
        .description = "Says who issues certificates.",
        .short_names = WORDS("ciss"),
        .has_status = true,
        .schema = cluster_issuer_schema,
        .columns = ready_columns,
        .validate = cluster_issuer_validate,
    },
};

const struct kind *kind_get(enum kind_id id)
{
    assert(id < KIND_COUNT);
    const struct kind *kind = id < KIND_FIRST_EVENTING ? &kinds[id]
                              : id < KIND_FIRST_STORED ? &eventing_kinds[id - KIND_FIRST_EVENTING]
                                                       : &stored_kinds[id - KIND_FIRST_STORED];
    assert(kind->id == id);
    return kind;
}

const struct kind *kind_served(size_t index)
{
    if (index < KIND_COUNT)
        return kind_get(index);
    const struct kind *kind = other_versions;
    for (size_t i = KIND_COUNT; i < index && kind->name; i++)
        kind++;
    return kind->name ? kind : NULL;
}

json_t *kind_present(const struct kind *kind, json_t *object)
{
    if (kind == kind_get(kind->id) || kind_of(object) != kind_get(kind->id))
        return object;
    obj_set_str(object, "apiVersion", kind->api_version);
    if (kind->from_stored)
        kind->from_stored(object);
    return object;
}

const struct kind *kind_find_resource(const char *group, const char *version, const char *plural)
{
    const struct kind *kind;
    for (size_t i = 0; group && (kind = kind_served(i)); i++)
        if (text_eq(kind->plural, plural) && text_eq(kind->group, group) &&
            text_eq(kind->version, version))
            return kind;
    return NULL;
}

const struct kind *kind_find(const char *api_version, const char *name)
{
    const struct kind *kind;
    for (size_t i = 0; (kind = kind_served(i)); i++)
        if (text_eq(kind->name, name) && text_eq(kind->api_version, api_version))
            return kind;
    return NULL;
}

const struct kind *kind_of(const json_t *object)
{
    return kind_find(obj_str(object, "apiVersion"), obj_str(object, "kind"));
}

static bool is_called(const struct kind *kind, struct slice name)
{
    for (const char *const *alias = kind->short_names; *alias; alias++)
        if (slice_eq_nocase(name, slice_of(*alias)))
            return true;
    return slice_eq_nocase(name, slice_of(kind->plural)) ||
           slice_eq_nocase(name, slice_of(kind->singular));
}

const struct kind *kind_find_typed(const char *text)
{
    struct slice group = slice_of(text), name = slice_cut(&group, '.');
    const struct kind *kind;
    for (size_t i = 0; (kind = kind_served(i)); i++)
        if (is_called(kind, name) &&
            (group.len == 0 || slice_eq_nocase(group, slice_of(kind->group))))
            return kind;
    return NULL;
}
