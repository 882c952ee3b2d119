/* hooks.h: the configurations that make the API server call knap's webhooks. They have no caBundle:
 * the running replicas fill that in. */
#pragma once

#include "kube/install/install.h"

void hooks_add(json_t *objects, const struct install *install);

/* A new WebhookClientConfig. */
json_t *hooks_client_config(const char *path);
