#include "serving/revision_children.h"

#include <inttypes.h>
#include <stdio.h>

#include "api/admit.h"
#include "api/keys.h"
#include "api/object.h"
#include "api/scaling.h"
#include "base/alloc.h"
#include "base/json_tree.h"
#include "base/text.h"
#include "serving/child.h"

enum {
    PRE_STOP_S = 3,
    AGGRESSIVE_TIMEOUT_S = 10,
};

/* These change while the Revision runs, and must not restart its pods. Only the PodAutoscaler gets
 * those under the first prefix. */
static const char *const volatile_keys[] = {
    PREFIX_AUTOSCALING, LABEL_ROUTE,      LABEL_ROUTING_STATE,    ANNOTATION_ROUTING_STATE_MODIFIED,
    ANNOTATION_ROUTES,  ANNOTATION_NO_GC, ANNOTATION_LAST_PINNED, NULL,
};

/* The fields of a Revision's spec that are not part of a pod's. */
static const char *const request_fields[] = {"containerConcurrency", "timeoutSeconds",
                                             "responseStartTimeoutSeconds", "idleTimeoutSeconds"};

static json_t *revision_child(enum kind_id kind, const char *name, const json_t *revision)
{
    json_t *child = child_new(kind, name, revision, volatile_keys + (kind == KIND_POD_AUTOSCALER));
    obj_set_label(child, LABEL_REVISION, obj_name(revision));
    obj_set_label(child, LABEL_REVISION_UID, obj_uid(revision));
    if (!obj_label(child, LABEL_APP))
        obj_set_label(child, LABEL_APP, obj_name(revision));
    return child;
}

struct name_text revision_deployment_name(const json_t *revision)
{
    return child_name(obj_name(revision), "-deployment");
}

static const json_t *user_port(const json_t *container)
{
    return json_array_get(obj_get(container, "ports"), 0);
}

bool revision_is_h2c(const json_t *revision)
{
    return text_eq(obj_str(user_port(serving_container(obj_get(revision, "spec"))), "name"), "h2c");
}

/* By digest, unless its registry skips resolution. */
static const char *pinned_image(const json_t *container, const json_t *statuses)
{
    const json_t *status = obj_find(statuses, "name", obj_str(container, "name"));
    const char *digest = obj_str(status, "imageDigest");
    return text_empty(digest) ? obj_str(container, "image") : digest;
}

static void add_env(json_t *container, const char *name, const char *value)
{
    json_array_append_new(obj_ensure_array(container, "env"),
                          json_pack("{s:s, s:s*}", "name", name, "value", value));
}

/* A probe without a port, or with the port's name, means the port that takes requests. */
static void fill_probe_ports(json_t *container, int64_t port)
{
    static const char *const probes[] = {"readinessProbe", "livenessProbe", "startupProbe"};
    static const char *const handlers[] = {"httpGet", "tcpSocket", "grpc"};
    for (size_t p = 0; p < countof(probes); p++) {
        for (size_t h = 0; h < countof(handlers); h++) {
            json_t *handler = obj_get(obj_get(container, probes[p]), handlers[h]);
            if (handler && obj_int(handler, "port", 0) == 0)
                obj_set(handler, "port", json_integer(port));
        }
    }
}

static void make_serving(json_t *container)
{
    int64_t port = obj_int(user_port(container), "containerPort", 0) ?: USER_PORT_DEFAULT;
    obj_set(container, "ports",
            json_pack("[{s:s, s:I}]", "name", USER_PORT_NAME, "containerPort", (json_int_t)port));
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, port);
    add_env(container, "PORT", text);
    fill_probe_ports(container, port);
}

static void finish_container(json_t *container, const json_t *statuses)
{
    obj_set_str(container, "image", pinned_image(container, statuses));
    /* A crash is then explained by the last lines of the log. */
    if (text_empty(obj_str(container, "terminationMessagePolicy")))
        obj_set_str(container, "terminationMessagePolicy", "FallbackToLogsOnError");
}

static json_t *pod_template(const json_t *revision, const json_t *deployment)
{
    json_t *spec = obj_copy(obj_get(revision, "spec"));
    obj_set(spec, "terminationGracePeriodSeconds", obj_copy(obj_get(spec, "timeoutSeconds")));
    for (size_t i = 0; i < countof(request_fields); i++)
        json_object_del(spec, request_fields[i]);

    json_t *template =
        json_pack("{s:{s:o, s:o*}, s:o}", "metadata", "labels", obj_copy(obj_labels(deployment)),
                  "annotations", obj_copy(obj_annotations(deployment)), "spec", spec);
    json_t *serving = serving_container(spec);
    if (serving) {
        make_serving(serving);
        obj_set_annotation(template, "kubectl.kubernetes.io/default-container",
                           obj_str(serving, "name"));
    }
    obj_each(container, obj_get(spec, "containers")) {
        finish_container(container, obj_get(revision, "status.containerStatuses"));
        add_env(container, "K_REVISION", obj_name(revision));
        add_env(container, "K_CONFIGURATION", obj_label(revision, LABEL_CONFIGURATION));
        add_env(container, "K_SERVICE", obj_label(revision, LABEL_SERVICE));
    }
    obj_each(container, obj_get(spec, "initContainers"))
        finish_container(container, obj_get(revision, "status.initContainerStatuses"));
    return template;
}

