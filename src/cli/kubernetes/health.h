/* health.h: answers the kubelet's /healthz and /readyz. It has a thread of its own, since the
 * control loop may be waiting for the API server, and a replica without one still serves. */
#pragma once

#include <uv.h>

#include "base/err.h"

struct health;

/* /healthz fails once `watched`, the caller's loop, has stood still for minutes. */
struct health *health_new(uv_loop_t *watched, int fd, struct err *err);

/* `why` is a literal, or NULL for ready. */
void health_set_unready(struct health *health, const char *why);

/* Takes NULL. */
void health_free(struct health *health);
