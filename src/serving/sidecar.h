/* sidecar.h: puts `knap sidecar` into a Revision's pods, on Kubernetes. No I/O. */
#pragma once

#include "base/json.h"

/* The Revision's annotation decides. Without one it has a sidecar if the default ingress class is
 * another plugin's. */
bool sidecar_wanted(const json_t *revision, bool default_class_served);

/* `deployment` has been through revision_fit_kubelet. The sidecar takes over the name of the port
 * that requests go to, and the app's readiness probe unless that is a command. `settings` is the
 * data of config-deployment, or NULL. */
void sidecar_add(json_t *deployment, const json_t *revision, const json_t *settings,
                 const char *image);
