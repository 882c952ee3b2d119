/* exec_check.h: runs the exec handler of a probe or a hook in its container. */
#pragma once

#include "http/probe/check.h"

/* For a check_target whose `exec_arg` is the struct container. */
extern const struct check_exec exec_check;