json_t *revision_desired_deployment(const json_t *revision, const struct config *config)
{
    const json_t *annotations = obj_annotations(revision);
    struct scaling scaling;
    scaling_parse(config, annotations, obj_int(revision, "spec.containerConcurrency", 0), &scaling,
                  NULL);

    json_t *deployment =
        revision_child(KIND_DEPLOYMENT, revision_deployment_name(revision).text, revision);
    json_t *spec = obj_ensure(deployment, "spec");
    obj_set(spec, "replicas", json_integer(scaling.initial_scale));
    obj_set(spec, "progressDeadlineSeconds",
            json_integer(MAX(1, config_progress_deadline_ms(config, annotations) / 1000)));
    obj_set(spec, "selector.matchLabels",
            json_pack("{s:s}", LABEL_REVISION_UID, obj_uid(revision)));
    obj_set_str(spec, "strategy.type", "RollingUpdate");
    obj_set(spec, "strategy.rollingUpdate.maxUnavailable", json_integer(0));
    obj_set(spec, "template", pod_template(revision, deployment));
    return deployment;
}

void revision_fit_kubelet(json_t *deployment)
{
    json_t *spec = obj_get(deployment, "spec.template.spec");
    obj_each(container, obj_get(spec, "containers")) {
        /* Without a period Knative probes aggressively, and the kubelet every ten seconds. */
        json_t *probe = obj_get(container, "readinessProbe");
        if (probe && !obj_int(probe, "periodSeconds", 0)) {
            obj_set(probe, "periodSeconds", json_integer(1));
            obj_set(probe, "timeoutSeconds", json_integer(AGGRESSIVE_TIMEOUT_S));
        }
        /* An evicted pod goes on serving until every gateway has heard of it. */
        if (!obj_get(container, "lifecycle.preStop"))
            obj_set(container, "lifecycle.preStop.sleep.seconds", json_integer(PRE_STOP_S));
    }
    int64_t grace_s = obj_int(spec, "terminationGracePeriodSeconds", 0);
    obj_set(spec, "terminationGracePeriodSeconds", json_integer(MAX(grace_s, PRE_STOP_S + 1)));
}

json_t *revision_desired_autoscaler(const json_t *revision, const char *reachability)
{
    json_t *autoscaler = revision_child(KIND_POD_AUTOSCALER, obj_name(revision), revision);
    json_t *spec = obj_ensure(autoscaler, "spec");
    int64_t concurrency = obj_int(revision, "spec.containerConcurrency", 0);
    if (concurrency)
        obj_set(spec, "containerConcurrency", json_integer(concurrency));
    obj_set(spec, "scaleTargetRef",
            json_pack("{s:s, s:s, s:s}", "apiVersion", "apps/v1", "kind", "Deployment", "name",
                      revision_deployment_name(revision).text));
    obj_set_str(spec, "protocolType", revision_is_h2c(revision) ? "h2c" : "http1");
    obj_set_str(spec, "reachability", reachability);
    return autoscaler;
}

static void add_images(json_t *images, const json_t *revision, const json_t *containers,
                       const json_t *statuses)
{
    struct name_text cache = child_name(obj_name(revision), "-cache");
    obj_each(container, containers) {
        scoped(free_drop) char *suffix = xasprintf("-%s", obj_str(container, "name") ?: "");
        json_t *image = revision_child(KIND_IMAGE, child_name(cache.text, suffix).text, revision);
        obj_set_str(image, "spec.image", pinned_image(container, statuses));
        obj_set_str(image, "spec.serviceAccountName", obj_str(revision, "spec.serviceAccountName"));
        obj_set(image, "spec.imagePullSecrets",
                obj_copy(obj_get(revision, "spec.imagePullSecrets")));
        json_array_append_new(images, image);
    }
}

json_t *revision_desired_images(const json_t *revision)
{
    json_t *images = json_array();
    add_images(images, revision, obj_get(revision, "spec.containers"),
               obj_get(revision, "status.containerStatuses"));
    add_images(images, revision, obj_get(revision, "spec.initContainers"),
               obj_get(revision, "status.initContainerStatuses"));
    return images;
}
