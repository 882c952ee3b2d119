/* space.h: starting knap, and starting containers, on a full disk. */
#pragma once

#include "base/err.h"

/* For a start. Sets a little space aside in the keeper's folder while there is plenty, and gives it
 * back if the disk is full. */
void space_balance_reserve(int keeper_dir);

/* Where a container's changes to its root go: `scratch_dir`, or on a full disk a small tmpfs, which
 * is mounted in `bundle`. For a process with a mount namespace of its own, in the keeper's folder.
 * The caller frees it. */
char *space_for_root(const char *scratch_dir, const char *bundle, struct err *err);
