/* Knative Serving's kinds, and its internal ones. */
#include "api/schema_tables.h"

const struct field revision_spec_fields[] = {
    OBJECT("", 0, pod_spec_fields, .flags = FIELD_INLINE | FIELD_REVISION),
    NULLABLE("containerConcurrency", 0, INT64,
             .description = "The most requests that one pod gets at once. 0 is no limit."),
    NULLABLE("timeoutSeconds", 0, INT64,
             .description = "How long a request may wait for its response to start."),
    NULLABLE("responseStartTimeoutSeconds", 0, INT64,
             .description = "A shorter limit on the wait for the first byte. 0 is none."),
    NULLABLE("idleTimeoutSeconds", 0, INT64,
             .description = "How long a response may stay silent. 0 is no limit."),
    {0},
};

static const struct field container_status_fields[] = {
    FIELD("name", 0, STRING, .description = "The container."),
    FIELD("imageDigest", 0, STRING, .description = "The image, with its tag resolved."),
    {0},
};

static const struct field revision_status_fields[] = {
    INLINE(0, duck_status_fields),
    FIELD("logUrl", 0, STRING,
          .description = "From logging.revision-url-template of config-observability."),
    OBJECTS("containerStatuses", 0, container_status_fields,
            .description = "The image that each container runs."),
    OBJECTS("initContainerStatuses", 0, container_status_fields,
            .description = "The image that each init container runs."),
    FIELD("actualReplicas", 0, INT32, .description = "How many pods are ready."),
    FIELD("desiredReplicas", 0, INT32, .description = "How many pods the autoscaler asks for."),
    {0},
};

const struct field revision_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, revision_spec_fields,
           .description = "What its pods run, and the limits on their requests. It never changes."),
    OBJECT("status", 0, revision_status_fields, .description = "Its readiness, images and pods."),
    {0},
};

static const struct field template_fields[] = {
    OBJECT("metadata", 0, metadata_fields,
           .description = "The Revision's name, labels and annotations. Autoscaling is set here."),
    OBJECT("spec", 0, revision_spec_fields,
           .description = "What the Revision's pods run, and the limits on their requests."),
    {0},
};

static const struct field configuration_spec_fields[] = {
    OBJECT("template", 0, template_fields, .description = "Each change makes a new Revision."),
    {0},
};

static const struct field latest_revision_fields[] = {
    FIELD("latestCreatedRevisionName", 0, STRING,
          .description = "The Revision of the present template."),
    FIELD("latestReadyRevisionName", 0, STRING,
          .description = "The newest Revision that has become ready."),
    {0},
};

static const struct field configuration_status_fields[] = {
    INLINE(0, duck_status_fields),
    INLINE(0, latest_revision_fields),
    {0},
};

const struct field configuration_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, configuration_spec_fields, .description = "The template for Revisions."),
    OBJECT("status", 0, configuration_status_fields, .description = "Its latest Revisions."),
    {0},
};

static const struct field traffic_fields[] = {
    FIELD("tag", 0, STRING, .description = "Gives this target a host of its own."),
    FIELD("revisionName", 0, STRING, .description = "Pins the target to this Revision."),
    FIELD("configurationName", 0, STRING,
          .description = "Follows this Configuration's latest ready Revision."),
    NULLABLE("latestRevision", 0, BOOL,
             .description = "Whether the target follows the latest ready Revision."),
    NULLABLE("percent", 0, INT64, .description = "The targets' shares add up to 100."),
    FIELD("url", 0, STRING, .description = "Only in a status, and only for a tag."),
    {0},
};

static const struct field route_spec_fields[] = {
    OBJECTS("traffic", 0, traffic_fields, .description = "How requests are split among Revisions."),
    {0},
};

static const struct field addressable_status_fields[] = {
    INLINE(0, duck_status_fields),
    FIELD("url", 0, STRING, .description = "Where clients reach it."),
    OBJECT("address", 0, duck_address_fields, .description = "Where pods reach it."),
    {0},
};

