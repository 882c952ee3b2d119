/* scale.h: a Deployment or a KafkaSource as an autoscaling/v1 Scale, and back. No I/O. */
#pragma once

#include "base/json.h"

json_t *scale_of(const json_t *object);

/* Puts the Scale's replicas, and the version and UID that it expects, into the Deployment. */
bool scale_apply(json_t *object, const json_t *scale, struct err *err);
