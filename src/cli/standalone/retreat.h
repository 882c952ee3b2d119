/* retreat.h: the way back to the old binary, for a successor that fails or crashes as it starts.
 *
 * Nothing is cleaned up first. To the old binary that is a crash of the server, but for the
 * descriptors that it gets back, and with them the connections from before the upgrade. */
#pragma once

#include "base/err.h"

/* From now on a fatal signal executes `binary`, with `fds` left open; that list ends with -1. Takes
 * `binary`, both lists, and the first entry of each. */
void retreat_arm(int binary, char **argv, char **environment, int *fds);

/* Logs `cause`, and does not return unless that execution fails. */
void retreat_if_armed(const struct err *cause);

/* Does nothing unless it is armed. */
void retreat_disarm(void);
