/* drain.h: winds the workers down. For the control loop.
 *
 * Public listeners go first and internal ones after them, because a request that is in flight may
 * still have to call another service. */
#pragma once

#include "gateway/worker.h"

/* Calls `done` once, never inline: when nothing is in flight, or after `within_ms`, when what is
 * left has been cut. `workers` must outlive it. */
struct drain *drain_new(uv_loop_t *loop, struct worker *const *workers, unsigned count,
                        int64_t within_ms, void (*done)(void *), void *arg);

/* Takes NULL. Halt the workers first. */
void drain_free(struct drain *drain);
