/* children.h: the objects that a PodAutoscaler and a ServerlessService should own. No I/O. Each
 * function returns a new object. */
#pragma once

#include "api/names.h"
#include "api/scaling.h"

json_t *children_serverless_service(const json_t *pa, bool serving, int32_t activators);
json_t *children_metric(const json_t *pa, const struct scaling *scaling);
json_t *children_horizontal_autoscaler(const json_t *pa, const struct scaling *scaling,
                                       bool reachable);

/* The public Service has the name of the ServerlessService, which has the PodAutoscaler's. */
struct name_text children_private_name(const json_t *sks);

json_t *children_public_service(const json_t *sks);
json_t *children_private_service(const json_t *sks, const json_t *deployment);
