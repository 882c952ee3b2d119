/* identity.h: whom a container runs as, from its spec and its image's /etc/passwd and /etc/group.
 */
#pragma once

#include "base/buf.h"
#include "node/keeper/keeper.h"

struct identity {
    uint32_t uid, gid;
    struct buf groups; /* of uint32_t, each once; `gid` is among them */
    char *home;
};

/* Reads no file outside `root`, wherever the image's links point. */
bool identity_resolve(struct identity *identity, const char *root,
                      const struct keeper_pod_spec *pod,
                      const struct keeper_container_spec *container, struct err *err);
void identity_fini(struct identity *identity);
