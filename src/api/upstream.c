#include "api/upstream.h"

#include "api/admission.h"
#include "base/alloc.h"

#define EVENTING "knative.dev/eventing/cmd/"

/* Upstream names each image after its Go package, and mirrors keep that path under their own
 * prefix. Eventing also publishes sample apps, such as event_display, which must run. */
static const struct {
    const char *path;
    enum upstream_part part;
} images[] = {
    {"knative.dev/serving/cmd/", UPSTREAM_SERVING},
    {"knative.dev/net-kourier/cmd/", UPSTREAM_SERVING},
    {"knative.dev/net-istio/cmd/", UPSTREAM_SERVING},
    {"knative.dev/net-contour/cmd/", UPSTREAM_SERVING},
    {"knative.dev/operator/cmd/", UPSTREAM_SERVING},
    {EVENTING "controller", UPSTREAM_EVENTING},
    {EVENTING "webhook", UPSTREAM_EVENTING},
    {EVENTING "mtping", UPSTREAM_EVENTING},
    {EVENTING "jobsink", UPSTREAM_EVENTING},
    {EVENTING "mtchannel_broker", UPSTREAM_EVENTING},
    {EVENTING "broker/", UPSTREAM_EVENTING},
    {EVENTING "in_memory/", UPSTREAM_EVENTING},
    {"knative.dev/eventing-kafka-broker/control-plane/cmd/", UPSTREAM_EVENTING},
    {"knative-kafka-broker-dispatcher", UPSTREAM_EVENTING},
    {"knative-kafka-broker-receiver", UPSTREAM_EVENTING},
};

static bool has_path(const char *image, const char *path)
{
    const char *found = image ? strstr(image, path) : NULL;
    return found && (found == image || found[-1] == '/');
}

enum upstream_part upstream_deployment(const json_t *deployment)
{
    if (obj_label(deployment, LABEL_REVISION))
        return UPSTREAM_NONE;
    obj_each(container, obj_get(deployment, "spec.template.spec.containers")) {
        const char *image = obj_str(container, "image");
        for (size_t i = 0; i < countof(images); i++)
            if (has_path(image, images[i].path))
                return images[i].part;
        /* Kourier's gateway is a stock Envoy, which anyone may run for other ends. */
        if (has_path(image, "envoyproxy/envoy") &&
            text_eq(obj_label(deployment, PREFIX_NETWORKING "ingress-provider"), "kourier"))
            return UPSTREAM_SERVING;
    }
    return UPSTREAM_NONE;
}

bool upstream_subscription(const json_t *subscription)
{
    return text_in(obj_str(subscription, "spec.name"),
                   WORDS("serverless-operator", "knative-operator"));
}

bool upstream_definition_served(const json_t *definition)
{
    obj_each(version, obj_get(definition, "spec.versions"))
        if (kind_find_resource(obj_str(definition, "spec.group"), obj_str(version, "name"),
                               obj_str(definition, "spec.names.plural")))
            return true;
    return false;
}

const char *upstream_notice(enum upstream_part part)
{
    static const char *const notices[] = {
        [UPSTREAM_SERVING] = "Knative Serving is built into knap: the objects that install it are "
                             "stored, and start nothing",
        [UPSTREAM_EVENTING] =
            "Knative Eventing is built into knap: the objects that install it are "
            "stored, and start nothing",
    };
    return notices[part];
}

/* For the warning alone, so that a release gives one sentence rather than one for each kind. */
static enum upstream_part labelled_part(const json_t *object)
{
    const char *name = obj_label(object, "app.kubernetes.io/name");
    if (text_eq(name, "knative-eventing"))
        return UPSTREAM_EVENTING;
    return text_eq(name, "knative-serving") ? UPSTREAM_SERVING : UPSTREAM_NONE;
}

const char *upstream_no_effect(const json_t *object, const struct kind *kind)
{
    if (kind->id == KIND_DEPLOYMENT)
        return upstream_notice(upstream_deployment(object));
    if (kind->id == KIND_OLM_SUBSCRIPTION && upstream_subscription(object))
        return upstream_notice(UPSTREAM_SERVING);
    if (!kind->no_effect)
        return NULL;
    return upstream_notice(labelled_part(object)) ?: kind->no_effect;
}

char *operator_config_map_name(const char *key)
{
    bool whole = text_has_prefix(key, "config-") || text_eq(key, "default-ch-webhook");
    return xasprintf("%s%s", whole ? "" : "config-", key);
}
