/* keys.h: the labels, annotations and well-known names of Knative Serving. */
#pragma once

#define SYSTEM_NAMESPACE "knative-serving"
#define INGRESS_NAMESPACE "knative-serving-ingress"
#define CLUSTER_DOMAIN "cluster.local"
#define CLUSTER_SERVICE_DOMAIN "svc." CLUSTER_DOMAIN
#define RBAC_GROUP "rbac.authorization.k8s.io"

#define PREFIX_SERVING "serving.knative.dev/"
#define PREFIX_AUTOSCALING "autoscaling.knative.dev/"
#define PREFIX_NETWORKING "networking.knative.dev/"
#define PREFIX_NETWORKING_INTERNAL "networking.internal.knative.dev/"
#define PREFIX_KNAP "knap.dev/"

#define LABEL_APP "app"
#define LABEL_SERVICE PREFIX_SERVING "service"
#define LABEL_SERVICE_UID PREFIX_SERVING "serviceUID"
#define LABEL_CONFIGURATION PREFIX_SERVING "configuration"
#define LABEL_CONFIGURATION_UID PREFIX_SERVING "configurationUID"
#define LABEL_CONFIGURATION_GENERATION PREFIX_SERVING "configurationGeneration"
#define LABEL_REVISION PREFIX_SERVING "revision"
#define LABEL_REVISION_UID PREFIX_SERVING "revisionUID"
#define LABEL_ROUTE PREFIX_SERVING "route"
#define LABEL_ROUTE_NAMESPACE PREFIX_SERVING "routeNamespace"
#define LABEL_ROUTING_STATE PREFIX_SERVING "routingState"
#define LABEL_DOMAIN_MAPPING_UID PREFIX_SERVING "domainMappingUID"
#define LABEL_DOMAIN_MAPPING_NAMESPACE PREFIX_SERVING "domainMappingNamespace"
#define LABEL_VISIBILITY PREFIX_NETWORKING "visibility"
#define LABEL_SERVERLESS_SERVICE PREFIX_NETWORKING_INTERNAL "serverlessservice"
#define LABEL_SERVICE_TYPE PREFIX_NETWORKING_INTERNAL "serviceType"

/* On a PodAutoscaler whose first pods had to wait for room or for a registry: when that wait ended
 * and the progress deadline began anew, or DEADLINE_ON_HOLD while it lasts. */
#define ANNOTATION_DEADLINE_START PREFIX_KNAP "progress-deadline-start"
#define DEADLINE_ON_HOLD "on-hold"

#define ANNOTATION_LAST_APPLIED "kubectl.kubernetes.io/last-applied-configuration"
#define ANNOTATION_DEFAULT_CONTAINER "kubectl.kubernetes.io/default-container"
#define ANNOTATION_CREATOR PREFIX_SERVING "creator"
#define ANNOTATION_LAST_MODIFIER PREFIX_SERVING "lastModifier"
#define ANNOTATION_ROUTES PREFIX_SERVING "routes"
#define ANNOTATION_ROUTING_STATE_MODIFIED PREFIX_SERVING "routingStateModified"
#define ANNOTATION_NO_GC PREFIX_SERVING "no-gc"
#define ANNOTATION_LAST_PINNED PREFIX_SERVING "lastPinned"
#define ANNOTATION_ROLLOUT_DURATION PREFIX_SERVING "rollout-duration"
#define ANNOTATION_ROLLOUT_DURATION_LEGACY PREFIX_SERVING "rolloutDuration"
#define ANNOTATION_PROGRESS_DEADLINE PREFIX_SERVING "progress-deadline"
#define ANNOTATION_INGRESS_CLASS PREFIX_NETWORKING "ingress.class"
#define ANNOTATION_CERTIFICATE_CLASS PREFIX_NETWORKING "certificate.class"
#define ANNOTATION_ROLLOUT PREFIX_NETWORKING_INTERNAL "rollout"
#define ANNOTATION_TAG_TO_HOST PREFIX_NETWORKING_INTERNAL "tag-to-host"
#define ANNOTATION_AUTOSCALER_CLASS PREFIX_AUTOSCALING "class"
#define ANNOTATION_AUTOSCALER_METRIC PREFIX_AUTOSCALING "metric"

#define FINALIZER_ROUTE "routes.serving.knative.dev"
#define FINALIZER_DOMAIN_MAPPING "domainmappings.serving.knative.dev"

#define VISIBILITY_CLUSTER_LOCAL "cluster-local"
#define ROUTING_STATE_PENDING "pending"
#define ROUTING_STATE_ACTIVE "active"
#define ROUTING_STATE_RESERVE "reserve"
#define AUTOSCALER_CLASS_KPA "kpa.autoscaling.knative.dev"
#define AUTOSCALER_CLASS_HPA "hpa.autoscaling.knative.dev"

#define USER_PORT_NAME "user-port"
#define USER_PORT_DEFAULT 8080
