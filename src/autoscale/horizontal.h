/* horizontal.h: the reconciler of HorizontalPodAutoscalers, whether a PodAutoscaler or a user made
 * them. On Kubernetes this is the controller manager's job. */
#pragma once

#include "autoscale/autoscale.h"

struct horizontal *horizontal_new(struct cluster *cluster, const struct autoscale_hooks *hooks);
void horizontal_free(struct horizontal *horizontal);
