/* confine.h: takes the server's privileges away. */
#pragma once

#include "node/keeper/layout.h"

/* For a process with one thread. On failure it must exit, since it may be half confined. */
bool confine_server(const struct layout *layout, struct err *err);
