/* devices.h: lets a cgroup, and all below it, open only the standard devices and those that it is
 * granted. Anyone may still make a device node, which is of no use without the right to open it. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

enum {
    DEVICE_READ = 1,
    DEVICE_WRITE = 2,
};

struct device_rule {
    char type; /* 'c' or 'b' */
    int64_t major, minor;
    unsigned access;
};

/* `granted` is an array of struct device_rule. The cgroup's parent must allow as much. */
bool devices_restrict_v1(const char *cgroup_dir, struct slice granted, struct err *err);

/* The same, but it replaces the rule of a cgroup further up. */
bool devices_restrict_v2(const char *cgroup_dir, struct slice granted, struct err *err);
