/* exec.h: a command inside a running container, with bounded output and time. */
#pragma once

#include "node/keeper/pod.h"

bool kept_exec_start(struct kept_pod *pod, struct keep_order *order, struct err *err);
