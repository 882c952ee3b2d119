/* operator.h: KnativeServing and KnativeEventing, the resources of Knative's operator.
 *
 * There is nothing to install, so their work is spec.config, whose keys override those of the
 * ConfigMaps. Each ConfigMap notes what the overridden keys held, and gets that back when a key
 * leaves the resource. Deleting the resource leaves the settings as they are. */
#pragma once

#include "cluster/controller.h"

extern const struct controller_type serving_operator_controller, eventing_operator_controller;
