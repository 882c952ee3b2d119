/* delegation.h: a v2 cgroup that a service manager has handed over to knap. The rules are in the
 * kernel's Documentation/admin-guide/cgroup-v2.rst, under "Delegation". Blocks, if briefly. */
#pragma once

#include "base/err.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

/* The folder of the cgroup `name`, as /proc/self/cgroup would give it. The caller frees it. */
char *delegation_named(const char *name, struct err *err);

/* The folder of this process's cgroup, if it may write there and has it to itself. Else NULL. */
char *delegation_own(void);

/* Those of enum keeper_lack whose controller the cgroup was not given. */
uint32_t delegation_lacks(const char *folder);

/* Only a cgroup without processes may have limited children. So this moves all that are in it, and
 * the calling one, to a child. */
bool delegation_vacate(const char *folder, struct err *err);
