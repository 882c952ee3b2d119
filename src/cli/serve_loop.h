/* serve_loop.h: the control loop of `knap serve` in either mode, and what signals do to it. */
#pragma once

#include "cli/kubernetes.h"
#include "cli/standalone.h"

/* Call first. A signal that comes during start-up then waits for the loop, so that the host is
 * clean by the time the command returns. */
void serve_hold_signals(void);

/* Serves until it is told to stop. HUP executes the binary anew with `argv`. Stops the keeper, or
 * gives it up if the server cannot start. */
bool serve_standalone(const struct standalone_options *options, char **argv, struct err *err);

bool serve_replica(struct kubernetes_options *options, struct err *err);
