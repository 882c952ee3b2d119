/* serverless.h: the reconcilers of ServerlessServices and Metrics. They need no context.
 *
 * They show, in upstream's terms, what the autoscaler has decided. The mode steers requests only
 * behind another ingress plugin: see kube/plugins/endpoints.h. */
#pragma once

#include "cluster/controller.h"

extern const struct controller_type serverless_service_controller, serverless_metric_controller;
