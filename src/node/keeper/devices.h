/* devices.h: lets a cgroup, and all below it, open only the standard devices. Anyone may still
 * make a device node, which is of no use without the right to open it. */
#pragma once

#include "base/err.h"

bool devices_restrict_v1(const char *cgroup_dir, struct err *err);

/* A cgroup further down may replace the rule with one of its own. */
bool devices_restrict_v2(const char *cgroup_dir, struct err *err);
