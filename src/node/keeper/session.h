/* session.h: a command inside a running container, whose streams go to the server. */
#pragma once

#include "node/keeper/pod.h"

bool kept_session_start(struct kept_pod *pod, struct keep_order *order, struct err *err);
