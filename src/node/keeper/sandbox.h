/* sandbox.h: the namespaces that a pod's containers share, with a link to the bridge and an
 * address. A sandbox knows nothing of its pod, so a few are made ahead. None is used twice. */
#pragma once

#include "node/keeper/bridge.h"
#include "node/keeper/errand.h"

enum sandbox_fd {
    SANDBOX_NET,
    SANDBOX_IPC,
    SANDBOX_UTS,
    SANDBOX_MOUNTS, /* the keeper's, and a tmpfs of its own on run/shm */
    SANDBOX_DIAG,   /* not a namespace: a sock_diag socket inside SANDBOX_NET */
    SANDBOX_FDS,
};

/* Only these descriptors keep the namespaces, and thus the link, alive. */
struct sandbox {
    uint32_t ip;
    int fds[SANDBOX_FDS];
};

struct sandbox_pool *sandbox_pool_new(struct reaper *reaper, const struct bridge *bridge);
/* Makes no more spares. Free the pool once the loop has ended. */
void sandbox_pool_stop(struct sandbox_pool *pool);
void sandbox_pool_free(struct sandbox_pool *pool);

/* A spare one, or NULL. */
struct sandbox *sandbox_take(struct sandbox_pool *pool);

/* Makes a new one. `done` takes it, or gets NULL and a failure. Fails at once if no address is
 * free. */
bool sandbox_make(struct sandbox_pool *pool,
                  void (*done)(void *arg, struct sandbox *, const struct err *failure), void *arg,
                  struct err *err);

/* Closes it and frees its address. The last close of a namespace is slow, so let an errand keep the
 * descriptors too. Takes NULL. */
void sandbox_free(struct sandbox_pool *pool, struct sandbox *sandbox);

/* For errands: joins the namespaces, and makes `folder` the working folder there. */
bool sandbox_enter(const struct sandbox *sandbox, const char *folder, struct err *err);
/* For errands: has the host forget the address, so that connections to it fail at once. */
void sandbox_unlink(const struct bridge *bridge, uint32_t ip);

/* Appends a struct keeper_port for each TCP port that is listened on, in order. */
bool sandbox_list_ports(const struct sandbox *sandbox, struct buf *ports, struct err *err);
