/* within.h: opening a path in a folder whose contents a stranger controls. */
#pragma once

#include <stdbool.h>

/* Like openat(2), but never leaves `dir`. A link that would is an error, or with `as_root` is read
 * as if `dir` were the root. */
int open_within(int dir, const char *path, int flags, bool as_root);
