/* revision_children.h: the objects that run a Revision whose digests are pinned. No I/O. */
#pragma once

#include <jansson.h>

#include "api/config.h"
#include "api/names.h"

struct name_text revision_deployment_name(const json_t *revision);

/* Whether the app speaks HTTP/2 rather than HTTP/1.1. */
bool revision_is_h2c(const json_t *revision);

/* The user's containers and nothing else, with the replicas to start with. */
json_t *revision_desired_deployment(const json_t *revision, const struct config *config);

/* Adds what that Deployment needs where kubelets run its pods. */
void revision_fit_kubelet(json_t *deployment);

json_t *revision_desired_autoscaler(const json_t *revision, const char *reachability);

/* An array, with one Image for each container. */
json_t *revision_desired_images(const json_t *revision);
