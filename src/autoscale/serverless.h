/* serverless.h: the reconcilers of ServerlessServices and Metrics. They need no context.
 *
 * The gateway is in the path of every request and counts them itself, so neither kind steers
 * anything here. They show, in upstream's terms, what the autoscaler has decided. */
#pragma once

#include "cluster/controller.h"

extern const struct controller_type serverless_service_controller, serverless_metric_controller;
