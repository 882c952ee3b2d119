/* keep.h: the keeper process itself: its state, and how its parts answer the server. Its working
 * folder is DIR/keeper, which relative paths in all its parts begin from. */
#pragma once

#include "node/keeper/bridge.h"
#include "node/keeper/cgroup.h"
#include "node/keeper/errand.h"
#include "node/keeper/layout.h"
#include "node/keeper/protocol.h"
#include "node/keeper/rootless.h"
#include "node/spec/strings.h"

struct keep {
    const struct layout *layout;
    const struct cgroup_tree *cgroups;
    struct strings cdi_dirs; /* absolute */
    struct bridge bridge;
    struct rootless rootless;
    uv_loop_t loop;
    struct reaper reaper;
    const char *settings;
    struct wire greeting; /* as wire_info writes it */
    struct door *door;
    struct ledger *ledger;
    struct conduit *requests; /* NULL while there is no server */
    unsigned servers;         /* that have attached so far */
    int listeners[KEEPER_LISTENERS];
    struct sandbox_pool *sandboxes;
    struct kept_services *services;
    struct list pods, unpacks;
    uint64_t last_serial; /* numbers things that need a name of their own */
    bool stopping;
};

struct keep_start {
    const struct keeper_options *options;
    struct layout *layout;
    struct cgroup_tree *cgroups;
    const char *settings;
    const int *listeners; /* KEEPER_LISTENERS of them */
    int control;          /* the keeper's end */
};

/* Prepares the host and says how that went, serves until keep_stop, and cleans up. Returns the
 * status to exit with. */
int keep_main(const struct keep_start *start);

/* Takes `socket`, in place of the last server's, whose requests take effect first. */
void keep_take_requests(struct keep *keep, int socket);

/* Ends the pods, and then the loop. */
void keep_stop(struct keep *keep);

/* A request that has passed keeper_request_check, with the message that holds its strings. */
struct keep_order {
    struct keeper_request request;
    struct wire message;
};

/* Moves `message` into `order`, whose own message must be finished even if this fails. */
bool keep_order_read(struct keep_order *order, struct wire *message, struct err *err);

/* Moves an order, to outlive the call that brought it. */
struct keep_order keep_order_take(struct keep_order *order);

/* Takes `fd`, unless it is negative. */
void keep_send(struct keep *keep, struct keeper_answer *answer, int fd);
/* Takes the descriptors, and leaves -1 in their place. */
void keep_send_fds(struct keep *keep, struct keeper_answer *answer, int *fds, size_t count);
/* An answer with nothing but the verdict. `failure` is NULL on success. */
void keep_answer(struct keep *keep, uint64_t call, const struct err *failure);

/* Runs an errand that has no `done` and no `arg`, and answers `call` with its verdict. */
void keep_delegate(struct keep *keep, uint64_t call, struct errand_spec spec);

/* A new name in the trash folder. The caller frees it. */
char *keep_trash_name(struct keep *keep);
/* Removes a folder in an errand, and then answers `call`. No request has the number 0. */
void keep_discard(struct keep *keep, uint64_t call, const char *path);
