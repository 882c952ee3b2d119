/* upgrade.h: from a HUP to the execution of the binary that is now at the server's path. */
#pragma once

#include "cli/standalone.h"

/* Tries the binary, and if it passes lets the work that cannot be handed over come to its end. Then
 * calls `done`, never inline. With a `failure` nothing has changed, and the handle has ended.
 * Otherwise stop the loop for good and call upgrade_finish. `argv` must outlive it. */
struct upgrade *upgrade_begin(uv_loop_t *loop, struct standalone *s, char **argv,
                              void (*done)(void *arg, const struct err *failure), void *arg);

/* Call with signals blocked. If it returns, all that is left is to exit. */
bool upgrade_finish(struct upgrade *upgrade, struct err *err);

/* Takes NULL. For a server that stops before `done` was called. */
void upgrade_abandon(struct upgrade *upgrade);
