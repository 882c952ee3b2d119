/* uplink.h: pasta or slirp4netns, which carries traffic out of a network namespace that has no link
 * to the host. Neither is let reach the host's loopback, nor forwards a port inwards. Blocks. */
#pragma once

#include <sys/types.h>

#include "base/err.h"

/* Start from {.target = PID, .output = -1}. */
struct uplink {
    pid_t target; /* a process in the namespace */
    pid_t pid;    /* of the program, or 0 */
    int output;
    char last_line[256];
};

/* Starts the first of the two that works. The error gives the cause for each. */
bool uplink_start(struct uplink *uplink, struct err *err);

/* Starts it again whenever it ends, until `until_fd` is readable. Then stops it. */
void uplink_maintain(struct uplink *uplink, int until_fd);
