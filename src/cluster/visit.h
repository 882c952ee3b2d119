/* visit.h: the private side of a pass. */
#pragma once

#include "base/map.h"
#include "cluster/controller.h"

struct visit {
    struct pass pass;
    const char *key;
    int64_t again_ms;
    struct map applied; /* the uids of the children that it has applied */
};

static inline struct visit *visit_of(struct pass *pass)
{
    return container_of(pass, struct visit, pass);
}