static const struct field route_status_fields[] = {
    INLINE(0, addressable_status_fields),
    INLINE(0, route_spec_fields),
    {0},
};

const struct field route_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, route_spec_fields, .description = "The split that is wanted."),
    OBJECT("status", 0, route_status_fields,
           .description = "Its URL, and the split that is in force."),
    {0},
};

static const struct field service_spec_fields[] = {
    INLINE(0, configuration_spec_fields),
    INLINE(0, route_spec_fields),
    {0},
};

static const struct field service_status_fields[] = {
    INLINE(0, route_status_fields),
    INLINE(0, latest_revision_fields),
    {0},
};

const struct field service_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, service_spec_fields,
           .description = "What to run, and how to divide requests."),
    OBJECT("status", 0, service_status_fields,
           .description =
               "Its URL, readiness and latest Revisions, and the split that is in force."),
    {0},
};

static const struct field reference_fields[] = {
    FIELD("apiVersion", 0, STRING,
          .description = "The target's API version, such as serving.knative.dev/v1."),
    FIELD("kind", 0, STRING, .description = "The target's kind, such as Service."),
    FIELD("name", 0, STRING, .description = "The target's name."),
    FIELD("namespace", 0, STRING, .description = "Must be the DomainMapping's own."),
    FIELD("group", 0, STRING, .description = "The target's API group."),
    FIELD("address", 0, STRING, .description = "Which of the target's addresses is meant."),
    {0},
};

static const struct field mapping_tls_fields[] = {
    FIELD("secretName", 0, STRING, .description = "A Secret of the type kubernetes.io/tls."),
    {0},
};

static const struct field domain_mapping_spec_fields[] = {
    OBJECT("ref", 0, reference_fields, .description = "What the domain leads to."),
    NULLABLE("tls", 0, OBJECT, .fields = mapping_tls_fields,
             .description = "The host's certificate, in place of one that is issued."),
    {0},
};

const struct field domain_mapping_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, domain_mapping_spec_fields,
           .description = "The target of the host that is this object's name."),
    OBJECT("status", 0, addressable_status_fields, .description = "Its URL and readiness."),
    {0},
};

static const struct field pod_autoscaler_spec_fields[] = {
    FIELD("containerConcurrency", 0, INT64),
    OBJECT("scaleTargetRef", 0, object_reference_fields),
    FIELD("reachability", 0, STRING),
    FIELD("protocolType", 0, STRING),
    {0},
};

static const struct field pod_autoscaler_status_fields[] = {
    INLINE(0, duck_status_fields),          FIELD("serviceName", 0, STRING),
    FIELD("metricsServiceName", 0, STRING), FIELD("desiredScale", 0, INT32),
    FIELD("actualScale", 0, INT32),         {0},
};

const struct field pod_autoscaler_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, pod_autoscaler_spec_fields),
    OBJECT("status", 0, pod_autoscaler_status_fields),
    {0},
};

static const struct field metric_spec_fields[] = {
    FIELD("stableWindow", 0, INT64, .description = "In nanoseconds."),
    FIELD("panicWindow", 0, INT64, .description = "In nanoseconds."),
    NULLABLE("scrapeTarget", 0, STRING),
    {0},
};

const struct field metric_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, metric_spec_fields),
    OBJECT("status", 0, duck_status_fields),
    {0},
};

static const struct field backend_fields[] = {
    FIELD("serviceNamespace", 0, STRING),
    FIELD("serviceName", 0, STRING),
    FIELD("servicePort", 0, INT_OR_STRING),
    {0},
};

static const struct field split_fields[] = {
    INLINE(0, backend_fields),
    FIELD("percent", 0, INT32),
    MAP("appendHeaders", 0, STRING),
    {0},
};

