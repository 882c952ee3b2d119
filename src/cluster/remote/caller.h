/* caller.h: calls to the API server that block, for a bounded time, on a loop of their own. */
#pragma once

#include "cluster/remote/link.h"

/* `blocked` is the loop that waits. */
struct caller *caller_new(uv_loop_t *blocked, const struct remote_access *access, struct err *err);
/* Takes NULL. */
void caller_free(struct caller *caller);

/* The answer, or NULL. After no answer, or a 429, calls fail at once for a while. */
json_t *caller_call(struct caller *caller, const char *method, const char *path, const json_t *body,
                    struct err *err);
