/* syscalls.h: the default seccomp profile. */
#pragma once

#include <jansson.h>

#include "base/err.h"

/* For a container with these capabilities, as `linux.seccomp` of the OCI runtime specification. */
json_t *syscalls_profile(uint64_t capabilities);

/* The same as a compiled filter in base64, or NULL. The caller frees it.
 * Compiling takes longer than all the rest of a start, so filters are kept in run/. */
char *syscalls_filter(uint64_t capabilities, struct err *err);
