/* door.h: the keeper's dealings with one server after another.
 *
 * A server has a control socket: the first from the fork, a later one by connecting to DOOR_SOCKET,
 * which only the keeper's own user can. It keeps that socket when it executes a new binary. Each
 * KEEPER_ATTACH on it brings the greeting and a new socket for requests. */
#pragma once

#include "node/keeper/keep.h"

#define DOOR_SOCKET "keeper.sock" /* in the keeper's folder */

/* Takes `control`. It calls keep_stop when it is told to, or when no server comes back. */
bool door_open(struct keep *keep, int control, struct err *err);
void door_close(struct keep *keep);
