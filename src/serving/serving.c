#include "serving/serving.h"

#include "base/alloc.h"
#include "cluster/operator.h"
#include "serving/certs/orders.h"
#include "serving/digests.h"
#include "serving/reconcilers.h"

static const struct controller_type *const types[SERVING_CONTROLLER_COUNT] = {
    [SERVING_OPERATOR] = &serving_operator_controller,
    [SERVING_DEFINITION] = &definition_controller,
    [SERVING_SUBSCRIPTION] = &subscription_controller,
    [SERVING_SERVICE] = &service_controller,
    [SERVING_CONFIGURATION] = &configuration_controller,
    [SERVING_REVISION] = &revision_controller,
    [SERVING_ROUTE] = &route_controller,
    [SERVING_CONFIGURATION_ROUTING] = &configuration_routing_controller,
    [SERVING_REVISION_ROUTING] = &revision_routing_controller,
    [SERVING_GC] = &gc_controller,
    [SERVING_DOMAIN_MAPPING] = &domain_mapping_controller,
    [SERVING_WILDCARD] = &wildcard_controller,
    [SERVING_CERTIFICATE] = &certificate_controller,
    [SERVING_ISSUER] = &issuer_controller,
};

struct serving *serving_new(struct cluster *cluster, const struct serving_options *options)
{
    struct serving *serving = xcalloc(1, sizeof *serving);
    serving->http_port = options->http_port;
    serving->https_port = options->https_port;
    serving->sidecar_image = options->sidecar_image;
    serving->kubernetes = options->kubernetes;
    for (size_t i = 0; i < countof(types); i++) {
        /* On a cluster these are the work of Kubernetes, OLM and cert-manager. */
        bool others = i == SERVING_DEFINITION || i == SERVING_SUBSCRIPTION ||
                      i == SERVING_CERTIFICATE || i == SERVING_ISSUER;
        if (!options->kubernetes || !others)
            serving->controllers[i] = controller_new(cluster, types[i], serving);
    }
    serving->digests =
        digests_new(cluster, options->images, serving->controllers[SERVING_REVISION]);
    serving->orders = orders_new(cluster, serving->controllers[SERVING_CERTIFICATE]);
    return serving;
}

void serving_free(struct serving *serving)
{
    if (!serving)
        return;
    orders_free(serving->orders);
    digests_free(serving->digests);
    for (size_t i = 0; i < countof(types); i++)
        controller_free(serving->controllers[i]);
    free(serving);
}

void serving_images_changed(struct serving *serving)
{
    digests_retry_now(serving->digests);
}
