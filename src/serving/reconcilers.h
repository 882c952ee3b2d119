/* reconcilers.h: the controllers of this folder, and what they share. Each one's context is the
 * `struct serving`. */
#pragma once

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "cluster/controller.h"

enum serving_controller {
    SERVING_OPERATOR,
    SERVING_DEFINITION,
    SERVING_SUBSCRIPTION,
    SERVING_SERVICE,
    SERVING_CONFIGURATION,
    SERVING_REVISION,
    SERVING_ROUTE,
    SERVING_CONFIGURATION_ROUTING,
    SERVING_REVISION_ROUTING,
    SERVING_GC,
    SERVING_DOMAIN_MAPPING,
    SERVING_WILDCARD,
    SERVING_CERTIFICATE,
    SERVING_ISSUER,
    SERVING_CONTROLLER_COUNT,
};

struct serving {
    struct controller *controllers[SERVING_CONTROLLER_COUNT];
    struct digests *digests;
    struct orders *orders;
    const char *sidecar_image;
    uint16_t http_port, https_port;
    bool kubernetes;
};

extern const struct controller_type definition_controller;
extern const struct controller_type subscription_controller;
extern const struct controller_type service_controller;
extern const struct controller_type configuration_controller;
extern const struct controller_type revision_controller;
extern const struct controller_type route_controller;
extern const struct controller_type configuration_routing_controller;
extern const struct controller_type revision_routing_controller;
extern const struct controller_type gc_controller;
extern const struct controller_type domain_mapping_controller;
extern const struct controller_type wildcard_controller;
extern const struct controller_type certificate_controller;
extern const struct controller_type issuer_controller;
