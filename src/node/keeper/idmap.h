/* idmap.h: the user and group IDs of a user namespace that an unprivileged user owns. ID 0 is that
 * user, and those from 1 on are the ranges that /etc/subuid and /etc/subgid give them. Blocks. */
#pragma once

#include <sys/types.h>

#include "base/err.h"

/* How many IDs exist, counted from 0. */
struct id_counts {
    uint32_t users, groups;
};

/* From outside the new namespace of `pid`. On failure nothing is mapped, or only the users. */
bool idmap_map_ranges(pid_t pid, struct id_counts *counts, struct err *err);

/* From inside a new namespace: maps its maker's `uid` and `gid` alone, to themselves or to 0. */
bool idmap_map_own(uid_t uid, gid_t gid, bool to_root, struct err *err);

/* The highest group of the current namespace, at most INT32_MAX. */
uint32_t idmap_last_group(void);

/* Makes the calling process, which has one thread, enter a new user namespace and `others`. */
bool idmap_unshare(int others, struct err *err);
