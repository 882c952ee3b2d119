#include "autoscale/children.h"

#include "api/keys.h"
#include "api/object.h"
#include "autoscale/count.h"
#include "autoscale/decider.h"
#include "base/json_tree.h"
#include "base/text.h"

enum {
    NS_PER_MS = 1000000,
    STABILIZATION_MAX_SECONDS = 3600,
};

static json_t *child_of(const json_t *owner, enum kind_id kind, const char *name)
{
    json_t *child = obj_new(kind, obj_namespace(owner), name);
    obj_set(child, "metadata.labels", obj_copy(obj_labels(owner)));
    obj_set(child, "metadata.annotations", obj_copy(obj_annotations(owner)));
    obj_set_annotation(child, ANNOTATION_LAST_APPLIED, NULL);
    return child;
}

json_t *children_serverless_service(const json_t *pa, bool serving, int32_t activators)
{
    json_t *sks = child_of(pa, KIND_SERVERLESS_SERVICE, obj_name(pa));
    obj_each_key(key, obj_annotations(pa))
        if (text_has_prefix(key, PREFIX_AUTOSCALING))
            obj_set_annotation(sks, key, NULL);
    obj_set_str(sks, "spec.mode", serving ? "Serve" : "Proxy");
    obj_set(sks, "spec.objectRef", obj_copy(obj_get(pa, "spec.scaleTargetRef")));
    obj_set_str(sks, "spec.protocolType", obj_str(pa, "spec.protocolType") ?: "http1");
    obj_set(sks, "spec.numActivators", activators ? json_integer(activators) : NULL);
    return sks;
}

json_t *children_metric(const json_t *pa, const struct scaling *scaling)
{
    json_t *metric = child_of(pa, KIND_METRIC, obj_name(pa));
    obj_set(metric, "spec.stableWindow", json_integer(scaling->stable_window_ms * NS_PER_MS));
    obj_set(metric, "spec.panicWindow", json_integer(decider_panic_window_ms(scaling) * NS_PER_MS));
    obj_set_str(metric, "spec.scrapeTarget",
                scaling->target_burst_capacity < 0 ? "" : children_private_name(pa).text);
    return metric;
}

static json_t *horizontal_metric(const json_t *pa, const struct scaling *scaling)
{
    int32_t target = count_ceil(scaling->target);
    if (scaling->metric == SCALING_CPU)
        return json_pack("{s:s, s:{s:s, s:{s:s, s:i}}}", "type", "Resource", "resource", "name",
                         "cpu", "target", "type", "Utilization", "averageUtilization", target);
    if (scaling->metric == SCALING_MEMORY)
        return json_pack("{s:s, s:{s:s, s:{s:s, s:o}}}", "type", "Resource", "resource", "name",
                         "memory", "target", "type", "AverageValue", "averageValue",
                         json_sprintf("%dMi", target));
    return json_pack("{s:s, s:{s:{s:s}, s:{s:s, s:o}}}", "type", "Pods", "pods", "metric", "name",
                     obj_annotation(pa, ANNOTATION_AUTOSCALER_METRIC) ?: "", "target", "type",
                     "AverageValue", "averageValue", json_sprintf("%d", target));
}

json_t *children_horizontal_autoscaler(const json_t *pa, const struct scaling *scaling,
                                       bool reachable)
{
    json_t *hpa = child_of(pa, KIND_HORIZONTAL_POD_AUTOSCALER, obj_name(pa));
    obj_set(hpa, "spec.scaleTargetRef", obj_copy(obj_get(pa, "spec.scaleTargetRef")));
    if (reachable && scaling->min_scale)
        obj_set(hpa, "spec.minReplicas", json_integer(scaling->min_scale));
    obj_set(hpa, "spec.maxReplicas", json_integer(scaling->max_scale ?: INT32_MAX));
    if (scaling->target > 0)
        obj_set(hpa, "spec.metrics", json_pack("[o]", horizontal_metric(pa, scaling)));
    if (scaling->window_annotated) {
        int64_t seconds = MIN(scaling->stable_window_ms / 1000, STABILIZATION_MAX_SECONDS);
        obj_set(hpa, "spec.behavior.scaleUp.stabilizationWindowSeconds", json_integer(seconds));
        obj_set(hpa, "spec.behavior.scaleDown.stabilizationWindowSeconds", json_integer(seconds));
    }
    return hpa;
}

struct name_text children_private_name(const json_t *sks)
{
    return child_name(obj_name(sks), "-private");
}

static json_t *service_of(const json_t *sks, const char *name, const char *type)
{
    json_t *child = child_of(sks, KIND_CORE_SERVICE, name);
    obj_set_label(child, LABEL_SERVERLESS_SERVICE, obj_name(sks));
    obj_set_label(child, LABEL_SERVICE_TYPE, type);
    return child;
}

static bool speaks_h2c(const json_t *sks)
{
    return text_eq(obj_str(sks, "spec.protocolType"), "h2c");
}

/* The named port is the app's, or the sidecar's in a pod that has one. */
static json_t *service_ports(const json_t *sks, int port)
{
    return json_pack("[{s:s, s:s, s:i, s:s}]", "name", speaks_h2c(sks) ? "http2" : "http",
                     "protocol", "TCP", "port", port, "targetPort", USER_PORT_NAME);
}

json_t *children_public_service(const json_t *sks)
{
    json_t *service = service_of(sks, obj_name(sks), "Public");
    obj_set(service, "spec.ports", service_ports(sks, speaks_h2c(sks) ? 81 : 80));
    return service;
}

json_t *children_private_service(const json_t *sks, const json_t *deployment)
{
    json_t *service = service_of(sks, children_private_name(sks).text, "Private");
    obj_set(service, "spec.ports", service_ports(sks, 80));
    obj_set(service, "spec.selector", obj_copy(obj_get(deployment, "spec.selector.matchLabels")));
    return service;
}
