/* deployment.h: the Deployment that an autoscaler acts on. Readers take NULL. */
#pragma once

#include "cluster/cluster.h"

int32_t deployment_replicas(const json_t *deployment);
int32_t deployment_ready(const json_t *deployment);

/* Writes only if the count differs. */
bool deployment_scale(struct cluster *cluster, const json_t *deployment, int32_t replicas,
                      struct err *err);
