/* syscalls.h: the default seccomp profile. */
#pragma once

#include "base/err.h"

/* The compiled filter for a container with these capabilities, in base64, or NULL. The caller frees
 * it. Compiling takes longer than all the rest of a start, so filters are kept in run/. */
char *syscalls_filter(uint64_t capabilities, struct err *err);
