/* endpoints.h: keeps the Endpoints of a ServerlessService's public Service, which is where another
 * ingress plugin sends a revision's requests. */
#pragma once

#include "cluster/controller.h"

/* Needs no context. */
extern const struct controller_type public_endpoints_controller;

/* The subsets for `sks`, from the Endpoints of its private Service and of the gateways. Either may
 * be NULL, and so is the result if nothing is ready. No I/O.
 *
 * They are the pods in Serve mode, if all have the sidecar. Otherwise they are spec.numActivators
 * of the gateways; and the pods after all while no gateway is ready. */
json_t *public_subsets(const json_t *sks, const json_t *pods, const json_t *gateways);