static const struct field header_match_fields[] = {
    FIELD("exact", 0, STRING),
    {0},
};

static const struct field ingress_path_fields[] = {
    FIELD("path", 0, STRING),
    FIELD("rewriteHost", 0, STRING),
    MAP("headers", 0, OBJECT, .fields = header_match_fields),
    OBJECTS("splits", 0, split_fields),
    MAP("appendHeaders", 0, STRING),
    {0},
};

static const struct field ingress_http_fields[] = {
    OBJECTS("paths", 0, ingress_path_fields),
    {0},
};

static const struct field ingress_rule_fields[] = {
    STRINGS("hosts", 0),
    FIELD("visibility", 0, STRING),
    OBJECT("http", 0, ingress_http_fields),
    {0},
};

static const struct field ingress_tls_fields[] = {
    STRINGS("hosts", 0),
    FIELD("secretName", 0, STRING),
    FIELD("secretNamespace", 0, STRING),
    {0},
};

static const struct field ingress_spec_fields[] = {
    OBJECTS("tls", 0, ingress_tls_fields),
    OBJECTS("rules", 0, ingress_rule_fields),
    FIELD("httpOption", 0, STRING),
    {0},
};

static const struct field balancer_address_fields[] = {
    FIELD("ip", 0, STRING),
    FIELD("domain", 0, STRING),
    FIELD("domainInternal", 0, STRING),
    FIELD("meshOnly", 0, BOOL),
    {0},
};

static const struct field balancer_fields[] = {
    OBJECTS("ingress", 0, balancer_address_fields),
    {0},
};

static const struct field ingress_status_fields[] = {
    INLINE(0, duck_status_fields),
    OBJECT("publicLoadBalancer", 0, balancer_fields),
    OBJECT("privateLoadBalancer", 0, balancer_fields),
    {0},
};

const struct field ingress_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, ingress_spec_fields),
    OBJECT("status", 0, ingress_status_fields),
    {0},
};

static const struct field serverless_spec_fields[] = {
    FIELD("mode", 0, STRING, .description = "Serve or Proxy."),
    OBJECT("objectRef", 0, object_reference_fields),
    FIELD("protocolType", 0, STRING),
    FIELD("numActivators", 0, INT32),
    {0},
};

static const struct field serverless_status_fields[] = {
    INLINE(0, duck_status_fields),
    FIELD("serviceName", 0, STRING),
    FIELD("privateServiceName", 0, STRING),
    {0},
};

const struct field serverless_service_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, serverless_spec_fields),
    OBJECT("status", 0, serverless_status_fields),
    {0},
};

static const struct field certificate_spec_fields[] = {
    STRINGS("dnsNames", 0),
    FIELD("domain", 0, STRING),
    FIELD("secretName", 0, STRING),
    {0},
};

static const struct field challenge_fields[] = {
    FIELD("url", 0, STRING),
    INLINE(0, backend_fields),
    {0},
};

static const struct field certificate_status_fields[] = {
    INLINE(0, duck_status_fields),
    FIELD("notAfter", 0, TIME),
    OBJECTS("http01Challenges", 0, challenge_fields),
    {0},
};

const struct field certificate_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, certificate_spec_fields),
    OBJECT("status", 0, certificate_status_fields),
    {0},
};

static const struct field domain_claim_spec_fields[] = {
    FIELD("namespace", 0, STRING, .description = "The namespace that may map this domain."),
    {0},
};

const struct field domain_claim_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, domain_claim_spec_fields),
    {0},
};

static const struct field image_spec_fields[] = {
    FIELD("image", 0, STRING),
    FIELD("serviceAccountName", 0, STRING),
    OBJECTS("imagePullSecrets", 0, name_reference_fields),
    {0},
};

const struct field image_schema[] = {
    INLINE(0, object_head_fields),
    OBJECT("spec", 0, image_spec_fields),
    OBJECT("status", 0, duck_status_fields),
    {0},
};
