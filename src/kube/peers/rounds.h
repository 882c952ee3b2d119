/* rounds.h: what the peers' thread does. It calls every other replica with this one's report, at
 * once when that changes and otherwise on a beat, and it keeps the Leases. */
#pragma once

#include "kube/peers/state.h"

enum {
    ROUNDS_IDLE_MS = 500
};

/* These two are for the thread, without the lock. */
struct rounds *rounds_new(struct peers *peers, const struct remote_access *access, struct err *err);
void rounds_free(struct rounds *rounds);

/* There may be something to send. Safe on any thread, with or without the lock. */
void rounds_wake(struct rounds *rounds);
