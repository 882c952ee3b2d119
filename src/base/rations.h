/* rations.h: how many descriptors and how much memory this process may have. Safe on any thread. */
#pragma once

#include "base/macro.h"

/* The soft RLIMIT_NOFILE. */
size_t ration_descriptors(void);
/* To the hard limit. Each proxied request holds two, and the usual soft limit is 1,024. */
void ration_raise_descriptors(void);

/* Whether no descriptor can be opened just now. Costs two system calls. */
bool ration_descriptors_exhausted(void);

/* The machine's memory, or less if this process's cgroup, or one above it, has a limit. */
uint64_t ration_memory_bytes(void);
